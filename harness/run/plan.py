"""Which cells a run has."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from harness.contract.outcomes import Outcome
from harness.contract.results import Cell, Run, cell_id
from harness.errors import UsageError, unknown
from harness.paths import BUNDLED
from harness.run.names import CONTROLS, expanded
from harness.run.roster import Player, Roster
from harness.run.settings import DEFAULT_MAX_USD, Settings
from harness.suite.apps import Apps
from harness.suite.load import Suite, where_it_broke
from harness.suite.task import Task

MAX_CELLS = 100_000
NO_MODEL = (
    "No model is available, so only the two controls run. To add a real one, set a key such as "
    "ANTHROPIC_API_KEY (`conch-eval doctor` lists them), or run `make local-model` in a checkout."
)


@dataclass(frozen=True)
class Planned:
    player: Player
    task: Task
    trial: int
    rerun: bool = False

    @property
    def id(self) -> str:
        return cell_id(self.player.name, self.task.id, self.trial)

    @property
    def unavailable(self) -> Outcome | None:
        if self.player.control == "reference" and not self.task.solve:
            return Outcome("unavailable", "The task has no reference solution.")
        if self.task.score and self.player.row.agent:
            return Outcome("unavailable", "An experiment measures Conch's own prompt, which an agent is not sent.")
        return Outcome("unavailable", self.player.skipped) if self.player.skipped else None

    def ended(self, outcome: Outcome) -> Cell:
        return Cell(
            id=self.id,
            model=self.player.name,
            task=self.task.id,
            trial=self.trial,
            rerun=self.rerun,
            private=self.task.private,
            status=outcome.rule.status,
            cause=outcome.cause,
            reason=outcome.reason,
        )


@dataclass(frozen=True)
class Plan:
    run: Run  # with no cells yet
    players: list[Player]
    tasks: list[Task]

    def cells(self) -> Iterator[Planned]:
        """Trial by trial and task by task, so that a budget which runs out treats the models alike."""
        part, parts = self.run.shard or (1, 1)
        # Dealt out model by model, so that each shard gets its share of a costly model's tasks.
        pairs = [
            (player, task)
            for column, task in enumerate(self.tasks)
            for row, player in enumerate(self.players)
            if (row * len(self.tasks) + column) % parts == part - 1
        ]
        return (Planned(player, task, trial) for trial in range(1, self.run.trials + 1) for player, task in pairs)

    def rerun(self, model: str, task_id: str, trial: int) -> Planned:
        player = next(player for player in self.players if player.name == model)
        return Planned(player, next(task for task in self.tasks if task.id == task_id), trial, rerun=True)


def new_run_id() -> str:
    """Ids sort by time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{secrets.token_hex(2)}"


async def new_plan(settings: Settings, suite: Suite, roster: Roster, say: Callable[[str], None]) -> Plan:
    tasks = _chosen_tasks(settings, suite)
    names = _chosen_models(settings, suite)
    _check_required(settings.require, names)
    if len(names) * len(tasks) * (settings.trials or 1) > MAX_CELLS:
        raise UsageError(f"That is more than {MAX_CELLS:,} cells. Use fewer trials, models or tasks.")
    players = await roster.players(names)
    if not (settings.models or settings.smoke or settings.require) and all(player.skipped for player in players):
        say(NO_MODEL)
        players = await roster.players(CONTROLS)
    run = Run(
        id=new_run_id(),
        started=datetime.now(UTC),
        seed=settings.seed or 0,
        trials=settings.trials or 1,
        shard=settings.shard,
        max_usd=DEFAULT_MAX_USD if settings.max_usd is None else settings.max_usd,
        inject_key=settings.inject_key,
        runtime=settings.runtime,
        own_suite=suite.folder.resolve() != BUNDLED.resolve(),
        models=[player.info for player in players],
        tasks=[suite.describe(task) for task in tasks],
    )
    return Plan(run, players, tasks)


async def resumed_plan(stored: Run, settings: Settings, suite: Suite, roster: Roster) -> Plan:
    """The stored run's plan. Only the budget may change."""
    names, task_ids = [model.name for model in stored.models], [task.id for task in stored.tasks]
    asked = {
        "--models": (settings.models and _folded(_chosen_models(settings, suite)), _folded(names)),
        "--items" if stored.experiment else "--tasks": (settings.tasks and _folded(settings.tasks), _folded(task_ids)),
        "--trials": (settings.trials, stored.trials),
        "--seed": (settings.seed, stored.seed),
        "--shard": (settings.shard, stored.shard),
        "--runtime": (settings.runtime, stored.runtime),
        "--inject-key": (settings.inject_key or None, stored.inject_key),
    }
    for flag, (given, before) in asked.items():
        if given not in (None, (), before):
            raise started_otherwise(stored, flag)
    _check_required(settings.require, names)
    tasks = [suite.task(task_id) for task_id in task_ids]
    for task, before in zip(tasks, stored.tasks, strict=True):
        if suite.describe(task).digest != before.digest:
            noun = "item" if stored.experiment else "task"
            raise UsageError(f"The {noun} {task.id} has changed since run {stored.id}. Undo that, or start a new run.")
    players = await roster.players(names, {model.name: model.model_id for model in stored.models})
    for player, model in zip(players, stored.models, strict=True):
        if player.skipped and not model.skipped:
            raise UsageError(f"Cannot resume run {stored.id} without {player.name}: {player.skipped}")
    max_usd = stored.max_usd if settings.max_usd is None else settings.max_usd
    return Plan(stored.model_copy(update={"max_usd": max_usd, "models": [one.info for one in players]}), players, tasks)


def started_otherwise(stored: Run, flag: str) -> UsageError:
    return UsageError(f"Run {stored.id} was started with another {flag}. Leave {flag} out to resume it.")


def require_scripts(plan: Plan, apps: Apps) -> None:
    """Raises `UsageError` for a script or a server that no cell could start, before anything is built or spent."""
    for task in plan.tasks:
        try:
            names = task.script_for(plan.run.seed, 1).apps
        except Exception as error:
            raise UsageError(f"The script of {task.id} failed at {where_it_broke(error, task.script)}") from None
        for name in names:
            apps.app(name)


def _chosen_tasks(settings: Settings, suite: Suite) -> list[Task]:
    if settings.tasks:
        return [suite.task(name) for name in _once_each(settings.tasks)]
    if not suite.tasks:
        raise UsageError(f"{suite.folder} has no tasks/*.py. Add one, or use `conch-eval experiment NAME`.")
    if not (tasks := [task for task in suite.tasks.values() if task.smoke or not settings.smoke]):
        raise UsageError("No task of this suite has smoke=True. Mark one, or name some with --tasks.")
    return tasks


def _chosen_models(settings: Settings, suite: Suite) -> list[str]:
    if settings.models:
        return _once_each(expanded(settings.models, suite))
    rows = [row.name for row in suite.models.values() if row.smoke or not settings.smoke]
    if settings.smoke and not rows:
        raise UsageError("No row of models.py has smoke=True. Mark one, or name some with --models.")
    return rows


def _check_required(required: Sequence[str], names: Sequence[str]) -> None:
    for name in required:
        if name.lower() not in _folded(names):
            raise UsageError(f"--require names a model that is not in this run. {unknown('model', name, names)}")


def _once_each(names: Sequence[str]) -> list[str]:
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.lower(), name)
    return list(first.values())


def _folded(names: Sequence[str]) -> set[str]:
    return {name.lower() for name in names}
