"""What a threshold can be set on. A metric reads one model's trials, never its reruns."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from harness.contract.results import COMPLETION, Cell, Metric, Run


class Reading(NamedTuple):
    value: float | None
    samples: int


def _mean(values: Sequence[float]) -> Reading:
    return Reading(fmean(values) if values else None, len(values))


def _measured(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.status in ("pass", "fail")]


def _completion_rate(cells: list[Cell]) -> Reading:
    return _mean([cell.status in ("pass", "fail") for cell in cells if cell.owed])


TASK_METRICS: dict[str, Callable[[list[Cell]], Reading]] = {
    COMPLETION: _completion_rate,
    "passRate": lambda cells: _mean([cell.status == "pass" for cell in _measured(cells)]),
    "meanCostUsd": lambda cells: _mean([cell.cost_usd for cell in _measured(cells) if cell.cost_usd is not None]),
    "meanSeconds": lambda cells: _mean([cell.seconds for cell in _measured(cells)]),
}


def read_metric(run: Run, name: str, cells: list[Cell]) -> Reading:
    if run.experiment is None:
        return TASK_METRICS[name](cells)
    metric = Metric.of(cells, name)
    return Reading(metric.value, metric.samples)
