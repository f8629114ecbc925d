"""What a threshold can be set on. A metric reads one model's trials, never its reruns."""

from collections.abc import Callable, Sequence
from statistics import fmean

from harness.contract.results import COMPLETION, Cell, Metric, Run


def _mean(values: Sequence[float]) -> Metric:
    return Metric(value=fmean(values) if values else None, samples=len(values))


def _over_measured(figure: Callable[[Cell], float | None]) -> Callable[[list[Cell]], Metric]:
    """An unknown figure is no sample."""
    return lambda cells: _mean([value for cell in cells if cell.measured and (value := figure(cell)) is not None])


TASK_METRICS: dict[str, Callable[[list[Cell]], Metric]] = {
    COMPLETION: lambda cells: _mean([cell.measured for cell in cells if cell.owed]),
    "passRate": _over_measured(lambda cell: cell.status == "pass"),
    "meanCostUsd": _over_measured(lambda cell: cell.cost_usd),
    "meanSeconds": _over_measured(lambda cell: cell.seconds),
}


def read_metric(run: Run, name: str, cells: list[Cell]) -> Metric:
    return Metric.of(cells, name) if run.experiment else TASK_METRICS[name](cells)
