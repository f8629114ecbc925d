"""Values for an experiment's thresholds that have none yet, from how its rates varied between runs."""

from collections.abc import Iterator, Sequence
from math import ceil, floor
from statistics import stdev

from harness.analysis.formatting import plural
from harness.analysis.history import is_whole
from harness.analysis.rules import Rules
from harness.contract.results import COMPLETION, Better, Run

RUNS_TO_SUGGEST = 3
MIN_MARGIN = 0.05


def suggestions(run: Run, earlier: Sequence[Run], rules: Rules) -> Iterator[str]:
    if not is_whole(run):
        return
    items = {(task.id, task.digest) for task in run.tasks}
    alike = [one for one in (run, *earlier) if {(task.id, task.digest) for task in one.tasks} == items]
    thresholds, too_few = rules.thresholds.get(run.suite, {}), False
    for rate, better in run.rates.items():
        threshold = thresholds.get(rate)
        if rate == COMPLETION or (threshold and threshold.value is not None):
            continue
        series = _series(alike, rate, threshold.min_samples if threshold else 1)
        if any(len(values) >= RUNS_TO_SUGGEST for values in series):
            yield f"Suggested for {rate} in thresholds.json: {_limit(series, better)}."
        elif _series([run], rate, min_samples=1):
            too_few = True
    if too_few:
        yield f"A threshold is suggested once {RUNS_TO_SUGGEST} runs of one model, mode and items reach its minSamples."


def _series(runs: Sequence[Run], rate: str, min_samples: int) -> list[list[float]]:
    """The rate's readings, in one list for each model and mode. A control's rate is no result."""
    readings: dict[tuple[str, str | None], list[float]] = {}
    for run in runs:
        metrics = run.metrics
        for name in (model.name for model in run.models if not model.control):
            metric = metrics[name].get(rate)
            if metric and metric.value is not None and metric.samples >= min_samples:
                readings.setdefault((name.lower(), run.mode), []).append(metric.value)
    return list(readings.values())


def _limit(series: list[list[float]], better: Better) -> str:
    """Beyond the worst reading of any model, by twice the spread between runs."""
    margin = max(MIN_MARGIN, 2 * max(stdev(values) for values in series if len(values) >= RUNS_TO_SUGGEST))
    readings = [value for values in series for value in values]
    low, high = min(readings), max(readings)
    if better == "higher":
        direction, value = "min", max(0, floor(round((low - margin) * 100, 6)) / 100)
    else:
        direction, value = "max", min(1, ceil(round((high + margin) * 100, 6)) / 100)
    return f"{direction} {value:g}, given {plural(len(readings), 'reading')} from {low:.2f} to {high:.2f}"
