"""A task: a script for each trial, a check of the record, and a reference solution."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from harness.contract.record import Record
from harness.contract.results import Score
from harness.contract.spec import Script
from harness.suite.solving import Solve
from harness.suite.validation import Positive, require_types
from harness.text import one_line

TASK_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


class Miss(Exception):
    """Raised by a check: the model missed. Say what was wanted and what was got."""


class PartnerMiss(Exception):
    """Raised by a check: the partner did not do its part, so the tested model was not measured."""


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    summary: str
    script: Callable[[Random], Script]
    check: Callable[[Record], None]
    solve: Solve | None = None
    minutes: Positive = 8
    max_steps: int = 40
    smoke: bool = False
    # Set for an experiment's item.
    score: Callable[[Record], dict[str, Score]] | None = None
    private: bool = False

    def __post_init__(self) -> None:
        require_types(self)
        if not TASK_ID.fullmatch(self.id):
            raise ValueError(f"the task id {self.id!r} must be lower-case letters, digits, - and _")

    def script_for(self, seed: int, trial: int) -> Script:
        if not isinstance(script := self.script(Random(f"{seed}/{self.id}/{trial}")), Script):
            raise TypeError(f"it must return a Script, not {type(script).__name__}")
        return script


def expect_equal(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise Miss(f"Wanted {what} to be {one_line(repr(wanted), 200)}, got {one_line(repr(got), 200)}.")
