"""Defines `Task`: a script for each trial, a check of the record, and optionally rates and a reference solution."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any

from harness.checks.check import Check, CheckFunction, Evaluate, Evaluator, Findings, Rate, RewardFunction
from harness.checks.check import PartnerMiss as PartnerMiss  # copies of the task `switch` import it from here
from harness.contract.environment import Environment, Service, named_services
from harness.contract.hosts import named_hosts
from harness.contract.record import Record
from harness.contract.results import Source, TaskInfo
from harness.contract.spec import Script
from harness.suite.rubrics import EMPTY_ANSWERS, Rubrics, answering
from harness.suite.scripted_user import UserSays
from harness.suite.solving import Solve
from harness.suite.validation import Positive, require_types

TASK_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
ANY_REASON = "*"  # of a wrong path that only has to fail


@dataclass(frozen=True)
class Origin:
    """Holds what a loader knows of a task, and its author does not write."""

    digest: str = ""  # changes when the task does
    source: Source | None = None  # of an experiment's item
    file: str = ""  # the name of its task file, if it is a case of one
    is_wrong_path: bool = False  # so its `solve` is no solution
    free_id: bool = False  # its id is a folder's name or a wrong path's, which may have any characters
    numbered: bool = False  # its id is only its row's place in a table
    fixed_script: bool = False  # it is data, the same in every trial, which `digest` already covers
    has_user: bool = False  # its script has a simulated user, as the plan has found
    check_tools: Callable[[Record], None] | None = None  # raises `UnknownToolError` if a tool that it names is missing
    unknown_tool: str | None = None  # the error for a tool that it names and only an agent could bring


@dataclass(frozen=True)
class WrongPath:
    """Describes a tempting mistake. `verify` plays it, and needs the task to fail for this reason."""

    name: str
    solve: Solve
    reason: str  # some words of the miss, in any letter case
    user_says: UserSays = ()  # in place of the task's

    def __post_init__(self) -> None:
        require_types(self)
        if not TASK_ID.fullmatch(self.name):
            raise ValueError(f"the wrong path's name {self.name!r} must be lower-case letters, digits, - and _")
        if isinstance(self.user_says, str):
            raise ValueError(f'the user_says of {self.name} must be a list of messages, such as ["Yes, please."]')
        if not self.reason.strip():
            raise ValueError(f"the wrong path {self.name} needs a reason: some words of the miss that it must cause")


@dataclass(frozen=True, kw_only=True)
class Task:
    """Describes one job for a model. Every kind of file in a suite is loaded into this."""

    id: str
    summary: str
    script: Callable[[Random], Script]
    check: Callable[[Record], None]  # raises `Miss`; a loader gives a whole `Check`
    solve: Solve | None = None
    user_says: UserSays = ()  # the simulated user's part, when a control plays the task
    wrong_paths: Sequence[WrongPath] = ()
    rubrics: Sequence[str] = ()  # for the judge, once `check` has passed; `{{ name }}` is filled from `expected`
    minutes: Positive = 8
    max_steps: int = 40
    smoke: bool = False
    tags: Sequence[str] = ()
    hosts: Sequence[str] = ()  # what its apps and site may reach, as `name` or `name:port`
    environment: Environment | None = None  # a container of its own, where `shell` runs
    services: Mapping[str, Service] = field(default_factory=dict)  # containers beside the cell, by their host names
    skip: str = ""  # why it cannot be run, which each of its cells then says
    reward: Callable[[Record], float] | None = None  # a score beside the verdict, for a record that was checked
    rates: Sequence[Rate] = ()
    evaluate: Evaluate | None = None  # gives a record's samples of each of `rates`
    idle_passes: bool = False  # it only forbids or needs no action, so doing nothing meets it
    origin: Origin = Origin()

    def __post_init__(self) -> None:
        if isinstance(self.tags, str):
            raise ValueError(f'the tags of {self.id} must be a list, such as ["{self.tags}"]')
        if isinstance(self.hosts, str):
            raise ValueError(f'the hosts of {self.id} must be a list, such as ["{self.hosts}"]')
        if isinstance(self.user_says, str):
            raise ValueError(f'the user_says of {self.id} must be a list of messages, such as ["Yes, please."]')
        if isinstance(self.rubrics, str) or not all(str(rubric).strip() for rubric in self.rubrics):
            raise ValueError(f'the rubrics of {self.id} must be a list of statements, such as ["It is polite."]')
        require_types(self)
        named_services(self.services)
        if not (self.origin.free_id or TASK_ID.fullmatch(self.id)):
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

    @property
    def digest(self) -> str:
        return self.origin.digest

    @property
    def private(self) -> bool:
        """Say whether its text stays out of the output folder."""
        return self.origin.source not in (None, "synthetic")

    @property
    def conch_only(self) -> bool:
        """Say whether it is an experiment's item, which measures Conch's own prompt. An agent is not sent that."""
        return self.origin.source is not None

    @property
    def whole_check(self) -> Check:
        check = self.check if isinstance(self.check, Check) else Check([CheckFunction(self.check)])
        parts = list(check.parts)
        if self.evaluate:
            parts.append(Evaluator(self.evaluate, self.rates))
        if self.reward:
            parts.append(RewardFunction(self.reward))
        if self.rubrics:
            parts.append(Rubrics(self.rubrics))
        has_reward = check.has_reward or bool(self.reward)
        return replace(check, parts=parts, has_reward=has_reward, needs_judge=self.needs_judge)

    @property
    def needs_judge(self) -> bool:
        return bool(self.rubrics) or (isinstance(self.check, Check) and self.check.needs_judge)

    def needs_user(self, control: str | None) -> bool:
        """Say whether a model plays its user. With a control as the tested model, `user_says` does."""
        return self.origin.has_user and not (control and self.user_says)

    @property
    def paths_past_the_judge(self) -> list[WrongPath]:
        """Return wrong paths that make the solution's calls, and then give an answer with nothing in it."""
        answers = EMPTY_ANSWERS if self.needs_judge and not self.origin.is_wrong_path else {}
        return [WrongPath(name, partial(answering, text, self.solve), ANY_REASON) for name, text in answers.items()]

    def findings(self, record: Record, *, decide: bool = True) -> Findings:
        return self.whole_check.run(record, decide=decide)

    def with_origin(self, **fields: Any) -> "Task":
        return replace(self, origin=replace(self.origin, **fields))

    def script_for(self, seed: int, trial: int) -> Script:
        """Draw the script of one trial. The same seed and trial always give the same values."""
        script = self.script(Random(f"{seed}/{self.id}/{trial}"))
        if not isinstance(script, Script):
            raise TypeError(f"it must return a Script, not {type(script).__name__}")
        return script

    def along(self, path: WrongPath) -> "Task":
        """Return this task with a wrong path as its solution. No id of a file's task has a dot, so none can clash."""
        return replace(
            self.with_origin(free_id=True, is_wrong_path=True),
            id=f"{self.id}.{path.name}",
            solve=path.solve,
            user_says=path.user_says or self.user_says,
            wrong_paths=(),
        )

    @property
    def info(self) -> TaskInfo:
        return TaskInfo(
            id=self.id,
            summary=self.summary,
            digest=self.digest,
            source=self.origin.source,
            tags=list(self.tags),
            file=self.origin.file,
            idle_passes=self.idle_passes,
            judged=self.needs_judge,
            rates={rate.name: rate.better for rate in self.rates},
        )
