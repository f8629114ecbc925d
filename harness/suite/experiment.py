"""An experiment: kinds of item, an evaluator of the record, and the rates that its verdicts add up to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.contract.record import Record
from harness.contract.results import COMPLETION, Score
from harness.contract.spec import Script
from harness.suite.solving import Solve
from harness.suite.task import TASK_ID, Miss
from harness.suite.validation import Positive, require_types

# By rate: whether the thing happened, or a list with one verdict for each of several samples, such as cards.
Verdicts = Mapping[str, bool | Sequence[bool]]


@dataclass(frozen=True)
class Rate:
    name: str
    better: Literal["higher", "lower"]
    miss: str  # a cell's reason when one of its samples goes the wrong way

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][A-Za-z0-9]*Rate", self.name) or self.name == COMPLETION:
            raise ValueError(f"the rate {self.name!r} must be named as in emissionRate, and not {COMPLETION}")
        if self.better not in ("higher", "lower"):
            raise ValueError(f"{self.name} must be better 'higher' or 'lower'")


@dataclass(frozen=True, kw_only=True)
class Experiment:
    id: str
    summary: str
    kinds: Sequence[str]  # the labels that an item may have; an evaluator finds it in `record.expected["kind"]`
    rates: Sequence[Rate]
    evaluate: Callable[[Record], Verdicts]  # leaves out the rates that the item is no sample of
    solve: Solve | None = None
    flaw: Callable[[Script], str | None] | None = None  # what makes an item unfit, without quoting it
    minutes: Positive = 4
    max_steps: int = 12

    def __post_init__(self) -> None:
        if not TASK_ID.fullmatch(self.id) or self.id == "tasks":
            raise ValueError(f"the experiment id {self.id!r} must be lower-case letters, digits, - and _; not 'tasks'")
        if isinstance(self.kinds, str) or not self.kinds or not all(map(TASK_ID.fullmatch, self.kinds)):
            raise ValueError(f"the kinds of {self.id} must be a list of one or more lower-case words")
        require_types(self)

    def scores(self, record: Record) -> dict[str, Score]:
        known, scores = [rate.name for rate in self.rates], {}
        for name, verdict in self.evaluate(record).items():
            samples = verdict if isinstance(verdict, list | tuple) else [verdict]
            if name not in known:
                raise ValueError(f"evaluate gave {name!r}, which is not among the rates of {self.id}")
            if not all(isinstance(sample, bool) for sample in samples):
                raise TypeError(f"evaluate must give {name} as True, False or a list of them")
            if samples:
                scores[name] = Score(hits=samples.count(True), samples=len(samples))
        return scores

    def check(self, record: Record) -> None:
        """A cell passes when each of its samples goes the better way."""
        scores = self.scores(record)
        misses = [
            rate.miss
            for rate in self.rates
            if (score := scores.get(rate.name)) and score.hits != (score.samples if rate.better == "higher" else 0)
        ]
        if misses:
            raise Miss(" ".join(misses))
