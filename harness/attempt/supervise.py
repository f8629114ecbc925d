"""Looks after a running cell: serves its requests, holds it to its limits, and collects what it leaves."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.attempt.environment.services import ServiceGroup
from harness.attempt.environment.session import EnvironmentSession
from harness.attempt.setup import agent_container
from harness.contract.events import EVENTS
from harness.contract.frames import FrameKind
from harness.contract.observed import AfterNotes
from harness.contract.outcomes import Fault, Outcome
from harness.contract.spec import Spec
from harness.contract.workspace import WORKSPACE_ARCHIVE
from harness.gateway.hosts.proxy import Proxy
from harness.gateway.markers import Markers
from harness.gateway.mcp.sessions import RemoteRoutes
from harness.gateway.model.gateway import Gateway
from harness.gateway.relay_server import RelayServer
from harness.sandbox.backend import MEMORY_BYTES, Container, ContainerSpec, Exit
from harness.text import last_lines, one_line

WATCH_SECONDS = 5.0  # how often a running cell's volume is measured
GRACE_SECONDS = 30.0  # past its time limit, for a cell to end by itself
START_SECONDS = 240.0  # more, before the first turn: for `setup`, the site, the apps and the engine
BROKEN_READS = 2  # in a row, before a cell whose volume cannot be measured is stopped


@dataclass
class LiveAttempt:
    """What serves a running attempt, and what it has left so far, so that a fault loses none of that."""

    gateway: Gateway
    show_events: Callable[[bytes], None] | None = None  # is given the events so far, while the cell runs
    proxy: Proxy | None = None
    environment: EnvironmentSession | None = None
    services: ServiceGroup | None = None
    remote: RemoteRoutes | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # from the volume, by a name that is safe to write
    workspace: bytes = b""  # its archive, which is never stored
    stderr: str = ""
    agent_output: str = ""
    exit: Exit | None = None
    fault: Outcome | None = None  # the host had to end it, or could not run it
    seconds: float = 0
    after: AfterNotes = field(default_factory=AfterNotes)

    def hide_secrets(self, markers: Markers) -> None:
        self.stderr = markers.text(self.stderr)
        self.agent_output = markers.text(self.agent_output)
        for name, content in self.files.items():
            is_json = name.endswith((".json", ".jsonl"))
            self.files[name] = markers.hide_json(content) if is_json else markers.data(content)


async def serve(container: Container, spec: Spec, message: bytes, key: str, live: LiveAttempt) -> None:
    """Send the cell `message`, and serve it until it ends. A user's agent, if any, runs beside it and holds `key`."""
    routes = {FrameKind.CONNECT: live.proxy, FrameKind.SESSION: live.remote, FrameKind.ENVIRONMENT: live.environment}
    handlers = {kind: route.serve for kind, route in routes.items() if route}
    relay = RelayServer(container.stream, live.gateway, handlers)
    live.gateway.clock.start()
    jobs = [asyncio.create_task(_serve_driver(relay, message, live))]
    if spec.agent:
        model, proxy_key = spec.models["tested"], live.proxy.agent_key if live.proxy else None
        agent = agent_container(spec.agent, model, key, beside_environment=spec.shares_loopback, proxy_key=proxy_key)
        jobs.append(asyncio.create_task(_serve_agent(container, agent, relay, live)))
    if live.environment:
        jobs.append(asyncio.create_task(live.environment.watch()))
    if live.services:
        jobs.append(asyncio.create_task(live.services.watch()))
    try:
        await _watch(container, jobs, live)
    except Fault as fault:
        live.fault = fault.outcome
    except (ValueError, LookupError, TypeError) as error:  # a reply that we misread must not take the run with it
        live.fault = Outcome("harness-crash", f"The gateway failed: {type(error).__name__}: {one_line(str(error))}")
    finally:
        live.seconds = live.gateway.clock.used if live.gateway.clock.in_turn else 0
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
        if live.environment:
            await live.environment.aclose()
        live.stderr = container.stream.stderr.decode(errors="replace")
    if live.services:
        try:
            if live.fault is None:
                await live.services.finish(spec.script.after_in)
        except Fault as fault:
            live.fault = fault.outcome
        await live.services.aclose()


async def _serve_driver(relay: RelayServer, message: bytes, live: LiveAttempt) -> None:
    if live.services:  # the driver waits for its spec, so no app starts before they are healthy
        with live.gateway.clock.stopped():
            await live.services.start()
    await relay.serve(message)


async def collect(container: Container, live: LiveAttempt) -> None:
    """Stop the container, and read its volume for the last time. Raises `Fault` if that breaks a limit."""
    container.stream.close()  # the engine will not finish stopping a container whose output nobody takes
    live.exit = await container.stop(ended=live.fault is None)
    try:
        await _read_volume(container, live)
    except Fault as fault:
        if fault.outcome.cause == "broke-limit":
            # The volume is read in the order of its names, so the limit may have come before the events.
            with contextlib.suppress(Fault):  # there may be none
                if events := await container.read_file(EVENTS):
                    live.files[EVENTS] = events
        raise


async def _serve_agent(cell: Container, agent: ContainerSpec, relay: RelayServer, live: LiveAttempt) -> None:
    """Run the agent once the cell is ready for it. This never returns: the cell decides what the agent's exit means."""
    await relay.ready.wait()
    async with cell.start_sidecar(agent) as container:
        try:
            if await container.stream.read():
                raise Fault("broke-limit", "The agent wrote to its container's stdout, which is not its own.")
        finally:
            live.agent_output = container.stream.stderr.decode(errors="replace")
        ended = await container.stop(ended=True)
    if ended.out_of_memory:
        raise Fault("out-of-memory", f"The agent ran out of memory; its limit is {MEMORY_BYTES >> 20} MiB.")
    said = last_lines(live.agent_output)
    relay.tell_agent_end(f"The agent exited with status {ended.status} before it answered. {said}")
    await asyncio.Future()


async def _watch(container: Container, jobs: list[asyncio.Task[None]], live: LiveAttempt) -> None:
    """Wait for the first job to end, and measure the volume meanwhile, since it has no quota.

    Reading it also keeps the events so far, should the engine be lost.
    """
    broken_reads = 0
    while True:
        done, _ = await asyncio.wait(jobs, timeout=WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if done:
            return next(job for job in jobs if job in done).result()
        grace = GRACE_SECONDS + (0 if live.gateway.clock.in_turn else START_SECONDS)
        if live.gateway.clock.left < -grace:
            raise Fault("hung", f"The cell hung: it was still running {grace:g} s after its time limit.")
        try:
            await _read_volume(container, live)
            broken_reads = 0
            if live.show_events:
                live.show_events(live.files.get(EVENTS, b""))
        except Fault as fault:
            # A file that shrinks while it is read breaks the archive, and a cell could hide behind that.
            broken_reads += 1
            if fault.outcome.cause != "docker-fault" or broken_reads >= BROKEN_READS:
                raise


async def _read_volume(container: Container, live: LiveAttempt) -> None:
    volume = await container.read_volume()
    live.workspace = volume.files.pop(WORKSPACE_ARCHIVE, b"")
    if volume.problem:
        live.files |= volume.files
        raise Fault("broke-limit", volume.problem)
    live.files = volume.files
