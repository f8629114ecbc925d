"""A run from start to end: plan, image, cells, reruns, review, reports."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.results import Run
from harness.errors import UsageError
from harness.gateway.money import Budget
from harness.images.stored import find_any_image, given_images
from harness.report.publish import write_reports
from harness.run.attempt import Host
from harness.run.execution import Execution
from harness.run.images import images_for
from harness.run.items import ItemSuite, as_resumed, item_suite
from harness.run.journal import LOCK, Journal, last_unfinished
from harness.run.loop import event_loop, interruptible
from harness.run.plan import Plan, new_plan, require_scripts, resumed_plan
from harness.run.private import local_folder, prepare
from harness.run.roster import Roster
from harness.run.schedule import Progress, Scheduler
from harness.run.settings import Settings
from harness.run.start import Start
from harness.sandbox.docker.config import MEMORY_BYTES, Seal
from harness.sandbox.docker.engine import DockerEngine
from harness.sandbox.docker.leftovers import owning, remove_abandoned
from harness.store.baseline import earlier_runs, find_baseline
from harness.store.layout import Output
from harness.suite.load import Suite, load_suite
from harness.suite.rules import load_rules

INTERRUPTED = "It was interrupted. Continue it with --resume."
MAX_DEFAULT_JOBS = 16


@dataclass(frozen=True)
class Prepared:
    """All that can be checked without an engine."""

    loop: asyncio.Runner
    plan: Plan
    suite: Suite
    roster: Roster
    resumed: Start | None
    baseline: Run | None
    rules: Rules


def run_suite(settings: Settings, environment: Mapping[str, str], progress: Progress) -> Run:
    """Makes the run and stores it, even when it is interrupted."""
    with planning(settings, environment, progress) as ready:
        plan = ready.plan
        local = _local(settings, ready.resumed) if any(task.private for task in plan.tasks) else None
        if local:
            prepare(local, settings.out)
        engine = DockerEngine()
        engine.require_runtime(plan.run.runtime)
        remove_abandoned(engine)
        start = _start(ready, engine, settings, progress)
        start.local = str(local.resolve()) if local else None
        journal = Journal(Output(settings.out), plan.run.id, local)
        with owning(engine, plan.run.id, journal.folder / LOCK) as labels:
            seal = Seal(labels, engine.info["NCPU"], plan.run.runtime)
            host = Host(engine, seal, Budget(start.run.own_budget), ready.roster.redactor, ready.roster.apps)
            scheduler = Scheduler(host, start, journal, settings.jobs or default_jobs(engine), progress)
            execution = Execution(plan, start.run, scheduler, host.budget, ready.baseline, settings.confirm)
            with interruptible(ready.loop, execution.run()) as interrupted:
                run = execution.so_far()
                run.finished, run.partial = datetime.now(UTC), INTERRUPTED if interrupted else scheduler.stopped
                _publish(run, ready, settings)
    return run


@contextmanager
def planning(settings: Settings, environment: Mapping[str, str], progress: Progress) -> Iterator[Prepared]:
    asked, output = settings.experiment, Output(settings.out)
    resumed = last_unfinished(output, asked.name if asked else "tasks") if settings.resume else None
    suite = load_suite(settings.suite or (Path(resumed.suite) if resumed and resumed.suite else None))
    if not (settings.suite or resumed) and Path("models.py").exists() and not suite.folder.samefile("."):
        progress.say("This is the default suite. For the one in this folder, add: --suite .")
    if asked:
        asked = as_resumed(asked, resumed.run) if resumed else asked
        suite = item_suite(suite, asked, _local(settings, resumed), environment, progress.say)
    roster = Roster(suite, environment, progress.say)
    with event_loop() as loop:
        try:
            if resumed:
                plan = loop.run(resumed_plan(resumed.run, settings, suite, roster))
            else:
                plan = loop.run(new_plan(settings, suite, roster, progress.say))
            if isinstance(suite, ItemSuite):
                plan = replace(plan, run=suite.stamped(plan.run))
            require_scripts(plan, roster.apps)
            baseline = find_baseline(output, settings.baseline, plan.run.suite)
            yield Prepared(loop, plan, suite, roster, resumed, baseline, load_rules(suite.folder))
        finally:
            loop.run(roster.aclose())


def _publish(run: Run, ready: Prepared, settings: Settings) -> None:
    output = Output(settings.out)
    required = [model.name for model in run.models if model.name.lower() in map(str.lower, settings.require)]
    # Another run may have ended since this one began, and its history must be handed on too.
    with FileLock(output.root / f".{LOCK}"):
        baseline = ready.baseline if settings.baseline else find_baseline(output, None, run.suite)
        run.review = review(
            run, baseline, ready.rules, require=required, strict=settings.strict, earlier=earlier_runs(output, run)
        )
        output.save(run)
        write_reports(run, output)


def _local(settings: Settings, resumed: Start | None) -> Path:
    return Path(resumed.local) if resumed and resumed.local else local_folder(settings.suite)


def default_jobs(engine: DockerEngine) -> int:
    """Two cells a core, since a cell mostly waits on its model, as far as the memory allows."""
    return max(1, min(2 * int(engine.info["NCPU"]), int(engine.info["MemTotal"]) // MEMORY_BYTES - 1, MAX_DEFAULT_JOBS))


def _start(ready: Prepared, engine: DockerEngine, settings: Settings, progress: Progress) -> Start:
    plan, resumed = ready.plan, ready.resumed
    rows = {one.player.name: one.player.row for one in plan.cells() if not one.unavailable}
    images = given_images(engine, settings.image) if settings.image else {}
    if resumed and resumed.images:
        if images and images[""] != resumed.run.image:
            raise UsageError(f"Run {plan.run.id} was started on another image. Leave --image out to resume it.")
        images = {name: find_any_image(engine, image) for name, image in resumed.images.items()}
    if rows:
        images = images_for(rows.values(), ready.suite, engine, progress.say, images)
    pushed = settings.image if settings.image and "@sha256:" in settings.image else plan.run.pushed_image
    run = plan.run.model_copy(update={"image": images.get(""), "pushed_image": pushed})
    folder = str(settings.suite.resolve()) if settings.suite else resumed and resumed.suite
    return Start(run=run, images=images, suite=folder or None)
