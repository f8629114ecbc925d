"""Looks after a running cell: serves its requests, holds it to its limits, and collects what it leaves."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.attempt.agent import agent_container, run_agent
from harness.attempt.environment.session import EnvironmentSession
from harness.contract.events import EVENTS
from harness.contract.frames import FrameKind
from harness.contract.outcomes import Fault, Outcome
from harness.contract.spec import Spec
from harness.contract.workspace import SETUP_SECONDS, WORKSPACE_ARCHIVE
from harness.gateway.hosts.proxy import Proxy
from harness.gateway.mcp.sessions import RemoteRoutes
from harness.gateway.model.gateway import Gateway
from harness.gateway.redact import Redactor
from harness.gateway.relay_server import RelayServer
from harness.sandbox.backend import Container, ContainerSpec, Exit
from harness.text import one_line

WATCH_SECONDS = 5.0  # how often a running cell's volume is measured
GRACE_SECONDS = 30.0  # past its time limit, for a cell to end by itself
BROKEN_READS = 2  # in a row, before a cell whose volume cannot be measured is stopped


@dataclass
class AttemptResult:
    """Gathers what the host learns of one attempt. It is filled in as the attempt goes, so a fault loses none of it."""

    gateway: Gateway
    show_events: Callable[[bytes], None] | None = None  # is given the events so far, while the cell runs
    proxy: Proxy | None = None
    environment: EnvironmentSession | None = None
    remote: RemoteRoutes | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # from the volume, by a name that is safe to write
    workspace: bytes = b""  # its archive, which is never stored
    stderr: str = ""
    agent_output: str = ""
    exit: Exit | None = None
    fault: Outcome | None = None  # the host had to end it, or could not run it
    seconds: float = 0

    def remove_keys(self, redactor: Redactor) -> None:
        """Remove every key from what the cell wrote."""
        self.stderr = redactor.text(self.stderr)
        self.agent_output = redactor.text(self.agent_output)
        self.files = {name: redactor.data(content) for name, content in self.files.items()}


async def serve(container: Container, spec: Spec, message: bytes, key: str, result: AttemptResult) -> None:
    """Send the cell `message`, and serve it until it ends. A user's agent, if any, runs beside it and holds `key`."""
    routes = {
        FrameKind.CONNECT: result.proxy,
        FrameKind.SESSION: result.remote,
        FrameKind.ENVIRONMENT: result.environment,
    }
    handlers = {kind: route.serve for kind, route in routes.items() if route}
    relay = RelayServer(container.stream, result.gateway, handlers)
    result.gateway.clock.start()
    jobs = [asyncio.create_task(relay.serve(message))]
    if spec.agent:
        agent = agent_container(spec.agent, spec.models["tested"], key, beside_environment=bool(spec.environment))
        jobs.append(asyncio.create_task(_serve_agent(container, agent, relay, result)))
    if result.environment:
        jobs.append(asyncio.create_task(result.environment.watch()))
    try:
        await _watch(container, jobs, result, SETUP_SECONDS if spec.script.setup else 0)
    except Fault as fault:
        result.fault = fault.outcome
    except (ValueError, LookupError, TypeError) as error:  # a reply that we misread must not take the run with it
        result.fault = Outcome("harness-crash", f"The gateway failed: {type(error).__name__}: {one_line(str(error))}")
    finally:
        result.seconds = result.gateway.clock.used
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
        if result.environment:
            await result.environment.aclose()
        result.stderr = container.stream.stderr.decode(errors="replace")


async def collect(container: Container, result: AttemptResult) -> None:
    """Stop the container, and read its volume for the last time. Raises `Fault` if that breaks a limit."""
    container.stream.close()  # the engine will not finish stopping a container whose output nobody takes
    result.exit = await container.stop(ended=result.fault is None)
    try:
        await _read_volume(container, result)
    except Fault as fault:
        if fault.outcome.cause == "broke-limit":
            await _rescue_events(container, result)
        raise


async def _serve_agent(container: Container, agent: ContainerSpec, relay: RelayServer, result: AttemptResult) -> None:
    """Run the agent once the cell is ready for it. This never returns: the cell decides what the agent's exit means."""

    def keep_output(output: str) -> None:
        result.agent_output = output

    await relay.ready.wait()
    relay.tell_agent_end(await run_agent(container, agent, keep_output))
    await asyncio.Future()


async def _watch(
    container: Container, jobs: list[asyncio.Task[None]], result: AttemptResult, setup_seconds: float
) -> None:
    """Wait for the first job to end, and measure the volume meanwhile, since it has no quota.

    Reading it also keeps the events so far, should the engine be lost.
    """
    broken_reads = 0
    while True:
        done, _ = await asyncio.wait(jobs, timeout=WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if done:
            return next(job for job in jobs if job in done).result()
        grace = GRACE_SECONDS + setup_seconds
        if result.gateway.clock.left < -grace:
            raise Fault("hung", f"The cell hung: it was still running {grace:g} s after its time limit.")
        try:
            await _read_volume(container, result)
            broken_reads = 0
            if result.show_events:
                result.show_events(result.files.get(EVENTS, b""))
        except Fault as fault:
            # A file that shrinks while it is read breaks the archive, and a cell could hide behind that.
            broken_reads += 1
            if fault.outcome.cause != "docker-fault" or broken_reads >= BROKEN_READS:
                raise


async def _read_volume(container: Container, result: AttemptResult) -> None:
    volume = await container.read_volume()
    result.workspace = volume.files.pop(WORKSPACE_ARCHIVE, b"")
    if volume.problem:
        result.files |= volume.files
        raise Fault("broke-limit", volume.problem)
    result.files = volume.files


async def _rescue_events(container: Container, result: AttemptResult) -> None:
    """Read the events alone. The volume is read in the order of its names, so a limit may have come before them."""
    with contextlib.suppress(Fault):  # there may be none
        events = await container.read_file(EVENTS)
        if events:
            result.files[EVENTS] = events
