"""Defines `Task`: a script for each trial, a check of the record, and optionally rates and a reference solution."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Literal

from harness.checks.check import PartnerMiss as PartnerMiss  # copies of the task `switch` import it from here
from harness.contract.environment import Environment
from harness.contract.hosts import named_hosts
from harness.contract.record import Record
from harness.contract.results import COMPLETION, Score, Source, TaskInfo
from harness.contract.spec import Script
from harness.suite.solving import Solve
from harness.suite.validation import Positive, require_types

TASK_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")

Check = Callable[[Record], None]
# By rate: whether the thing happened, or a list with one verdict for each of several samples, such as cards.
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


@dataclass(frozen=True)
class WrongPath:
    """Describes a tempting mistake. `verify` plays it, and needs the task to fail for this reason."""

    name: str
    solve: Solve
    reason: str  # some words of the miss, in any letter case

    def __post_init__(self) -> None:
        require_types(self)
        if not TASK_ID.fullmatch(self.name):
            raise ValueError(f"the wrong path's name {self.name!r} must be lower-case letters, digits, - and _")
        if not self.reason.strip():
            raise ValueError(f"the wrong path {self.name} needs a reason: some words of the miss that it must cause")


@dataclass(frozen=True, kw_only=True)
class Task:
    """Describes one job for a model. Every kind of file in a suite is loaded into this."""

    id: str
    summary: str
    script: Callable[[Random], Script]
    check: Check
    solve: Solve | None = None
    wrong_paths: Sequence[WrongPath] = ()
    minutes: Positive = 8
    max_steps: int = 40
    smoke: bool = False
    tags: Sequence[str] = ()
    hosts: Sequence[str] = ()  # what its apps and site may reach, as `name` or `name:port`
    environment: Environment | None = None  # a container of its own, where `shell` runs
    skip: str = ""  # why it cannot be run, which each of its cells then says
    reward: Callable[[Record], float] | None = None  # a score beside the verdict, for a record that the check judged
    rates: Sequence[Rate] = ()
    evaluate: Evaluate | None = None  # gives a record's verdict for each of `rates`

    # A loader sets the rest.
    score: Callable[[Record], dict[str, Score]] | None = None  # `evaluate`, with its verdicts counted
    check_tools: Check | None = None  # raises `UnknownToolError` if a record lacks a tool that the task names
    digest: str = ""  # changes when the task does
    earlier_digests: Sequence[str] = ()  # under which it meant the same
    source: Source | None = None
    private: bool = False  # its text stays out of the output folder
    idle_passes: bool = False  # it only forbids or needs no action, so doing nothing meets it
    conch_only: bool = False  # it measures Conch's own prompt, which an agent is not sent
    folder_named: bool = False  # its id is a folder's name, which may have any characters

    def __post_init__(self) -> None:
        if isinstance(self.tags, str):
            raise ValueError(f'the tags of {self.id} must be a list, such as ["{self.tags}"]')
        if isinstance(self.hosts, str):
            raise ValueError(f'the hosts of {self.id} must be a list, such as ["{self.hosts}"]')
        require_types(self)
        if not (self.folder_named or TASK_ID.fullmatch(self.id)):
            raise ValueError(f"the task id {self.id!r} must be lower-case letters, digits, - and _")
        tags = tuple(dict.fromkeys(tag.strip().lower() for tag in self.tags))
        for tag in tags:
            if not TASK_ID.fullmatch(tag):
                raise ValueError(f"the tag {tag!r} of {self.id} must be letters, digits, - and _")
        if bool(self.rates) != bool(self.evaluate):
            raise ValueError(f"{self.id} must have both `rates` and `evaluate`, or neither")
        if len({path.name for path in self.wrong_paths}) < len(self.wrong_paths):
            raise ValueError(f"{self.id} has two wrong paths with one name; rename one")
        # The class is frozen.
        object.__setattr__(self, "tags", tags)
        object.__setattr__(self, "hosts", named_hosts(self.hosts))
        if self.evaluate:
            object.__setattr__(self, "score", partial(count_verdicts, self.evaluate, self.rates))

    def script_for(self, seed: int, trial: int) -> Script:
        """Draw the script of one trial. The same seed and trial always give the same values."""
        script = self.script(Random(f"{seed}/{self.id}/{trial}"))
        if not isinstance(script, Script):
            raise TypeError(f"it must return a Script, not {type(script).__name__}")
        return script

    def along(self, path: WrongPath) -> "Task":
        """Return this task with a wrong path as its solution. No id of a file's task has a dot, so none can clash."""
        return replace(self, id=f"{self.id}.{path.name}", solve=path.solve, wrong_paths=(), folder_named=True)

    @property
    def info(self) -> TaskInfo:
        """Describe the task for a run file."""
        return TaskInfo(
            id=self.id,
            summary=self.summary,
            digest=self.digest,
            earlier_digests=list(self.earlier_digests),
            source=self.source,
            tags=list(self.tags),
            idle_passes=self.idle_passes,
            rates={rate.name: rate.better for rate in self.rates},
        )


def count_verdicts(evaluate: Evaluate, rates: Sequence[Rate], record: Record) -> dict[str, Score]:
    """Evaluate a record, and count the hits and samples of each rate that it is a sample of."""
    known = [rate.name for rate in rates]
    scores = {}
    for name, verdict in evaluate(record).items():
        samples = verdict if isinstance(verdict, list | tuple) else [verdict]
        if name not in known:
            raise ValueError(f"evaluate gave {name!r}, which is not among the rates {', '.join(known)}")
        if not all(isinstance(sample, bool) for sample in samples):
            raise TypeError(f"evaluate must give {name} as True, False or a list of them")
        if samples:
            scores[name] = Score(hits=samples.count(True), samples=len(samples))
    return scores
