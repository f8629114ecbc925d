"""Decides which cells a run has, and finds what is wrong with them before anything is built or spent."""

import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from harness.analysis.formatting import listed, plural
from harness.contract.outcomes import Outcome
from harness.contract.results import Cell, ExperimentInfo, Run, cell_id, has_changed
from harness.errors import NothingToRun, UsageError, unknown
from harness.plan.columns import CONTROLS, cross_with_variants, expand_all, row_for, split_variant
from harness.plan.resolver import ModelResolver, ResolvedModel
from harness.plan.resume import started_otherwise
from harness.plan.settings import DEFAULT_MAX_USD, ExperimentSettings, PlanSettings
from harness.store.misses import Misses
from harness.suite.load import Suite
from harness.suite.task import Task
from harness.suite.variant import BASE

log = logging.getLogger(__name__)

MAX_CELLS = 100_000
NO_MODEL = (
    "No model is available, so only the two controls run. To add a real one, set a key such as "
    "ANTHROPIC_API_KEY (`conch-eval doctor` lists them), or run `make local-model` in a checkout."
)


@dataclass(frozen=True)
class PlannedCell:
    """Names one model, task and trial that is to be run."""

    model: ResolvedModel
    task: Task
    trial: int
    rerun: bool = False
    values_trial: int | None = None  # the trial whose values it draws, if not its own
    after_miss: bool = False  # `--failed` chose it
    needs_conch_tools: bool = False  # its task has an app, a site or an environment
    not_granted: str | None = None  # what it needs that the user has not granted

    @property
    def id(self) -> str:
        """Return the cell's id."""
        variant = self.model.variant
        return cell_id(self.model.row.name, self.task.id, self.trial, variant.name if variant else None)

    @property
    def unavailable(self) -> Outcome | None:
        """Say why the cell cannot be run at all, if so."""
        if self.task.skip:
            return Outcome("unavailable", self.task.skip)
        if self.model.control == "reference" and not self.task.solve:
            return Outcome("unavailable", "The task has no reference solution.")
        if self.task.conch_only and self.model.row.agent:
            return Outcome("unavailable", "An experiment measures Conch's own prompt, which an agent is not sent.")
        if self.needs_conch_tools and self.model.row.agent and not self.model.row.agent.conch_tools:
            reason = "With conch_tools=False, an agent cannot reach a task's apps, site or environment."
            return Outcome("unavailable", reason)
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
            rerun=self.rerun,
            values_trial=self.values_trial,
            after_miss=self.after_miss,
            private=self.task.private,
            status=outcome.rule.status,
            cause=outcome.cause,
            reason=outcome.reason,
        )


@dataclass(frozen=True)
class Plan:
    """Holds a run's columns and tasks."""

    run: Run  # with no cells yet
    models: list[ResolvedModel]
    tasks: list[Task]
    needing_conch_tools: frozenset[str] = frozenset()  # ids of tasks, which the preflight finds
    not_granted: Mapping[tuple[str, str], str] = field(default_factory=dict)  # the reason, by column and task

    def cells(self) -> Iterator[PlannedCell]:
        """Yield the cells trial by trial and task by task, so that a budget which runs out treats the models alike."""
        part, parts = self.run.shard or (1, 1)
        pairs = []
        for task_number, task in enumerate(self.tasks):
            for model_number, model in enumerate(self.models):
                # Dealt out model by model, so that each shard gets its share of a costly model's tasks.
                if (model_number * len(self.tasks) + task_number) % parts == part - 1:
                    pairs.append((model, task))
        chosen = set(self.run.chosen)
        for trial in range(1, self.run.trials + 1):
            for model, task in pairs:
                needs_tools = task.id in self.needing_conch_tools
                refusal = self.not_granted.get((model.name, task.id))
                planned = PlannedCell(
                    model, task, trial, after_miss=bool(chosen), needs_conch_tools=needs_tools, not_granted=refusal
                )
                if not chosen or planned.id in chosen:
                    yield planned


def new_run_id() -> str:
    """Make an id. Ids sort by time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{secrets.token_hex(2)}"


async def new_plan(asked: PlanSettings, suite: Suite, resolver: ModelResolver) -> Plan:
    """Plan a new run."""
    tasks = _chosen_tasks(asked, suite)
    names = _chosen_columns(asked, suite)
    _check_required(asked.require, names)
    if len(names) * len(tasks) * (asked.trials or 1) > MAX_CELLS:
        raise UsageError(f"That is more than {MAX_CELLS:,} cells. Use fewer trials, models or tasks.")
    models = await resolver.resolve(names)
    if not (asked.models or asked.smoke or asked.require) and all(model.skipped for model in models):
        log.info(NO_MODEL)
        models = await resolver.resolve(cross_with_variants(CONTROLS, asked.variants, suite))
    return Plan(_new_run(asked, suite, models, tasks), models, tasks)


async def plan_of_misses(misses: Misses, asked: PlanSettings, suite: Suite, resolver: ModelResolver) -> Plan:
    """Plan a run of the cells that missed, among the models and tasks that were asked for. Raises `NothingToRun`."""
    names = _chosen_columns(asked, suite) if asked.models or asked.smoke else _columns_still_known(misses, asked, suite)
    _check_required(asked.require, names)
    if not (asked.models or asked.variants or asked.tasks or asked.smoke):
        known = _lower_case(names)
        gone = [task for _, task in misses.by_pair if task.lower() not in suite.playable]
        gone += [column for column, _ in misses.by_pair if column not in known]
        if gone:
            log.info(f"No longer in the suite, so not run again: {listed(gone)}.")

    trials = asked.trials or misses.trials
    tasks = _chosen_tasks(asked, suite)
    trials_by_pair = {}
    for name in names:
        for task in tasks:
            if to_run := misses.trials_to_run(name, task.id, trials):
                trials_by_pair[name, task.id] = to_run
    if not trials_by_pair:
        among = " of those that were asked for" if misses.by_pair else ""
        raise NothingToRun(f"No cell{among} missed or erred in run {misses.run.id}, so --failed has nothing to run.")
    if sum(map(len, trials_by_pair.values())) > MAX_CELLS:
        raise UsageError(f"That is more than {MAX_CELLS:,} cells. Use fewer trials, models or tasks.")

    models = await resolver.resolve(list(dict.fromkeys(name for name, _ in trials_by_pair)))
    missed_tasks = {task for _, task in trials_by_pair}
    tasks = [task for task in tasks if task.id in missed_tasks]
    run = _new_run(replace(asked, trials=trials), suite, models, tasks)
    run.failed_in = misses.run.id
    for model in models:
        for task in tasks:
            run.chosen += [
                PlannedCell(model, task, trial).id for trial in trials_by_pair.get((model.name, task.id), [])
            ]
    log.info(f"Running what missed or erred in run {misses.run.id}: {plural(len(run.chosen), 'cell')}.")
    return Plan(run, models, tasks)


def _columns_still_known(misses: Misses, asked: PlanSettings, suite: Suite) -> list[str]:
    """Return the earlier columns that the suite still has, and that are of a variant that was asked for."""
    cross_with_variants([], asked.variants, suite)  # which refuses a misspelt one
    names = []
    for name in misses.columns:
        with suppress(UsageError):
            row, variant = split_variant(name, suite)
            row_for(row, suite)
            if not asked.variants or (variant.name if variant else BASE).lower() in _lower_case(asked.variants):
                names.append(f"{row}+{variant.name}" if variant else row)
    return names


def _new_run(asked: PlanSettings, suite: Suite, models: list[ResolvedModel], tasks: list[Task]) -> Run:
    kind, experiment = suite.run_kind(tasks)
    return Run(
        id=new_run_id(),
        suite=kind,
        suite_name=suite.name,
        own_suite=not suite.is_default,
        experiment=experiment,
        started=datetime.now(UTC),
        seed=asked.seed or 0,
        trials=asked.trials or 1,
        shard=asked.shard,
        max_usd=DEFAULT_MAX_USD if asked.max_usd is None else asked.max_usd,
        inject_key=asked.inject_key,
        allow_hosts=list(asked.allow_hosts),
        runtime=asked.runtime,
        models=[model.info for model in models],
        tasks=[task.info for task in tasks],
    )


async def resumed_plan(stored: Run, asked: PlanSettings, suite: Suite, resolver: ModelResolver) -> Plan:
    """Return a stored run's plan. Only its budget may change."""
    _require_same_flags(stored, asked, suite)
    names = [model.name for model in stored.models]
    _check_required(asked.require, names)
    tasks = [suite.task(before.id) for before in stored.tasks]
    models = await resolver.resolve(names, {model.name: model.model_id for model in stored.models})
    for model, was in zip(models, stored.models, strict=True):
        if has_changed(was.variant_digest, model.info.variant_digest):
            raise changed_since(stored, f"variant of {model.name}")
        if model.skipped and not was.skipped:
            raise UsageError(f"Cannot resume run {stored.id} without {model.name}: {model.skipped}")
    max_usd = stored.max_usd if asked.max_usd is None else asked.max_usd
    granted = {"runtime": asked.runtime, "inject_key": asked.inject_key, "allow_hosts": list(asked.allow_hosts)}
    run = stored.model_copy(update={"max_usd": max_usd, "models": [model.info for model in models], **granted})
    return Plan(run, models, tasks)


def experiment_options(asked: ExperimentSettings, resumed: Run | None = None) -> ExperimentInfo:
    """Return how to run an experiment: as asked, or as the resumed run was started."""
    if resumed is None:
        return ExperimentInfo(mode=asked.mode, synthetic=asked.synthetic, dataset=asked.dataset)
    stored = resumed.experiment or ExperimentInfo()
    if stored.mode and asked.mode not in (None, stored.mode):
        raise started_otherwise(resumed, "--mode")
    if stored.synthetic and not asked.synthetic:
        raise started_otherwise(resumed, "--no-synthetic")
    if asked.dataset not in (None, stored.dataset):
        raise started_otherwise(resumed, "--langfuse-dataset")
    return stored


def _require_same_flags(stored: Run, asked: PlanSettings, suite: Suite) -> None:
    rows = {(model.row or model.name).lower() for model in stored.models}
    variants = {(model.variant or "base").lower() for model in stored.models}
    asked_rows = _lower_case(expand_all(asked.models, suite))
    if asked_rows == _lower_case([model.name for model in stored.models]):
        asked_rows = rows  # each column was named outright
    given_and_stored: dict[str, tuple[object, object]] = {
        "--models": (asked_rows or None, rows),
        "--variants": (_lower_case(asked.variants) or None, variants),
        f"--{suite.noun}s": ({task.id for task in suite.select(asked.tasks)} or None, {t.id for t in stored.tasks}),
        "--failed": (asked.failed or None, stored.failed_in is not None),
        "--trials": (asked.trials, stored.trials),
        "--seed": (asked.seed, stored.seed),
        "--shard": (asked.shard, stored.shard),
    }
    for flag, (given, before) in given_and_stored.items():
        if given is not None and given != before:
            raise started_otherwise(stored, flag)


def changed_since(stored: Run, what: str) -> UsageError:
    """Make the error for an edit that `--resume` cannot carry on from."""
    return UsageError(f"The {what} has changed since run {stored.id}. Undo that, or start a new run.")


def _chosen_tasks(asked: PlanSettings, suite: Suite) -> list[Task]:
    if asked.tasks:
        return suite.select(asked.tasks)
    if not suite.tasks:
        raise UsageError(f"{suite.folder} has no tasks. Add one, or use `conch-eval experiment NAME`.")
    tasks = [task for task in suite.tasks.values() if task.smoke or not asked.smoke]
    if not tasks:
        raise UsageError("No task of this suite has smoke=True. Mark one, or name some with --tasks.")
    return tasks


def _chosen_columns(asked: PlanSettings, suite: Suite) -> list[str]:
    if asked.models:
        names = expand_all(asked.models, suite)
    else:
        names = [row.name for row in suite.matrix if row.smoke or not asked.smoke]
        if asked.smoke and not names:
            raise UsageError("No row of models.py has smoke=True. Mark one, or name some with --models.")
    first_spelling: dict[str, str] = {}
    for name in cross_with_variants(names, asked.variants, suite):
        first_spelling.setdefault(name.lower(), name)
    return list(first_spelling.values())


def _check_required(required: Sequence[str], names: Sequence[str]) -> None:
    for name in required:
        if name.lower() not in _lower_case(names):
            raise UsageError(f"--require names a model that is not in this run. {unknown('model', name, names)}")


def _lower_case(names: Sequence[str]) -> set[str]:
    return {name.lower() for name in names}
