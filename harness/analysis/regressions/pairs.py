"""Tells a regression from noise, for one model and task.

`scripts/simulate_nights.py` measures this rule: run it again after changing a number here.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.analysis.regressions.evidence import evidence_of_fall, evidence_of_recovery, smoothed
from harness.analysis.stats import Tally, chance_of_fall
from harness.contract.results import Cell
from harness.contract.review import Health, HistoryEntry, Track

WINDOW = 7  # runs, this one among them, in which a fall may have begun
SUSPECT = 2  # the evidence of a fall above which a pair is rerun
MIN_DROP = 0.2  # in its pass rate, likewise: no reruns that a run can afford would confirm a smaller one
CONFIRMED = 3000  # the evidence from which it is a regression
RECOVERED = 100  # the evidence that ends a regression
ORDINARY = 0.05  # a run that luck gives more often than this is not below its history
MIN_MISSES = 4  # however spotless the history: among a hundred pairs, three in a row is common
MAX_RERUNS = 15
CLEARING_RERUNS = 2  # reruns that can confirm nothing, but where a pass would still clear the pair
ENOUGH_HISTORY = 5  # passes, after which the reruns of one run can confirm a fall

REGRESSED = ("regression", "accepted")

Pair = tuple[str, str]  # a model's name and a task's id


class Past(NamedTuple):
    well: Tally = Tally()  # what it does when it is well
    recent: Sequence[HistoryEntry] = ()  # the last of those runs, newest first, in which a fall may have begun
    last: Health | None = None
    fallen: Tally = Tally()  # what it has done in a regression that stands


class Split(NamedTuple):
    """Counts a pair's results on each side of the run in which a fall may have begun."""

    before: Tally
    after: Tally


class Diagnosis(NamedTuple):
    health: Health
    before: Tally
    now: Tally
    confirmable: bool = False  # it is suspect, and more reruns could confirm it
    wants_rerun: bool = False
    evidence: float = 1
    runs_back: int = 0  # how many earlier runs `now` takes in


def folded(pair: Pair) -> Pair:
    """The letter case of a name means nothing."""
    return pair[0].lower(), pair[1].lower()


def marks_of(cells: Iterable[Cell]) -> str:
    return "".join("P" if cell.status == "pass" else "F" for cell in cells if cell.is_evidence)


@lru_cache(maxsize=1024)
def count(marks: str) -> Tally:
    marks = marks.upper()
    return Tally(marks.count("P"), marks.count("F"))


def count_reruns(marks: str) -> int:
    return marks.count("p") + marks.count("f")


def past_of(track: Track | None, level: str | None = None) -> Past:
    """Read a pair's history.

    While a pooled fall stands, `level` is the run that confirmed it. The pair is then compared with what it has done
    in that fall, so that the fall is counted once and a further one is still seen.
    """
    if track is None:
        return Past()
    history, last = track.history, track.history[-1].verdict
    fallen: list[HistoryEntry] = []
    if last in REGRESSED:
        for entry in reversed(history):
            if entry.verdict not in REGRESSED and (entry.fall is None or entry.fall != track.since):
                level = entry.fall  # the level that it fell from
                break
            fallen.append(entry)
        else:
            level = None
    well = [entry.marks for entry in history if _is_at(level, entry)]
    if level is None:
        well.append(track.older)
    return Past(count("".join(well)), _recent(history, level), last, count("".join(entry.marks for entry in fallen)))


def _is_at(level: str | None, entry: HistoryEntry) -> bool:
    """Runs spent in a regression, or in another fall, say nothing of how the pair does when it is well."""
    return entry.fall == level and entry.verdict not in REGRESSED


def _recent(history: Sequence[HistoryEntry], level: str | None) -> list[HistoryEntry]:
    """Go back through the window, and further while no run has a pass, so that misses add up without reruns."""
    recent: list[HistoryEntry] = []
    unbroken = True
    for entry in reversed(history):
        unbroken = unbroken and "P" not in entry.marks.upper()
        if not _is_at(level, entry) or (len(recent) >= WINDOW - 1 and not unbroken):
            break
        recent.append(entry)
    return recent


def splits_of(past: Past, marks: str) -> list[Split]:
    """Split a pair's results at this run, then at the run before it, and so on."""
    (old_passes, old_misses), (passes, misses) = past.well, count(marks)
    splits = [Split(past.well, Tally(passes, misses))]
    for entry in past.recent:
        passed, missed = count(entry.marks)
        old_passes, old_misses = old_passes - passed, old_misses - missed
        passes, misses = passes + passed, misses + missed
        splits.append(Split(Tally(old_passes, old_misses), Tally(passes, misses)))
    return splits


def diagnose(past: Past, marks: str) -> Diagnosis:
    """Diagnose this run's `marks`, which hold at least one measured trial."""
    if past.last in REGRESSED:
        return _diagnose_standing(past, marks)
    now, reruns = count(marks), count_reruns(marks)
    splits = splits_of(past, marks)
    weights = [evidence_of_fall(*split) for split in splits]
    evidence = max(weights)
    runs_back = weights.index(evidence)
    before, after = splits[runs_back]
    if now.missed and after.missed >= MIN_MISSES and evidence >= CONFIRMED:
        return Diagnosis("regression", before, after, evidence=evidence, runs_back=runs_back)

    suspect = evidence > SUSPECT and (before.rate or 0) - (after.rate or 0) > MIN_DROP
    # A pair with little history, or few passes in it, cannot be confirmed by any reruns that a run can afford.
    confirmable = suspect and evidence_of_fall(before, after.plus(Tally(0, MAX_RERUNS))) >= CONFIRMED
    flipped = not now.passed and any(count(entry.marks).passed for entry in past.recent[:1])
    wants_rerun = (confirmable and reruns < MAX_RERUNS) or (flipped and reruns < CLEARING_RERUNS)
    health: Health
    if not now.missed:
        health = "fixed" if past.last in ("failing", "unconfirmed") else "steady"
    elif now.passed:
        health = "flaky"
    elif not past.well.passed:
        health = "failing"
    else:
        ordinary = before.missed and not confirmable and chance_of_fall(before, after) > ORDINARY
        health = "flaky" if ordinary else "unconfirmed"
    if health != "unconfirmed":
        before, after, runs_back = past.well, now, 0
    return Diagnosis(health, before, after, confirmable, wants_rerun, evidence, runs_back)


def _diagnose_standing(past: Past, marks: str) -> Diagnosis:
    """Say whether a confirmed regression has recovered. One pass does not end a fall that left some passes."""
    now, reruns = count(marks), count_reruns(marks)
    well, fallen = past.well, past.fallen
    back = evidence_of_recovery(now, smoothed(well.passed, well.measured), smoothed(fallen.passed, fallen.measured))
    # A lucky history can confirm a fall that never was. More results then wear its evidence down.
    worn_down = evidence_of_fall(well, fallen.plus(now)) < RECOVERED
    settled = back >= RECOVERED or not fallen.passed or reruns >= MAX_RERUNS or worn_down
    recovered = now.passed and back >= 1 and settled and chance_of_fall(well, now) > ORDINARY
    if past.last == "accepted" and now.missed:
        wants_rerun = False
    elif now.passed or fallen.passed:
        wants_rerun = 1 / RECOVERED < back < RECOVERED and reruns < MAX_RERUNS
    else:  # an uneven pair may have been confirmed by bad luck, and one more miss must not keep the gate red
        wants_rerun = well.missed > 0 and reruns < CLEARING_RERUNS
    return Diagnosis("fixed" if recovered else "regression", well, now, wants_rerun=wants_rerun)
