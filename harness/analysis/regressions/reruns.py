"""Chooses what to run again, so that a new miss ends as a confirmed regression or as flaky."""

from typing import NamedTuple

from harness.analysis.regressions.assessment import Assessor
from harness.analysis.regressions.history import by_pair, history_before, history_of, marks_by_pair
from harness.analysis.regressions.pairs import REGRESSED
from harness.contract.results import Cell, Run
from harness.contract.review import HistoryEntry

RERUN_SHARE = 0.2  # of the budget, kept back from the trials
MAX_RERUN_ERRORS = 2


class WantedRerun(NamedTuple):
    model: str
    task: str
    values_trial: int | None  # the trial whose values it must draw; `None` for fresh ones


class RerunChooser:
    """Chooses the reruns of one run, round after round. It reads the baseline once."""

    def __init__(self, run: Run, baseline: Run | None) -> None:
        history = history_before(run, baseline)
        self._tracks = history.tracks
        self._assessor = Assessor(history.tracks, history.falls, run.controls)

    def wanted(self, run: Run) -> list[WantedRerun]:
        """Return the reruns that are needed now, one for each pair. Asked after each round, it ends with none."""
        trials, reruns = by_pair(run.cells), by_pair(run.reruns)
        wanted = []
        for pair in self._assessor.assess(marks_by_pair(run)).to_rerun:
            reruns_so_far = reruns.get(pair, [])
            if _can_run_again(reruns_so_far):
                repeatable = _trials_to_repeat(trials[pair], history_of(self._tracks, pair), run.seed)
                values_trial = repeatable[len(reruns_so_far) % len(repeatable)] if repeatable else None
                wanted.append(WantedRerun(*pair, values_trial))
        return wanted


def _can_run_again(reruns: list[Cell]) -> bool:
    """A rerun that adds no evidence counts as an error, or the same one would be asked for without end."""
    skipped = any(cell.status == "skipped" for cell in reruns)
    return not skipped and sum(not cell.is_evidence for cell in reruns) < MAX_RERUN_ERRORS


def _trials_to_repeat(trials: list[Cell], history: list[HistoryEntry], seed: int) -> list[int]:
    """Return the trials that missed, or else all of them, but only those whose very values usually passed before.

    Values that were always hard must not confirm a regression, even if they passed once by luck. Nor must fresh values
    that are merely harder than the few that a fixed seed has shown the history.
    """
    measured = [cell for cell in trials if cell.is_evidence]
    missed = [cell for cell in measured if cell.status == "fail"]
    healthy = [entry for entry in history if entry.seed == seed and entry.verdict not in REGRESSED and not entry.fall]
    return [cell.trial for cell in missed or measured if _usually_passed(cell.trial, healthy)]


def _usually_passed(trial: int, history: list[HistoryEntry]) -> bool:
    passes = tries = 0
    for entry in history:
        planned = entry.marks.rstrip("pf")
        if trial <= len(planned):
            tries += 1
            # An error shifts the marks, and `passed_trials` takes in reruns, so a pass must be in both.
            passes += trial in entry.passed_trials and planned[trial - 1] == "P"
    return passes > 0 and passes >= tries / 2
