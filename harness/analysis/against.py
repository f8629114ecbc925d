"""Decides whether an edit made a suite worse, and which cases both versions must run again before that is known.

It is a pure function of the run's cells. docs/pull-requests.md gives the rule, and scripts/simulate_against.py
measures it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, get_args

from harness.analysis.regressions.history import by_pair
from harness.analysis.regressions.reruns import MAX_RERUN_ERRORS, WantedRerun
from harness.analysis.rules import Rules, check_gates
from harness.analysis.stats import Tally, chance_of_fall, chance_of_lead
from harness.contract.against import CaseChange, CaseKind, Comparison, RateComparison
from harness.contract.outcomes import RULES
from harness.contract.results import Cell, Run
from harness.contract.review import EVERY, Review

# The two ways in which luck can fail a harmless edit. Each chance is shared among all the tests of its kind.
CASE_CHANCE = 0.02
RATE_CHANCE = 0.03
# A fall in the pass rate gets a second look if luck explains it less often than the first, but not the second.
DOUBTFUL, CERTAIN = 0.2, 0.001
MAX_RERUNS = 20  # of one case
MAX_ERRING = 0.1  # the share of the cases that may end in an error in both versions
# Errors that say nothing of a version, beside those for which the gateway waits or the run stops.
_OUTAGES = ("cut-stream", "silence", "over-budget", "docker-fault", "no-room", "pod-refused")
_HELPERS_FAULTS = ("helper-failed", "judge-failed", "user-failed", "user-unavailable")


def is_lost(cell: Cell) -> bool:
    """Say whether the budget or an outage took the cell. Any other error may be the edit's doing, and is a miss."""
    rule = RULES[cell.cause]
    is_outage = rule.retry in ("request", "stop-model", "stop-run") or rule.passing or cell.cause in _OUTAGES
    return cell.status == "skipped" or is_outage or cell.cause in _HELPERS_FAULTS


class Pair(NamedTuple):
    """The cells of the two versions on the same values."""

    before: Cell
    after: Cell

    @property
    def fall(self) -> int:
        """Return 1 if only the old version passed, and -1 if only today's did."""
        return (self.before.status == "pass") - (self.after.status == "pass")

    @property
    def lost(self) -> bool:
        return is_lost(self.before) or is_lost(self.after)


def _fresh(pairs: Iterable[Pair]) -> list[Pair]:
    """A replayed reply may point to a case, but it has been counted once already."""
    return [pair for pair in pairs if not (pair.before.reused_replies or pair.after.reused_replies)]


def _fall(pairs: Iterable[Pair]) -> int:
    return sum(pair.fall for pair in pairs)


def _passes(cells: Iterable[Cell]) -> Tally:
    passed = [cell.status == "pass" for cell in cells]
    return Tally(sum(passed), len(passed) - sum(passed))


def _tallies(pairs: Sequence[Pair]) -> tuple[Tally, Tally]:
    return _passes(pair.before for pair in pairs), _passes(pair.after for pair in pairs)


@dataclass
class _Case:
    """One model and task that both versions have."""

    model: str
    task: str
    pairs: list[Pair]  # the planned trials, then the reruns
    level: float  # the chance below which a difference is confirmed

    @cached_property
    def usable(self) -> list[Pair]:
        return [pair for pair in self.pairs if not pair.lost]

    @cached_property
    def trials(self) -> list[Pair]:
        """Return the planned trials. A rerun stands in for them if all were lost."""
        return [pair for pair in self.usable if not pair.after.rerun] or self.usable[:1]

    @property
    def reruns(self) -> list[Pair]:
        return self.usable[len(self.trials) :]

    @cached_property
    def telling(self) -> Pair:
        """Return the first trial that went the way that they did on the whole. Its values are the ones to repeat."""
        fall = _fall(self.trials)
        return next((pair for pair in self.trials if pair.fall * fall > 0), (self.trials or self.pairs)[0])

    @property
    def can_run_again(self) -> bool:
        skipped = any(cell.status == "skipped" for pair in self.pairs for cell in pair)
        return not skipped and sum(pair.lost and pair.after.rerun for pair in self.pairs) < MAX_RERUN_ERRORS

    @property
    def only_errs(self) -> bool:
        return bool(self.usable) and all(cell.status == "error" for pair in self.usable for cell in pair)

    @cached_property
    def kind(self) -> CaseKind | None:
        """Return what is known of it so far, or `None` if it passed whenever it was measured."""
        if not self.usable:
            # Whatever the old version would have done, today's is no worse. The edit may be the cure for its error.
            is_cured = all(pair.after.status == "pass" and pair.before.status == "error" for pair in self.pairs)
            return None if is_cured else "unsettled"
        if not self.only_errs and all(pair.before.cause == "task-crash" for pair in self.usable):
            return "new"  # today's check cannot judge the old version, as when it names a tool that was renamed
        if fall := _fall(self.trials):
            return self._kind_of_difference(1 if fall > 0 else -1)
        passes = _passes(cell for pair in self.usable for cell in pair)
        return None if not passes.missed else "flaky" if passes.passed else "failing"

    def _kind_of_difference(self, direction: int) -> CaseKind:
        repeated = [self.telling, *self.reruns]
        for pairs in (repeated, self.usable):
            if chance_of_fall(*_tallies(_fresh(pairs))[::direction]) <= self.level:
                return "broken" if direction > 0 else "mended"
        holds = direction * _fall(repeated) >= len(repeated) / 2
        return "unsettled" if holds and len(self.reruns) < MAX_RERUNS else "flaky"

    @property
    def rerun(self) -> WantedRerun:
        differs = self.telling.fall and not self.telling.lost
        values = self.telling.after.values_trial or self.telling.after.trial
        return WantedRerun(self.model, self.task, values if differs else None)

    @property
    def detail(self) -> str:
        before, after = _tallies(self.usable)
        text = f"It passed {before} before the edit, and {after} after it." if self.usable else ""
        if self.kind == "new":
            return f"It passed {after}. Today's check cannot judge the old version: {self.telling.before.reason}"
        lost = [cell for pair in self.pairs for cell in reversed(pair) if is_lost(cell)]
        return f"{text} {lost[0].reason}".strip() if lost and self.kind == "unsettled" else text


class Weighing:
    """Weighs the cells that a run against another version has so far."""

    def __init__(self, run: Run, rules: Rules) -> None:
        self._run = run
        self._accepted = {(model.lower(), task): reason for (model, task), reason in rules.accepted.items()}
        for (model, task, confirmed), reason in rules.accepted_falls.items():
            if confirmed is None:  # the others are for one fall in the history
                self._accepted[model.lower(), task.lower()] = reason
        self._today = by_pair(cell for cell in run.all_cells if not cell.before)
        old = by_pair(cell for cell in run.reruns if cell.before)
        level = CASE_CHANCE / max(1, len(old) * run.trials)
        self._cases = []
        for (model, task), cells in old.items():
            after = {cell.trial: cell for cell in self._today[model, task]}
            self._cases.append(_Case(model, task, [Pair(cell, after[cell.trial]) for cell in cells], level))
        self._new = {pair: cells for pair, cells in self._today.items() if pair not in old}
        self._scopes = self._rate_scopes()

    def wanted(self) -> list[WantedRerun]:
        """Return the cases that both versions must now run once more. Asked after each round, it ends with none."""
        unsettled = [case for case in self._cases if case.kind == "unsettled"]
        if unsettled or any(self._kind(case) == "broken" for case in self._cases):
            worst_first = sorted(unsettled, key=lambda case: -_fall(case.usable))
            return [case.rerun for case in worst_first if case.can_run_again]
        # The second look takes what the reruns have left of twice the plan.
        room = sum(2 * len(case.trials) - len(_fresh(case.pairs)) for case in self._cases)
        doubtful = {case.model for cases in self._scopes.values() if _is_doubtful(cases) for case in cases}
        waiting = [case for case in self._cases if case.model in doubtful and not case.reruns and case.can_run_again]
        return [case.rerun for case in waiting[: max(0, room)]]

    def comparison(self) -> Comparison:
        changes = [self._change(case, kind) for case in self._cases if (kind := self._kind(case))]
        for (model, task), cells in self._new.items():
            if any(cell.owed for cell in cells):
                shown = next((cell for cell in cells if cell.status != "pass"), cells[0])
                detail = f"It passed {_passes(cells)}. {shown.reason}".strip()
                changes.append(CaseChange(kind="new", model=model, task=task, detail=detail, after_cell=shown.id))
        return Comparison(
            compared=len(self._cases),
            cases=sorted(changes, key=lambda change: get_args(CaseKind).index(change.kind)),
            rates=[self._rate(model, cases) for model, cases in self._scopes.items()],
            unmeasured=self._why_unmeasured(),
        )

    def _acceptance(self, model: str, task: str) -> str | None:
        return self._accepted.get((model.lower(), task.lower())) or self._accepted.get((EVERY, task.lower()))

    def _kind(self, case: _Case) -> CaseKind | None:
        is_accepted = case.kind in ("broken", "unsettled") and self._acceptance(case.model, case.task)
        return "accepted" if is_accepted else case.kind

    def _change(self, case: _Case, kind: CaseKind) -> CaseChange:
        accepted = f" Accepted: {self._acceptance(case.model, case.task)}" if kind == "accepted" else ""
        return CaseChange(
            kind=kind,
            model=case.model,
            task=case.task,
            detail=case.detail + accepted,
            before_cell=case.telling.before.id,
            after_cell=case.telling.after.id,
        )

    def _rate_scopes(self) -> dict[str, list[_Case]]:
        """Return the cases of each pass rate: each model's, and then all of them. A control has no rate."""
        scopes, controls = defaultdict(list), self._run.controls
        for case in self._cases:
            counts = case.usable and case.kind != "new" and not self._acceptance(case.model, case.task)
            if counts and case.model not in controls:
                scopes[case.model].append(case)
        together = [case for cases in scopes.values() for case in cases]
        return scopes | {EVERY: together} if len(scopes) > 1 else dict(scopes)

    def _rate(self, model: str, cases: list[_Case]) -> RateComparison:
        before, after = _tallies([pair for case in cases for pair in case.trials])
        fall, chance = _fall_and_chance(cases, _fresh)
        rate = RateComparison(
            model=model, before=before.passed, after=after.passed, of=after.measured, chance=chance, conclusion="noise"
        )
        if chance <= RATE_CHANCE / len(self._scopes):
            rate.conclusion = "worse" if fall > 0 else "better"
        elif _is_doubtful(cases) and any(not case.reruns and not case.can_run_again for case in cases):
            rate.conclusion = "unsettled"
        if rate.conclusion in ("worse", "unsettled") and self._acceptance(model, EVERY):
            rate.conclusion = "accepted"
        return rate

    def _why_unmeasured(self) -> str | None:
        cells = [cell for cell in self._run.all_cells if not cell.before]
        if cells and all(map(is_lost, cells)):
            return f"No cell that the edit reaches was measured. {cells[0].reason}"
        erring = [case for case in self._cases if case.only_errs]
        if len(erring) > MAX_ERRING * len(self._cases):
            count = f"{len(erring):,} of {len(self._cases):,}"
            return f"{count} cases end in an error in both versions. {erring[0].telling.after.reason}"
        return None


def _fall_and_chance(cases: Iterable[_Case], counted: Callable[[list[Pair]], list[Pair]]) -> tuple[int, float]:
    """Return how many passes were lost, and how often luck alone moves so far in that direction.

    A task is one sample, made of its trials and one rerun. So a model that always answers alike proves nothing by
    repeating itself, and no case counts for more because it was rerun more.
    """
    falls: dict[str, int] = defaultdict(int)
    for case in cases:
        falls[case.task] += _fall(counted(case.trials + case.reruns[:1]))
    return sum(falls.values()), chance_of_lead(falls.values()) / 2


def _is_doubtful(cases: list[_Case]) -> bool:
    fall, chance = _fall_and_chance(cases, list)
    return fall > 0 and chance <= DOUBTFUL and _fall_and_chance(cases, _fresh)[1] > CERTAIN


def review_against(run: Run, rules: Rules, require: Sequence[str], strict: bool) -> Review:
    """Thresholds are left out: the cases that an edit reaches are no fair sample, and an old miss fails nothing."""
    reached = {cell.model for cell in run.cells}
    gates = check_gates(run, rules, [name for name in require if name in reached], strict)
    flags = [gate for gate in gates if gate.name.startswith("--")]
    return Review(against=Weighing(run, rules).comparison(), gates=flags)
