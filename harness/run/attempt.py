"""One container, from its spec to the files that it leaves."""

import asyncio
import contextlib
import errno
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
from harness.gateway.switchboard import Switchboard
from harness.sandbox.archive import Volume
from harness.sandbox.container import Container, Exit, running
from harness.sandbox.engine import Engine
from harness.sandbox.seal import Seal
from harness.store.layout import SPEC

STDERR = "stderr.txt"
WATCH_SECONDS = 5.0  # how often a running cell's volume is measured
GRACE_SECONDS = 30.0  # past its time limit, for a cell to end by itself
BROKEN_READS = 2  # in a row, before a cell whose volume cannot be measured is stopped

Examine = Callable[[Container], Awaitable[None]]


@dataclass(frozen=True)
class Host:
    """What all the attempts of a run share."""

    engine: Engine
    seal: Seal
    budget: Budget
    redactor: Redactor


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
    exit: Exit | None = None
    fault: Outcome | None = None  # the host had to end it, or could not run it
    seconds: float = 0


async def attempt(host: Host, launch: Launch, folder: Path, examine: Examine | None = None) -> Remains:
    """Runs the cell and stores its files in `folder`. A fault is part of what it returns.

    `examine` is given the container between its end and its removal.
    """
    grants = grants_for(launch)
    clock = Clock(launch.spec.max_seconds)
    remains = Remains(Gateway(list(grants.values()), clock, host.budget, host.redactor, folder / EXCHANGES))
    environment = {seat.key_variable: grants[role].key for role, seat in launch.spec.seats.items() if seat.key_variable}
    try:
        folder.mkdir(parents=True)
        (folder / SPEC).write_text(launch.spec.model_dump_json(indent=1), encoding="utf-8")
        try:
            async with running(host.engine, host.seal.config(launch.image, environment)) as container:
                await _see_through(container, _for_the_cell(launch.spec, grants), remains)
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
        role: Grant(role, PROVIDERS[seat.provider].wire, seat.model, launch.upstreams[role])
        for role, seat in launch.spec.seats.items()
    }
    grants["tested"].key = launch.real_key or grants["tested"].key
    return grants


def _for_the_cell(spec: Spec, grants: Mapping[Role, Grant]) -> bytes:
    sent = spec.model_copy(deep=True)
    sent.script.expected = {}
    for role, seat in sent.seats.items():
        seat.stand_in = None if seat.key_variable else grants[role].key
    return sent.model_dump_json().encode()


async def _see_through(container: Container, spec: bytes, remains: Remains) -> None:
    remains.gateway.clock.start()
    serving = asyncio.create_task(Switchboard(container.attached, remains.gateway).serve(spec))
    try:
        await _watch(container, remains, serving)
        serving.result()
    except Fault as fault:
        remains.fault = fault.outcome
    finally:
        remains.seconds = remains.gateway.clock.used
        serving.cancel()
        await asyncio.gather(serving, return_exceptions=True)
        remains.stderr = container.attached.stderr.decode(errors="replace")
    container.attached.close()  # the engine will not finish stopping a container whose output nobody takes
    remains.exit = await container.stop(ended=remains.fault is None)
    try:
        await _collect(container, remains)
    except Fault as fault:
        if fault.outcome.cause == "broke-limit":
            await _rescue_events(container, remains)
        raise


async def _watch(container: Container, remains: Remains, serving: asyncio.Task[None]) -> None:
    """A local volume has no quota. Reading it also keeps the events so far, should the engine be lost."""
    broken_reads = 0
    while not (await asyncio.wait([serving], timeout=WATCH_SECONDS))[0]:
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
    for name, content in (remains.volume.files | {STDERR: remains.stderr.encode()}).items():
        if content:
            (folder / name).write_bytes(content)
