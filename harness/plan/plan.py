"""Defines `Plan`: all that is decided about a run before anything is built or spent. `kinds.py` makes one."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from harness.analysis.rules import Rules
from harness.contract.outcomes import Outcome
from harness.contract.results import Cell, Run, cell_id
from harness.plan.resolver import ModelResolver, ResolvedModel
from harness.plan.resume import Resumed, ReusedRun
from harness.plan.settings import Settings
from harness.suite.load import Suite
from harness.suite.task import Task


@dataclass(frozen=True)
class PlannedCell:
    model: ResolvedModel
    task: Task
    trial: int
    rerun: bool = False
    values_trial: int | None = None  # the trial whose values it draws, if not its own
    after_miss: bool = False  # `--failed` chose it
    before: bool = False  # it is of the version that `--against` names
    cannot_send: str | None = None  # why its column cannot be sent all of its task
    not_granted: str | None = None  # what it needs that the user has not granted

    @property
    def id(self) -> str:
        variant = self.model.variant
        own = cell_id(self.model.row.name, self.task.id, self.trial, variant.name if variant else None)
        return f"{own}.before" if self.before else own

    @property
    def user(self) -> ResolvedModel | None:
        """Return the model that plays its simulated user, if it has one who is not scripted."""
        return self.model.user if self.task.needs_user(self.model.control) else None

    @property
    def local(self) -> bool:
        return self.model.local or bool(self.user and self.user.local)

    @property
    def unavailable(self) -> Outcome | None:
        if self.task.skip:
            return Outcome("unavailable", self.task.skip)
        if self.model.control == "reference" and not self.task.solve:
            return Outcome("unavailable", "The task has no reference solution.")
        if self.task.conch_only and self.model.row.agent:
            return Outcome("unavailable", "An experiment measures Conch's own prompt, which an agent is not sent.")
        if self.cannot_send:
            return Outcome("unavailable", self.cannot_send)
        if self.model.skipped:
            return Outcome("unavailable", self.model.skipped)
        return Outcome("not-granted", self.not_granted) if self.not_granted else None

    def ended(self, outcome: Outcome) -> Cell:
        """Return the result of this cell if it ends that way without an attempt."""
        return Cell(
            id=self.id,
            model=self.model.name,
            task=self.task.id,
            trial=self.trial,
            rerun=self.rerun or self.before,
            before=self.before,
            values_trial=self.values_trial,
            after_miss=self.after_miss,
            private=self.task.private,
            status=outcome.rule.status,
            cause=outcome.cause,
            reason=outcome.reason,
        )


@dataclass(frozen=True, kw_only=True)
class Plan:
    settings: Settings  # as asked, with what an earlier run supplies for those that were left out
    suite: Suite
    rules: Rules
    local: Path  # the folder of private items and records
    resolver: ModelResolver
    models: Sequence[ResolvedModel]
    judge: ResolvedModel | None
    tasks: Sequence[Task]
    seed: int
    trials: int
    chosen: frozenset[str]  # the ids of the only cells to run, with `--failed`
    cannot_send: Mapping[tuple[str, str], str]  # the reason, by column and task
    not_granted: Mapping[tuple[str, str], str]
    reused: ReusedRun | None
    resumed: Resumed | None
    header: Run  # how it is stored, before it has images or cells
    picked: Sequence[PlannedCell] | None = None  # the first trial of the only cases to run, with `--against`

    def cells(self) -> Iterator[PlannedCell]:
        """Yield the cells trial by trial and task by task, so that a budget which runs out treats the models alike."""
        if self.picked is not None:
            yield from (replace(cell, trial=trial) for trial in range(1, self.trials + 1) for cell in self.picked)
            return
        part, parts = self.settings.shard or (1, 1)
        pairs = []
        for task_number, task in enumerate(self.tasks):
            for model_number, model in enumerate(self.models):
                # Dealt out model by model, so that each shard gets its share of a costly model's tasks.
                if (model_number * len(self.tasks) + task_number) % parts == part - 1:
                    pairs.append((model, task))
        for trial in range(1, self.trials + 1):
            for model, task in pairs:
                unsent = self.cannot_send.get((model.name, task.id))
                refusal = self.not_granted.get((model.name, task.id))
                planned = PlannedCell(
                    model, task, trial, after_miss=bool(self.chosen), cannot_send=unsent, not_granted=refusal
                )
                if not self.chosen or planned.id in self.chosen:
                    yield planned


def new_run_id() -> str:
    """Make an id. Ids sort by time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{secrets.token_hex(2)}"
