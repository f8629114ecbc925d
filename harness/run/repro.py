"""Runs a stored cell again from its image and spec, on its recorded replies or on the live model."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from harness import backends
from harness.attempt.attempt import RunContext, run_cell
from harness.attempt.setup import CellSetup, live_setup
from harness.contract.environment import Environment
from harness.contract.events import ending
from harness.contract.hosts import Connection
from harness.contract.outcomes import Fault
from harness.contract.results import Cell, Run
from harness.contract.spec import Role, Spec
from harness.errors import SetupError, UsageError, unknown
from harness.gateway.model.money import Budget
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.model.replay import Replay
from harness.images.store import DEFAULT_IMAGE, ImageStore
from harness.locks import LOCK
from harness.plan.columns import row_for, split_variant
from harness.plan.images import agent_image_name, images_for
from harness.plan.leaks import refuse_leaks_of_environment
from harness.plan.plan import new_run_id
from harness.plan.resolver import ModelResolver, ResolvedModel
from harness.plan.sandbox import sandbox_for
from harness.plan.settings import DEFAULT_MAX_USD
from harness.run.loop import event_loop, run_to_the_end
from harness.run.recheck import todays_script
from harness.run.replay_diff import ReplayDifference, first_difference
from harness.sandbox.backend import Backend
from harness.sandbox.choice import NOT_CHOSEN, SandboxChoice
from harness.store.evidence import read_connections, read_events, read_exchanges, read_remote_messages
from harness.store.layout import Output, load_spec
from harness.suite.apps.apps import Apps
from harness.suite.keys import refuse_keys
from harness.suite.load import Suite
from harness.suite.loaders.experiments import stored_tasks
from harness.suite.workers import Workers
from harness.text import one_line

log = logging.getLogger(__name__)

CURRENT = "current"  # as `--image`, today's build


@dataclass(frozen=True)
class ReproRequest:
    """Names a stored cell, and says how to run it again."""

    output: Output
    run: Run
    cell: Cell
    suite: Suite
    live: bool = False
    image: str | None = None  # in place of the recorded one
    load: Path | None = None  # an archive of images to load first
    sandbox: SandboxChoice = NOT_CHOSEN
    runtime: str | None = None  # in place of the recorded one


@dataclass(frozen=True)
class ReproResult:
    """Holds the new verdict, where it first differed from the record, and where its files are."""

    cell: Cell
    difference: ReplayDifference | None
    folder: Path
    recorded_images: frozenset[str] = frozenset()  # this engine's ids for those of the record, if it has them


def reproduce(asked: ReproRequest, environment: Mapping[str, str]) -> ReproResult:
    """Run the cell again. The stored run is left as it is."""
    source = asked.output.require_cell_folder(asked.run.id, asked.cell)
    spec, recorded = load_spec(source), read_events(source)
    end = ending(recorded)
    timed_out = end is not None and end.name == "time-limit"
    tasks = stored_tasks(asked.suite, asked.run)
    if asked.cell.task not in tasks:
        raise unknown("task", asked.cell.task, tasks)
    if spec.proxy:
        log.info(_hosts_notice(spec.proxy.hosts, read_connections(source)))
    run_id = new_run_id()
    root = asked.output.local if asked.cell.private and asked.output.local else asked.output.root
    folder = root / "repro" / run_id / "1"
    resolver = ModelResolver(asked.suite, environment)
    keys, owner = resolver.keys, f"The cell {asked.cell.id}"
    refuse_keys(keys, owner, [spec, {name: resolver.apps.env(name) for name in spec.apps}])
    refuse_leaks_of_environment(keys, owner, spec.environment, asked.suite.folder)
    if spec.environment:
        try:
            resolver.apps.require_variables(spec.environment)
        except Fault as fault:
            raise UsageError(f"{asked.cell.id} cannot run again, since a variable is never stored. {fault}") from None
    for name in (name for name, app in spec.apps.items() if app.remote):
        log.info(_remote_notice(name, resolver.apps, live=asked.live))

    with event_loop() as loop, closing(Workers([tasks[asked.cell.task]])) as workers:
        task = workers.guard(tasks[asked.cell.task])
        backend, store = _connect(asked)
        image = _cell_image(asked, store, PROVIDERS[spec.models["tested"].provider].program)
        if spec.agent:
            spec.agent.image = _agent_image(asked, store, spec.agent.image, image)
        context = RunContext(
            backend,
            Budget(DEFAULT_MAX_USD),
            resolver.redactor,
            resolver.apps,
            asked.suite.folder,
            resolver.provider_hosts,
        )

        async def run_again() -> Cell:
            try:
                if spec.environment:
                    spec.environment = await _environment(asked, store, spec.environment, task.environment)
                if asked.live:
                    models = await _recorded_models(spec, resolver)
                    setup = live_setup(spec, image, models, task.solve, inject_key=asked.run.inject_key)
                else:
                    exchanges = read_exchanges(source)
                    replays = {role: Replay(exchanges, role, timed_out=timed_out) for role in spec.models}
                    setup = CellSetup(spec, image, replays, remote_record=read_remote_messages(source))
                script = todays_script(task, asked.run, asked.cell)
                return await run_cell(context, setup, task, asked.cell, folder, script=script)
            finally:
                await resolver.aclose()

        with backend.owning(run_id, folder.parent / LOCK):
            cell = run_to_the_end(loop, run_again())
        at_hand = [store.find(one) for one in (asked.cell.image, asked.cell.agent_image) if one and store.has(one)]
    difference = first_difference(recorded, read_events(folder), timed_out=timed_out)
    return ReproResult(cell, difference, folder, frozenset(at_hand if asked.image else [*at_hand, image]))


def _connect(asked: ReproRequest) -> tuple[Backend, ImageStore]:
    """Connect to the back end that was asked for, which is Docker even for a cell that ran on a cluster."""
    sandbox = sandbox_for(asked.run, asked.sandbox, by_default_the_same=False)
    sandbox.refuse_injected_key(asked.live and asked.run.inject_key)
    # A RuntimeClass means nothing to Docker, nor Docker's runtime to a cluster.
    recorded_runtime = asked.run.runtime if sandbox.is_kubernetes == bool(asked.run.cluster) else None
    return backends.connect(asked.runtime or recorded_runtime, sandbox, asked.run.pushed_images)


def _hosts_notice(allowed: Sequence[str], recorded: Sequence[Connection]) -> str:
    reached = dict.fromkeys(one.host for one in recorded if one.outcome == "connected")
    may_reach = f"It may reach these hosts: {', '.join(allowed) or 'none'}."
    if not reached:
        return one_line(f"The recorded cell reached no host. {may_reach}", 2000)
    return one_line(
        f"The recorded cell depended on {', '.join(reached)}. What a host sends is not recorded, so it is asked again "
        f"and may answer differently. {may_reach}",
        2000,
    )


def _remote_notice(name: str, apps: Apps, *, live: bool) -> str:
    """Say what answers for a remote server. Raises `UsageError` if it is to be asked again, and cannot be."""
    if not live:
        return one_line(f"The remote server {name} is replayed from the record.")
    apps.app(name)
    server = apps.remote(name)
    if server is None:
        raise UsageError(f"The server {name!r} was remote, and now has no url. Leave out --live to replay the record.")
    return f"The remote server {name} is asked again, at {server.origin}."


def _cell_image(asked: ReproRequest, store: ImageStore, program: str | None) -> str:
    if asked.load:
        log.info(f"Loading {asked.load}")
        store.load(asked.load)
    if asked.image and asked.image.lower() == CURRENT:
        return store.build(asked.suite, program)
    if asked.image:
        images = store.given(asked.image)
        return images.get(program or DEFAULT_IMAGE, images[DEFAULT_IMAGE])
    wanted = asked.cell.image or ""
    pushed = asked.run.pushed_image
    if not pushed or wanted != asked.run.image or store.has(wanted):
        return store.find_cell_image(wanted)
    pulled = store.find_cell_image(pushed)
    # The containerd image store's id is the pushed digest, and so differs from the classic store's for one image.
    if pulled != wanted and pushed.partition("@")[2] not in (pulled, wanted):
        raise SetupError(f"{pushed} is the image {pulled}, not the recorded {wanted}. Load that one with --load FILE.")
    return pulled


def _agent_image(asked: ReproRequest, store: ImageStore, recorded: str, cell_image: str) -> str:
    if (asked.image or "").lower() != CURRENT:
        return store.find(recorded)
    name, _ = split_variant(asked.cell.model, asked.suite)
    row = row_for(name, asked.suite)
    return images_for([row], asked.suite, store, {DEFAULT_IMAGE: cell_image}).get(agent_image_name(row), recorded)


async def _environment(
    asked: ReproRequest, store: ImageStore, recorded: Environment, todays: Environment | None
) -> Environment:
    """Return the recorded environment, whose images must be at hand, or with `--image current` today's images."""
    separate = recorded.after.environment
    if separate:
        separate = await _environment(asked, store, separate, todays.after.environment if todays else None)
    if todays and (asked.image or "").lower() == CURRENT:
        source = asked.suite.folder / todays.image if isinstance(todays.image, Path) else todays.image
        image = store.environment_image(source, plain=todays.plain_build)
    else:
        image = store.find(str(recorded.image))
    return replace(recorded, image=image, after=replace(recorded.after, environment=separate))


async def _recorded_models(spec: Spec, resolver: ModelResolver) -> dict[Role, ResolvedModel]:
    """Find the very models of the record, not whichever their rows would choose today."""
    names = {role: model.row or model.name for role, model in spec.models.items()}
    ids = {names[role]: model.model for role, model in spec.models.items()}
    models = await resolver.resolve(list(names.values()), ids)
    for model in models:
        if model.skipped:
            raise UsageError(f"--live needs {model.name}: {model.skipped} Leave out --live to replay the record.")
    return dict(zip(names, models, strict=True))
