"""Makes a run from start to end: the plan, the images, the cells, the review and the reports."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from harness import backends
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.attempt.attempt import RunContext
from harness.attempt.environment.images import EnvironmentImages
from harness.contract.results import Run
from harness.errors import SetupError, UsageError
from harness.gateway.model.money import Budget
from harness.grants.access import Grants
from harness.grants.runs import RunGrants, record_run
from harness.images.store import DEFAULT_IMAGE, ImageStore
from harness.locks import LOCK
from harness.plan.images import images_for
from harness.plan.leaks import refuse_leaks
from harness.plan.plan import Plan, experiment_options, new_plan, plan_of_misses, resumed_plan
from harness.plan.preflight import preflight
from harness.plan.resolver import ModelResolver
from harness.plan.resume import find_resumed
from harness.plan.sandbox import note_sandbox
from harness.plan.settings import Settings
from harness.report.publish import write_reports
from harness.run.loop import event_loop, interruptible, run_to_the_end
from harness.run.prompts import all_sent, require_same_descriptions
from harness.run.reruns import Rounds
from harness.run.reuse import Recording, find_reused_run
from harness.run.schedule import Progress, Scheduler
from harness.run.suites import whole_suite
from harness.run.tool_names import require_tools, warn_of_unused_descriptions
from harness.sandbox.backend import MEMORY_BYTES, EngineInfo
from harness.sandbox.choice import SandboxChoice
from harness.store.baseline import find_baseline, find_misses, locked, store_run
from harness.store.history import SuiteKey
from harness.store.journal import Journal, StoredPlan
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
    settings: Settings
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
        if ready.resumed:
            begun = Output(settings.out, ready.local)
            run_to_the_end(ready.loop, require_same_descriptions(plan, context, images, ready.resolver, begun))
        run_to_the_end(ready.loop, require_tools(plan, context, images, ready.resolver))
        run_to_the_end(ready.loop, warn_of_unused_descriptions(plan, context, images, ready.resolver))

        Output(settings.out).create()
        journal = Journal(Output(settings.out, ready.local), plan.run.id)
        with backend.owning(plan.run.id, journal.folder / LOCK):
            suite_folder = None if ready.suite.is_default else str(ready.suite.folder.resolve())
            local = str(ready.local.resolve()) if has_private_tasks else None
            cells = sum(not planned.unavailable for planned in plan.cells())
            stored = StoredPlan(run=plan.run, images=images, suite=suite_folder, local=local, cells=cells)
            stored.reuse_file = str(ready.recording.file) if ready.recording else None
            journal.save_plan(stored)
            _record(plan.run, stored, ready)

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
                _record(run, stored, ready)
                _publish(run, ready, settings)
    return run


@contextmanager
def planning(
    settings: Settings,
    environment: Mapping[str, str],
    connect: backends.Connect | None = None,
) -> Iterator[ReadyRun]:
    """Load the suite and make the plan. Raises `UsageError` for any mistake that can be found without an engine."""
    found = find_resumed(settings) if settings.resume else None
    settings, resumed = (found.settings, found.stored) if found else (settings, None)
    output, experiment, sandbox = Output(settings.out), settings.experiment, settings.sandbox
    sandbox.refuse_unused_flags()
    pushed = found.pushed_images if found else {}
    connect = connect or partial(backends.connect, sandbox=sandbox, pushed=pushed)
    # A suite with a listing gets its tasks from the back end and the image that the run will use.
    image = settings.image or (resumed.images.get(DEFAULT_IMAGE) if resumed else None)
    suite = whole_suite(settings.suite, partial(connect, settings.runtime), image, settings.models_file)
    if not (settings.suite or resumed) and _has_a_suite(Path()) and not suite.folder.samefile("."):
        log.info("This is the default suite. For the one in this folder, add: --suite .")
    local = (found and found.granted.local) or local_folder(settings.suite)
    key = SuiteKey(settings.kind, suite.name, not suite.is_default, suite.folder)
    reused = find_reused_run(settings, found, key)
    misses = find_misses(output, key, for_shard=bool(settings.shard)) if settings.failed and not resumed else None
    # A task draws the same values only from the same seed.
    if settings.seed is None and not resumed and (earlier := misses or reused):
        settings = replace(settings, seed=earlier.run.seed)
    if experiment:
        if misses and experiment.mode is None:
            experiment = replace(experiment, mode=misses.run.mode)
        options = experiment_options(experiment, resumed.run if resumed else None)
        suite = load_items(suite, experiment.name, options, local, environment)
    rules = load_rules(suite.folder)

    grants = Grants(settings.allow_env, settings.allow_hosts, trusted=not suite.is_data)
    resolver = ModelResolver(suite, environment, reused.model_ids if reused else (), grants)
    # The workers end first, since the loop waits for the threads that wait for them.
    with event_loop() as loop, closing(Workers(suite.playable.values())) as workers:
        try:
            if resumed:
                plan = loop.run(resumed_plan(resumed.run, settings, suite, resolver))
                plan.run.pushed_images, plan.run.pushed_image = pushed, pushed.get(plan.run.image or "")
            elif misses:
                plan = loop.run(plan_of_misses(misses, settings, suite, resolver))
            else:
                plan = loop.run(new_plan(settings, suite, resolver))
            plan.run.reuse = reused.run.id if reused else None
            plan = replace(plan, tasks=[workers.guard(task) for task in plan.tasks])
            plan = preflight(plan, suite, resolver, resumed=resumed is not None)
            refuse_leaks(plan, suite, resolver.apps, resolver.keys)
            recording = Recording(reused, plan, settings.suite) if reused else None
            if recording:
                log.info(recording.notice(plan.cells()))
            baseline = find_baseline(output, settings.baseline, plan.run, suite.folder)
            yield ReadyRun(
                loop, settings, plan, suite, resolver, resumed, local, baseline, rules, sandbox, connect, recording
            )
        finally:
            loop.run(resolver.aclose())


def default_jobs(engine: EngineInfo) -> int:
    """Return two cells a core, since a cell mostly waits on its model, as far as the memory allows."""
    return engine.jobs or max(1, min(2 * engine.cpus, engine.memory_bytes // MEMORY_BYTES - 1, MAX_DEFAULT_JOBS))


def _record(run: Run, stored: StoredPlan, ready: ReadyRun) -> None:
    settings = ready.settings
    grants = RunGrants(
        suite=ready.suite.folder.resolve(),
        suite_had_python=not ready.suite.is_data,
        models_file=settings.models_file and settings.models_file.resolve(),
        local=Path(stored.local) if stored.local else None,
        reuse_file=ready.recording.file if ready.recording else None,
        allow_env=settings.allow_env,
        allow_hosts=settings.allow_hosts,
        inject_key=settings.inject_key,
        runtime=settings.runtime,
        cluster=run.cluster,
        pushed_images=run.pushed_images | ({run.image: run.pushed_image} if run.image and run.pushed_image else {}),
    )
    record_run(Output(settings.out), run.id, grants)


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
    run.sent = all_sent(run, output)
    required = [model.name for model in run.models if model.name.lower() in map(str.lower, settings.require)]
    reviewer = partial(review, rules=ready.rules, require=required, strict=settings.strict)
    try:
        store_run(output, run, ready.suite.folder, reviewer, named=ready.baseline if settings.baseline else None)
    except OSError as error:
        raise SetupError(
            f"Cannot write the run file in {output.root}: {error.strerror or error}. "
            "The cells are stored. Once that is mended, finish the run with --resume."
        ) from None
    with locked(output):  # so that the two reports are of one run
        write_reports(run, output)
