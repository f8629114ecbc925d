"""The review of an experiment's run. Its items flip by nature, so it is judged by rates, not item by item."""

from collections.abc import Iterable, Iterator
from itertools import islice

from harness.analysis import rate_changes as shifts
from harness.analysis.formatting import plural
from harness.analysis.history import is_whole
from harness.analysis.rules import Rules
from harness.analysis.suggestions import suggestions
from harness.contract.results import Run
from harness.contract.review import Review

MAX_EARLIER = 20


def experiment_review(run: Run, baseline: Run | None, rules: Rules, stored: Iterable[Run]) -> Review:
    earlier = _earlier_runs(stored, run)
    if baseline is None and not run.shard:
        measured = (one for one in earlier if one.mode == run.mode and any(cell.scores for cell in one.cells))
        baseline = next(measured, None)
    return Review(
        baseline=baseline.id if baseline else None,
        shifts=list(shifts.shifts(run, baseline)) if baseline else [],
        warnings=list(_warnings(run)),
        notes=[*(shifts.notes(run, baseline) if baseline else ()), *suggestions(run, earlier, rules)],
    )


def _earlier_runs(stored: Iterable[Run], run: Run) -> list[Run]:
    """The latest whole runs of the same experiment, newest first."""
    fit = (one for one in stored if one.id != run.id and is_whole(one))
    return list(islice(fit, MAX_EARLIER))


def _warnings(run: Run) -> Iterator[str]:
    for model in run.models:
        if refused := sum(bool(cell.refusals and cell.scores) for cell in run.cells if cell.model == model.name):
            yield f"{model.name} had a call refused in {plural(refused, 'cell')}. The rates still count each."
