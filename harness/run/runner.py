"""Makes a run from start to end: the plan, the images, the cells, the review and the reports."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from filelock import FileLock

from harness import backends
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.attempt.attempt import RunContext
from harness.attempt.environment.images import EnvironmentImages
from harness.attempt.hosts import hosts_notice
from harness.contract.results import Run
from harness.errors import SetupError, UsageError
from harness.gateway.model.money import Budget
from harness.images.store import DEFAULT_IMAGE, ImageStore
from harness.locks import LOCK
from harness.plan.failed import find_misses
from harness.plan.images import images_for
from harness.plan.leaks import refuse_leaks
from harness.plan.plan import Plan, experiment_options, new_plan, plan_of_misses, resumed_plan
from harness.plan.preflight import preflight
from harness.plan.resolver import ModelResolver
from harness.plan.sandbox import note_sandbox, sandbox_for
from harness.plan.settings import Settings
from harness.report.publish import write_reports
from harness.run.loop import event_loop, interruptible, run_to_the_end
from harness.run.reruns import Rounds
from harness.run.reuse import Recording, find_reused_run
from harness.run.schedule import Progress, Scheduler
from harness.run.suites import whole_suite
from harness.run.tool_names import require_tools, warn_of_unused_descriptions
from harness.sandbox.backend import MEMORY_BYTES, EngineInfo
from harness.sandbox.choice import SandboxChoice
from harness.store.baseline import earlier_runs, find_baseline
from harness.store.journal import Journal, StoredPlan, last_unfinished
from harness.store.layout import Output
from harness.store.private import local_folder, prepare_local_folder
from harness.suite.load import Suite
from harness.suite.loaders.experiments import load_items
from harness.suite.rules import load_rules
from harness.suite.workers import Workers

log = logging.getLogger(__name__)

INTERRUPTED = "It was interrupted. Continue it with --resume."
MAX_DEFAULT_JOBS = 16


@dataclass(frozen=True)
class ReadyRun:
    """Holds all that can be loaded and checked without an engine."""

    loop: asyncio.Runner
    plan: Plan
    suite: Suite
    resolver: ModelResolver
    resumed: StoredPlan | None
    local: Path  # the folder of private items and records
    baseline: Run | None
    rules: Rules
    sandbox: SandboxChoice
    connect: backends.Connect
    recording: Recording | None = None  # with `--reuse`


def run_suite(
    settings: Settings, environment: Mapping[str, str], progress: Progress, connect: backends.Connect | None = None
) -> Run:
    """Make the run and store it, even when it is interrupted."""
    with planning(settings, environment, connect) as ready:
        has_private_tasks = any(task.private for task in ready.plan.tasks)
        if has_private_tasks:
            prepare_local_folder(ready.local, settings.out)

        backend, store = ready.connect(ready.plan.run.runtime)
        backend.remove_abandoned()
        images = _images(ready, store, settings.image)
        plan = _with_image(ready.plan, images, settings.image)
        note_sandbox(plan.run, ready.sandbox, store)

        budget = Budget(plan.run.own_budget)
        context = RunContext(
            backend,
            budget,
            ready.resolver.redactor,
            ready.resolver.apps,
            ready.suite.folder,
            ready.resolver.provider_hosts,
            environment_images=EnvironmentImages(store, ready.suite.folder),
        )
        run_to_the_end(ready.loop, require_tools(plan, context, images, ready.resolver))
        run_to_the_end(ready.loop, warn_of_unused_descriptions(plan, context, images, ready.resolver))

        journal = Journal(Output(settings.out, ready.local), plan.run.id)
        with backend.owning(plan.run.id, journal.folder / LOCK):
            suite_folder = None if ready.suite.is_default else str(ready.suite.folder.resolve())
            local = str(ready.local.resolve()) if has_private_tasks else None
            cells = sum(not planned.unavailable for planned in plan.cells())
            stored = StoredPlan(run=plan.run, images=images, suite=suite_folder, local=local, cells=cells)
            stored.reuse_file = str(ready.recording.file) if ready.recording else None
            journal.save_plan(stored)

            jobs = settings.jobs or default_jobs(backend.info)
            keys = ready.resolver.keys
            scheduler = Scheduler(context, plan.run, images, journal, jobs, progress, ready.recording, keys)
            confirm = settings.confirm and not plan.run.failed_in
            rounds = Rounds(plan, scheduler, context.budget, ready.baseline, confirm)
            # The block is entered once the cells have ended. A second Ctrl-C cannot cut it short.
            with interruptible(ready.loop, rounds.run()) as interrupted:
                run = rounds.run_so_far()
                run.finished = datetime.now(UTC)
                run.partial = INTERRUPTED if interrupted else scheduler.stopped
                note_sandbox(run, ready.sandbox, store)  # an environment's image is pushed when a cell first needs it
                _publish(run, ready, settings)
    return run


@contextmanager
def planning(
    settings: Settings,
    environment: Mapping[str, str],
    connect: backends.Connect | None = None,
) -> Iterator[ReadyRun]:
    """Load the suite and make the plan. Raises `UsageError` for any mistake that can be found without an engine."""
    output, experiment = Output(settings.out), settings.experiment
    resumed = last_unfinished(output, settings.kind) if settings.resume else None
    sandbox = sandbox_for(resumed.run, settings.sandbox, by_default_the_same=True) if resumed else settings.sandbox
    sandbox.refuse_unused_flags()
    pushed = resumed.run.pushed_images if resumed else None
    connect = connect or partial(backends.connect, sandbox=sandbox, pushed=pushed)
    suite = _load(settings, resumed, connect)
    if not (settings.suite or resumed) and _has_a_suite(Path()) and not suite.folder.samefile("."):
        log.info("This is the default suite. For the one in this folder, add: --suite .")
    local = Path(resumed.local) if resumed and resumed.local else local_folder(settings.suite)
    reused = find_reused_run(settings, resumed, suite.name)
    misses = find_misses(settings, suite.name) if settings.failed and not resumed else None
    # A task draws the same values only from the same seed.
    if settings.seed is None and not resumed and (earlier := misses or reused):
        settings = replace(settings, seed=earlier.run.seed)
    if experiment:
        if misses and experiment.mode is None:
            experiment = replace(experiment, mode=misses.run.mode)
        options = experiment_options(experiment, resumed.run if resumed else None)
        suite = load_items(suite, experiment.name, options, local, environment)
    rules = load_rules(suite.folder)

    resolver = ModelResolver(suite, environment, reused.model_ids if reused else ())
    # The workers end first, since the loop waits for the threads that wait for them.
    with event_loop() as loop, closing(Workers(suite.playable.values())) as workers:
        try:
            if resumed:
                plan = loop.run(resumed_plan(resumed.run, settings, suite, resolver))
            elif misses:
                plan = loop.run(plan_of_misses(misses, settings, suite, resolver))
            else:
                plan = loop.run(new_plan(settings, suite, resolver))
            sandbox.refuse_injected_key(plan.run.inject_key)
            plan.run.reuse = reused.run.id if reused else None
            plan = replace(plan, tasks=[workers.guard(task) for task in plan.tasks])
            plan = preflight(plan, suite, resolver.apps, resumed=resumed is not None)
            refuse_leaks(plan, suite, resolver.apps, resolver.keys)
            for line in hosts_notice(plan, resolver.provider_hosts):
                log.info(line)
            recording = Recording(reused, plan, settings.suite) if reused else None
            if recording:
                log.info(recording.notice(plan.cells()))
            baseline = find_baseline(output, settings.baseline, plan.run)
            yield ReadyRun(loop, plan, suite, resolver, resumed, local, baseline, rules, sandbox, connect, recording)
        finally:
            loop.run(resolver.aclose())


def default_jobs(engine: EngineInfo) -> int:
    """Return two cells a core, since a cell mostly waits on its model, as far as the memory allows."""
    return engine.jobs or max(1, min(2 * engine.cpus, engine.memory_bytes // MEMORY_BYTES - 1, MAX_DEFAULT_JOBS))


def _load(settings: Settings, resumed: StoredPlan | None, connect: backends.Connect) -> Suite:
    """Load the suite. One with a listing gets its tasks from the back end and the image that the run will use."""
    if resumed is None:
        return whole_suite(settings.suite, partial(connect, settings.runtime), settings.image)
    image = settings.image or resumed.images.get(DEFAULT_IMAGE)
    return whole_suite(settings.suite or resumed.suite, partial(connect, resumed.run.runtime), image)


def _has_a_suite(folder: Path) -> bool:
    return (folder / "models.py").exists() or any(folder.glob("tasks/*.yaml"))


def _images(ready: ReadyRun, store: ImageStore, named: str | None) -> dict[str, str]:
    """Return the run's images by name: those that it was started on, those that `--image` named, or new ones."""
    images = store.given(named) if named else {}
    if ready.resumed and ready.resumed.images:
        if images and not _is_same_image(store, images[DEFAULT_IMAGE], ready.resumed.run.image):
            raise UsageError(f"Run {ready.plan.run.id} was started on another image. Leave --image out to resume it.")
        images = {name: store.find(image) for name, image in ready.resumed.images.items()}
    rows = {cell.model.name: cell.model.row for cell in ready.plan.cells() if not cell.unavailable}
    return images_for(rows.values(), ready.suite, store, images) if rows else images


def _is_same_image(store: ImageStore, image: str, recorded: str | None) -> bool:
    """Say whether an image is the recorded one, whose id may be that of another kind of image store."""
    return recorded is not None and store.has(recorded) and store.find(recorded) == image


def _with_image(plan: Plan, images: Mapping[str, str], named: str | None) -> Plan:
    pushed = named if named and "@sha256:" in named else plan.run.pushed_image
    return replace(plan, run=plan.run.model_copy(update={"image": images.get(DEFAULT_IMAGE), "pushed_image": pushed}))


def _publish(run: Run, ready: ReadyRun, settings: Settings) -> None:
    """Review the run, store it, and write its reports."""
    output = Output(settings.out)
    required = [model.name for model in run.models if model.name.lower() in map(str.lower, settings.require)]
    # Another run may have ended since this one began, and its history must be handed on too.
    with FileLock(output.root / f".{LOCK}"):
        baseline = ready.baseline if settings.baseline else find_baseline(output, None, run)
        run.review = review(
            run, baseline, ready.rules, require=required, strict=settings.strict, earlier=earlier_runs(output, run)
        )
        try:
            output.save(run)
        except OSError as error:
            raise SetupError(
                f"Cannot write the run file in {output.root}: {error.strerror or error}. "
                "The cells are stored. Once that is mended, finish the run with --resume."
            ) from None
        write_reports(run, output)
