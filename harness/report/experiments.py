"""The review of an experiment's run. Its items flip by nature, so it is judged by rates, not item by item."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil, floor
from statistics import stdev

from harness.contract.results import COMPLETION, Run
from harness.contract.review import Review
from harness.report import shifts
from harness.report.gates import Rules, gates
from harness.report.history import is_whole
from harness.report.words import plural
from harness.store.layout import Output

MAX_EARLIER = 20
RUNS_TO_SUGGEST = 3
MIN_MARGIN = 0.05


def earlier_runs(output: Output, run: Run) -> list[Run]:
    """The latest whole runs of the same experiment, newest first."""
    fit = (one for one in output.runs_of(run.suite) if one.id != run.id and is_whole(one))
    return list(islice(fit, MAX_EARLIER))


def experiment_review(
    run: Run, baseline: Run | None, earlier: Sequence[Run], rules: Rules, require: Sequence[str], strict: bool
) -> Review:
    if baseline is None and not run.shard:
        measured = (one for one in earlier if one.mode == run.mode and any(cell.scores for cell in one.cells))
        baseline = next(measured, None)
    return Review(
        baseline=baseline.id if baseline else None,
        shifts=list(shifts.shifts(run, baseline)) if baseline else [],
        gates=gates(run, rules, require, strict),
        warnings=list(_warnings(run)),
        notes=[*(shifts.notes(run, baseline) if baseline else ()), *_suggestions(run, earlier, rules)],
    )


def _warnings(run: Run) -> Iterator[str]:
    for model in run.models:
        if refused := sum(bool(cell.refusals and cell.scores) for cell in run.cells if cell.model == model.name):
            yield f"{model.name} had a call refused in {plural(refused, 'cell')}. The rates still count each."


def _suggestions(run: Run, earlier: Sequence[Run], rules: Rules) -> Iterator[str]:
    """For each rate with no limit yet: beyond the worst reading of any model, by twice the spread between runs."""
    if not is_whole(run):
        return
    items = {(task.id, task.digest) for task in run.tasks}
    alike = [one for one in (run, *earlier) if {(task.id, task.digest) for task in one.tasks} == items]
    thresholds, wanting = rules.thresholds.get(run.suite, {}), False
    for rate, better in run.rates.items():
        threshold = thresholds.get(rate)
        if rate == COMPLETION or (threshold and threshold.value is not None):
            continue
        readings = _readings(alike, rate, threshold.min_samples if threshold else 1)
        if not (series := [values for values in readings.values() if len(values) >= RUNS_TO_SUGGEST]):
            wanting |= any(run.metrics[model.name][rate].samples for model in run.models if not model.control)
            continue
        margin = max(MIN_MARGIN, 2 * max(map(stdev, series)))
        low, high = (pick(map(pick, readings.values())) for pick in (min, max))
        if better == "higher":
            direction, value = "min", max(0, floor(round((low - margin) * 100, 6)) / 100)
        else:
            direction, value = "max", min(1, ceil(round((high + margin) * 100, 6)) / 100)
        seen = f"{plural(sum(map(len, readings.values())), 'reading')} from {low:.2f} to {high:.2f}"
        yield f"Suggested for {rate} in thresholds.json: {direction} {value:g}, given {seen}."
    if wanting:
        yield f"A threshold is suggested once {RUNS_TO_SUGGEST} runs of one model, mode and items reach its minSamples."


def _readings(runs: Sequence[Run], rate: str, min_samples: int) -> dict[tuple[str, str | None], list[float]]:
    """By model and mode. A control's rate is no result."""
    readings: dict[tuple[str, str | None], list[float]] = {}
    for run in runs:
        metrics = run.metrics
        for name in (model.name for model in run.models if not model.control):
            metric = metrics[name].get(rate)
            if metric and metric.value is not None and metric.samples >= min_samples:
                readings.setdefault((name.lower(), run.mode), []).append(metric.value)
    return readings
