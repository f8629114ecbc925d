"""Defines `Experiment`: kinds of item, an evaluator of the record, and the rates that its verdicts add up to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from harness.checks.check import Check, Evaluate, Evaluator, Rate
from harness.contract.spec import Script
from harness.suite.solving import Solve
from harness.suite.task import TASK_ID, Task
from harness.suite.validation import Positive, require_types


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Measures how often a model does the right thing over a dataset. Each item of the dataset becomes a `Task`."""

    id: str
    summary: str
    kinds: Sequence[str]  # the labels that an item may have; an evaluator finds it in `record.expected["kind"]`
    rates: Sequence[Rate]
    evaluate: Evaluate  # leaves out the rates that the item is no sample of
    solve: Solve | None = None
    flaw: Callable[[Script], str | None] | None = None  # what makes an item unfit, without quoting it
    minutes: Positive = 4
    max_steps: int = 12
    digest: str = ""  # set by the loader; changes when the evaluator does

    def __post_init__(self) -> None:
        if not TASK_ID.fullmatch(self.id) or self.id == "tasks":
            raise ValueError(f"the experiment id {self.id!r} must be lower-case letters, digits, - and _; not 'tasks'")
        if isinstance(self.kinds, str) or not self.kinds or not all(map(TASK_ID.fullmatch, self.kinds)):
            raise ValueError(f"the kinds of {self.id} must be a list of one or more lower-case words")
        require_types(self)

    @property
    def check(self) -> Check:
        """Return the check of an item, which passes if each of its samples goes the better way."""
        return Check([Evaluator(self.evaluate, self.rates, decides=True)])

    def as_task(self) -> Task:
        """Return what the tasks of all its items have in common, which is all but their scripts."""
        return Task(
            id=self.id,
            summary=self.summary,
            script=_no_script,
            check=self.check,
            solve=self.solve,
            minutes=self.minutes,
            max_steps=self.max_steps,
        )


def _no_script(random: Random) -> Script:
    raise LookupError("only an experiment's items have scripts")
