"""Which pairs to run again, so that a flip ends as a confirmed regression or as flaky."""

from harness.analysis.flips import judge
from harness.analysis.history import Pair, by_pair, history_of, marks_by_pair, tracks_before
from harness.contract.results import Cell, Run

RERUN_SHARE = 0.2  # of the budget, kept back from the trials
MAX_RERUN_ERRORS = 2


def wanted_reruns(run: Run, baseline: Run | None) -> list[Pair]:
    """The pairs that need one more rerun now. Asked again after each round, it ends with none."""
    tracks = tracks_before(run, baseline)
    reruns = by_pair(run.reruns)
    return [
        pair
        for pair, marks in marks_by_pair(run).items()
        if judge(history_of(tracks, pair), marks).wants_rerun and not _cannot_run(reruns.get(pair, []))
    ]


def _cannot_run(reruns: list[Cell]) -> bool:
    statuses = [cell.status for cell in reruns]
    return "skipped" in statuses or statuses.count("error") >= MAX_RERUN_ERRORS
