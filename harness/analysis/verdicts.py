"""Tells a regression from noise, for one model and task.

`scripts/simulate_nights.py` measures this rule: run it again after changing a number here.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.analysis.stats import Tally, chance_of_fall
from harness.contract.results import Cell
from harness.contract.review import HistoryEntry, Verdict

CONFIRMED = 0.0004  # a fall that luck gives no more often than this is a regression
CONFIRMED_PARTIAL = 0.0001  # for a fall that left some passes: stricter, since no rerun checks it
SUSPECT = 0.05  # a fall that luck gives more often than this is ordinary
MIN_MISSES = 4  # however spotless the history: among a hundred pairs, three in a row is common
MAX_RERUNS = 9
CLEARING_RERUNS = 2  # reruns that can confirm nothing, but where a pass would still clear the pair
ENOUGH_HISTORY = 5  # passes, after which the reruns of one run can confirm a fall

REGRESSED = ("regression", "accepted")


class Judgement(NamedTuple):
    """Gives a pair's verdict, with the two counts that were compared."""

    verdict: Verdict
    before: Tally
    now: Tally
    confirmable: bool = False  # the reruns that are left would confirm it, if they all missed
    wants_rerun: bool = False


def marks_of(cells: Iterable[Cell]) -> str:
    """Write P or F for each cell that is evidence."""
    return "".join("P" if cell.status == "pass" else "F" for cell in cells if cell.is_evidence)


def count(marks: str) -> Tally:
    """Count the passes and misses in some marks, reruns included."""
    return Tally(marks.upper().count("P"), marks.upper().count("F"))


def judge(history: Sequence[HistoryEntry], marks: str) -> Judgement:
    """Give the verdict on this run's `marks`, which hold at least one measured trial."""
    now = count(marks)
    last = history[-1].verdict if history else None
    # Runs spent in a regression say nothing of how the pair does when it is well.
    healthy = [entry.marks for entry in history if entry.verdict not in REGRESSED]
    before = count("".join(healthy))
    if last in REGRESSED:
        recovered = now.passed and chance_of_fall(before, now) > SUSPECT
        # An uneven pair may have been confirmed by bad luck, and one more miss must not keep the gate red.
        doubtful = last == "regression" and before.missed > 0 and not now.passed
        wants_rerun = doubtful and marks.count("f") < CLEARING_RERUNS
        return Judgement("fixed" if recovered else "regression", before, now, wants_rerun=wants_rerun)
    if not now.missed:
        return Judgement("fixed" if last in ("failing", "unconfirmed") else "steady", before, now)
    if now.passed:
        return Judgement("regression" if _confirms(before, now) else "flaky", before, now)
    if not before.passed:
        return Judgement("failing", before, now)
    return _judge_streak(healthy, marks)


def _judge_streak(healthy: list[str], marks: str) -> Judgement:
    """Weigh every miss since the last run with a pass, so that a run short of reruns adds to the evidence."""
    start = max(index for index, earlier in enumerate(healthy) if count(earlier).passed) + 1
    before = count("".join(healthy[:start]))
    now = count("".join(healthy[start:]) + marks)
    if _confirms(before, now):
        return Judgement("regression", before, now)
    reruns = marks.count("f")
    if _confirms(before, Tally(0, now.missed + MAX_RERUNS - reruns)):
        return Judgement("unconfirmed", before, now, confirmable=True, wants_rerun=True)
    ordinary = before.missed and chance_of_fall(before, now) > SUSPECT
    passed_last_run = start == len(healthy)
    wants_rerun = passed_last_run and reruns < CLEARING_RERUNS
    return Judgement("flaky" if ordinary else "unconfirmed", before, now, wants_rerun=wants_rerun)


def _confirms(before: Tally, now: Tally) -> bool:
    limit = CONFIRMED_PARTIAL if now.passed else CONFIRMED
    return now.missed >= MIN_MISSES and chance_of_fall(before, now) <= limit
