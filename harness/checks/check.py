"""Defines `Check`, which every kind of task is turned into, and its parts: a function, rates and a reward."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from harness.contract.judgements import Question
from harness.contract.record import Record
from harness.contract.results import COMPLETION, CheckResult, Label, Score
from harness.text import one_line

# By rate: whether the thing happened, or a list with one answer for each of several samples, such as cards.
Evaluate = Callable[[Record], Mapping[str, bool | Sequence[bool]]]


class Miss(Exception):
    """Fails the model when a check raises it. The message should say what was wanted and what was got."""


class NotMeasured(Exception):
    """Makes the cell an error when a check raises it. The message should say why no verdict can be given."""


class PartnerMiss(Exception):
    """Says that the partner did not do its part, so the tested model was not measured."""


def expect_equal(what: str, got: object, wanted: object) -> None:
    """Raise `Miss` unless the two are equal. `what` names the value in the reason, as in "the total"."""
    if got != wanted:
        raise Miss(f"Wanted {what} to be {one_line(repr(wanted), 200)}, got {one_line(repr(got), 200)}.")


class ForTheJudge(NamedTuple):
    name: str  # of the result that its verdict becomes
    question: Question


@dataclass
class Findings:
    results: list[CheckResult] = field(default_factory=list)
    scores: dict[str, Score] | None = None  # `None` if the task gives no rates
    reward: float | None = None
    rubrics: list[ForTheJudge] = field(default_factory=list)  # which count only if every result passed
    labels: dict[str, Label] = field(default_factory=dict)
    names_in_reason: bool = False  # a task file's author wrote the names, and finds an expectation by them

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    @property
    def reason(self) -> str:
        misses = [result for result in self.results if not result.passed]
        if not self.names_in_reason:
            return " ".join(miss.reason for miss in misses)
        # What follows a name in brackets tells two of a kind apart, which their reasons do too.
        return " ".join(f"{miss.name.partition(' (')[0]}: {miss.reason}" for miss in misses)


class Part(ABC):
    """Adds to the findings of a check. It can read what the parts before it found."""

    noun: ClassVar[str] = "check"  # what a message calls it when it breaks
    gives_rates: ClassVar[bool] = False
    function: object  # the suite's own code that it calls, if any

    @abstractmethod
    def add_to(self, findings: Findings, record: Record) -> None: ...


@dataclass(frozen=True)
class Check:
    """Gives a record's named results, the samples of its rates and its reward, by running its parts in order."""

    parts: Sequence[Part] = ()
    has_reward: bool = False
    needs_judge: bool = False

    def run(self, record: Record, *, decide: bool = True, before: Callable[[Part], None] | None = None) -> Findings:
        """Without `decide`, only the rates are counted, for a cell whose verdict a limit or a refusal has given."""
        findings = Findings()
        for part in self.parts:
            if decide or part.gives_rates:
                if before:
                    before(part)
                part.add_to(findings, record)
        return findings

    def __call__(self, record: Record) -> None:
        """Act as a plain `check` function, which is how a suite's own tests call a task's."""
        findings = self.run(record)
        if not findings.passed:
            raise Miss(findings.reason)
        if findings.rubrics:
            raise NotMeasured("Only a judge can decide a rubric. Use `run_suite` with `judge`.")


@dataclass(frozen=True)
class CheckFunction(Part):
    function: Callable[[Record], object]

    def add_to(self, findings: Findings, record: Record) -> None:
        try:
            returned = self.function(record)
        except Miss as miss:
            findings.results.append(CheckResult(name="check", passed=False, reason=one_line(str(miss), 600)))
            return
        # A check that returns False or a reason, and does not raise, would otherwise always pass.
        if returned is not None:
            raise TypeError(f"The check returned {one_line(repr(returned), 60)}; it must raise Miss.")
        findings.results.append(CheckResult(name="check", passed=True))


@dataclass(frozen=True)
class RewardFunction(Part):
    noun = "reward"
    function: Callable[[Record], float]

    def add_to(self, findings: Findings, record: Record) -> None:
        findings.reward = float(self.function(record))
        if not math.isfinite(findings.reward):
            raise ValueError(f"it must be a finite number, not {findings.reward}")


@dataclass(frozen=True)
class Rate:
    """Names something that is counted over many cells, and says whether more of it is better."""

    name: str
    better: Literal["higher", "lower"]
    miss: str = ""  # in an experiment, a cell's reason when one of its samples goes the wrong way

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][A-Za-z0-9]*Rate", self.name) or self.name == COMPLETION:
            raise ValueError(f"the rate {self.name!r} must be named as in emissionRate, and not {COMPLETION}")
        if self.better not in ("higher", "lower"):
            raise ValueError(f"{self.name} must be better 'higher' or 'lower'")

    def result(self, score: Score) -> CheckResult:
        """Pass only if every sample went the better way."""
        passed = score.hits == (score.samples if self.better == "higher" else 0)
        reason = "" if passed else self.miss or f"A sample of {self.name} went the wrong way."
        return CheckResult(name=self.name, passed=passed, reason=reason)


@dataclass(frozen=True)
class Evaluator(Part):
    noun = "evaluator"
    gives_rates = True
    function: Evaluate
    rates: Sequence[Rate]
    decides: bool = False  # in an experiment, which has no other check

    def add_to(self, findings: Findings, record: Record) -> None:
        known = [rate.name for rate in self.rates]
        scores = findings.scores = {}
        for name, given in self.function(record).items():
            samples = given if isinstance(given, list | tuple) else [given]
            if name not in known:
                raise ValueError(f"evaluate gave {name!r}, which is not among the rates {', '.join(known)}")
            if not all(isinstance(sample, bool) for sample in samples):
                raise TypeError(f"evaluate must give {name} as True, False or a list of them")
            if samples:
                scores[name] = Score(hits=samples.count(True), samples=len(samples))
        if self.decides:
            findings.results += [rate.result(scores[rate.name]) for rate in self.rates if rate.name in scores]
