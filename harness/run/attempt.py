"""One container, from its spec to the files that it leaves."""

import asyncio
import contextlib
import errno
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness.contract.events import EVENTS
from harness.contract.exchange import EXCHANGES
from harness.contract.outcomes import Fault, Outcome
from harness.contract.spec import Role, Spec
from harness.gateway.clock import Clock
from harness.gateway.gateway import Gateway
from harness.gateway.grants import Grant, Upstream
from harness.gateway.money import Budget
from harness.gateway.providers import PROVIDERS
from harness.gateway.redact import Redactor
from harness.gateway.relay_server import RelayServer
from harness.gateway.wires.agents import FOR_AGENTS
from harness.gateway.wires.wire import Wire
from harness.run.agent import agent_environment, run_agent
from harness.sandbox.archive import Volume
from harness.sandbox.docker.config import Seal
from harness.sandbox.docker.container import Container, Exit, running
from harness.sandbox.docker.engine import DockerEngine
from harness.store.layout import SPEC
from harness.suite.apps import Apps
from harness.text import one_line

STDERR = "stderr.txt"
AGENT_OUTPUT = "agent.txt"
WATCH_SECONDS = 5.0  # how often a running cell's volume is measured
GRACE_SECONDS = 30.0  # past its time limit, for a cell to end by itself
BROKEN_READS = 2  # in a row, before a cell whose volume cannot be measured is stopped

Examine = Callable[[Container], Awaitable[None]]


@dataclass(frozen=True)
class Host:
    """What all the attempts of a run share."""

    engine: DockerEngine
    seal: Seal
    budget: Budget
    redactor: Redactor
    apps: Apps = field(default_factory=lambda: Apps({}, {}))


@dataclass(frozen=True)
class Launch:
    spec: Spec
    image: str
    upstreams: Mapping[Role, Upstream]
    real_key: str | None = field(default=None, repr=False)  # with --inject-key


@dataclass
class Remains:
    """What the host knows of a cell once it is gone."""

    gateway: Gateway
    volume: Volume = field(default_factory=Volume)
    stderr: str = ""
    agent_output: str = ""
    exit: Exit | None = None
    fault: Outcome | None = None  # the host had to end it, or could not run it
    seconds: float = 0


async def attempt(host: Host, launch: Launch, folder: Path, examine: Examine | None = None) -> Remains:
    """Runs the cell and stores its files in `folder`. A fault is part of what it returns.

    `examine` is given the container between its end and its removal.
    """
    spec, grants = launch.spec, grants_for(launch)
    clock = Clock(spec.max_seconds)
    remains = Remains(Gateway(list(grants.values()), clock, host.budget, host.redactor, folder / EXCHANGES))
    environment = {seat.key_variable: grants[role].key for role, seat in spec.models.items() if seat.key_variable}
    try:
        folder.mkdir(parents=True)
        (folder / SPEC).write_text(spec.model_dump_json(indent=1), encoding="utf-8")
        config = host.seal.config(launch.image, environment)
        try:
            async with running(host.engine, host.seal.with_workspace(config) if spec.agent else config) as container:
                switchboard = RelayServer(container.attached, remains.gateway)
                jobs = [switchboard.serve(_for_the_cell(spec, grants, host.apps))]
                if spec.agent:
                    jobs.append(_keep_agent(host, spec, grants["tested"].key, container, switchboard, remains))
                await _see_through(container, jobs, remains)
                if examine:
                    await examine(container)
        except Fault as fault:
            remains.fault = remains.fault or fault.outcome
        _store(remains, host.redactor, folder)
    except OSError as error:
        fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Make it writable"
        remains.fault = Outcome("disk-full", f"Cannot write to {folder}: {error.strerror}. {fix}, then use --resume.")
    return remains


def grants_for(launch: Launch) -> dict[Role, Grant]:
    grants = {
        role: Grant(role, _wire(launch.spec, role), seat.model, launch.upstreams[role])
        for role, seat in launch.spec.models.items()
    }
    grants["tested"].key = launch.real_key or grants["tested"].key
    return grants


def _wire(spec: Spec, role: Role) -> Wire:
    wire = PROVIDERS[spec.models[role].provider].wire
    return FOR_AGENTS[wire.name] if spec.agent and role == "tested" else wire


def _for_the_cell(spec: Spec, grants: Mapping[Role, Grant], apps: Apps) -> bytes:
    sent = spec.model_copy(deep=True)
    for name, app in sent.apps.items():
        app.env = apps.env(name)
    sent.script.expected = {}
    for role, seat in sent.models.items():
        seat.stand_in = None if seat.key_variable else grants[role].key
    return sent.model_dump_json().encode()


async def _keep_agent(host: Host, spec: Spec, key: str, cell: Container, board: RelayServer, remains: Remains) -> None:
    """Never returns: the cell decides what the agent's exit means."""
    assert spec.agent
    await board.ready.wait()
    environment, keep = agent_environment(spec.models["tested"], key), partial(setattr, remains, "agent_output")
    board.tell_agent_end(await run_agent(host.engine, host.seal, cell, spec.agent, environment, keep))
    await asyncio.Future()


async def _see_through(container: Container, jobs: Sequence[Coroutine[Any, Any, None]], remains: Remains) -> None:
    """Until the first of the jobs ends."""
    remains.gateway.clock.start()
    serving = [asyncio.create_task(job) for job in jobs]
    try:
        await _watch(container, remains, serving)
        next(task for task in serving if task.done()).result()
    except Fault as fault:
        remains.fault = fault.outcome
    except (ValueError, LookupError, TypeError) as error:  # a reply that we misread must not take the run with it
        remains.fault = Outcome("harness-crash", f"The gateway failed: {type(error).__name__}: {one_line(str(error))}")
    finally:
        remains.seconds = remains.gateway.clock.used
        for task in serving:
            task.cancel()
        await asyncio.gather(*serving, return_exceptions=True)
        remains.stderr = container.attached.stderr.decode(errors="replace")
    container.attached.close()  # the engine will not finish stopping a container whose output nobody takes
    remains.exit = await container.stop(ended=remains.fault is None)
    try:
        await _collect(container, remains)
    except Fault as fault:
        if fault.outcome.cause == "broke-limit":
            await _rescue_events(container, remains)
        raise


async def _watch(container: Container, remains: Remains, serving: list[asyncio.Task[None]]) -> None:
    """A local volume has no quota. Reading it also keeps the events so far, should the engine be lost."""
    broken_reads = 0
    while not (await asyncio.wait(serving, timeout=WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED))[0]:
        if remains.gateway.clock.left < -GRACE_SECONDS:
            raise Fault("hung", f"The cell hung: it was still running {GRACE_SECONDS:g} s after its time limit.")
        try:
            await _collect(container, remains)
            broken_reads = 0
        except Fault as fault:
            # A file that shrinks while it is read breaks the archive, and a cell could hide behind that.
            broken_reads += 1
            if fault.outcome.cause != "docker-fault" or broken_reads >= BROKEN_READS:
                raise


async def _rescue_events(container: Container, remains: Remains) -> None:
    """The archive is in the order of the names, so its reader may have met a limit before the events."""
    with contextlib.suppress(Fault):  # there may be none
        if events := await container.collect_file(EVENTS):
            remains.volume.files[EVENTS] = events


async def _collect(container: Container, remains: Remains) -> None:
    volume = await container.collect()
    remains.volume.files |= volume.files
    if volume.problem:
        raise Fault("broke-limit", volume.problem)
    remains.volume = volume


def _store(remains: Remains, redactor: Redactor, folder: Path) -> None:
    remains.stderr = redactor.text(remains.stderr)
    remains.volume.files = {name: redactor.data(content) for name, content in remains.volume.files.items()}
    logs = {STDERR: remains.stderr.encode(), AGENT_OUTPUT: redactor.text(remains.agent_output).encode()}
    for name, content in (remains.volume.files | logs).items():
        if content:
            (folder / name).write_bytes(content)
