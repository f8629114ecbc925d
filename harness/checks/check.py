"""Defines `Check`, which every kind of task is turned into, and how a suite's own function reports a miss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from harness.contract.record import Record
from harness.contract.results import CheckResult, Score
from harness.text import one_line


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


@dataclass
class Findings:
    """Holds all that a check found in one record."""

    results: list[CheckResult] = field(default_factory=list)
    scores: dict[str, Score] | None = None  # `None` if the task gives no rates
    reward: float | None = None
    names_in_reason: bool = False  # a task file's author wrote the names, and finds an expectation by them

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    @property
    def reason(self) -> str:
        misses = [result for result in self.results if not result.passed]
        return " ".join(f"{miss.name}: {miss.reason}" if self.names_in_reason else miss.reason for miss in misses)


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


@dataclass(frozen=True)
class CheckFunction(Part):
    """Runs a task's `check`, which raises `Miss` or returns nothing."""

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
