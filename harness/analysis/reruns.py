"""Chooses what to run again, so that a new miss ends as a confirmed regression or as flaky."""

from typing import NamedTuple

from harness.analysis.history import by_pair, history_of, marks_by_pair, tracks_before
from harness.analysis.verdicts import judge
from harness.contract.results import Cell, Run
from harness.contract.review import HistoryEntry

RERUN_SHARE = 0.2  # of the budget, kept back from the trials
MAX_RERUN_ERRORS = 2


class WantedRerun(NamedTuple):
    """Asks for one more cell of a model and task."""

    model: str
    task: str
    values_trial: int | None  # the trial whose values it must draw; `None` for fresh ones


def wanted_reruns(run: Run, baseline: Run | None) -> list[WantedRerun]:
    """Return the reruns that are needed now, one for each pair. Asked again after each round, it ends with none."""
    tracks = tracks_before(run, baseline)
    trials, reruns = by_pair(run.cells), by_pair(run.reruns)
    wanted = []
    for pair, marks in marks_by_pair(run).items():
        history, reruns_so_far = history_of(tracks, pair), reruns.get(pair, [])
        if judge(history, marks).wants_rerun and _can_run_again(reruns_so_far):
            # Values that were always too hard must not confirm a regression, so only those that once passed repeat.
            repeatable = _missed_trials_that_once_passed(trials[pair], history, run.seed)
            values_trial = repeatable[len(reruns_so_far) % len(repeatable)] if repeatable else None
            wanted.append(WantedRerun(*pair, values_trial))
    return wanted


def _can_run_again(reruns: list[Cell]) -> bool:
    statuses = [cell.status for cell in reruns]
    return "skipped" not in statuses and statuses.count("error") < MAX_RERUN_ERRORS


def _missed_trials_that_once_passed(trials: list[Cell], history: list[HistoryEntry], seed: int) -> list[int]:
    passed_before = set()
    for entry in history:
        if entry.seed == seed:
            passed_before.update(entry.passed_trials)
    return [cell.trial for cell in trials if cell.status == "fail" and cell.trial in passed_before]
