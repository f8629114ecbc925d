"""Counts the samples that a record adds to each rate of its task or experiment."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.checks.check import Findings, Part
from harness.contract.record import Record
from harness.contract.results import COMPLETION, CheckResult, Score

# By rate: whether the thing happened, or a list with one answer for each of several samples, such as cards.
Evaluate = Callable[[Record], Mapping[str, bool | Sequence[bool]]]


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
