"""Serves the driver's requests to a cell's environment, from its start to the result of `after`."""

import asyncio
import contextlib
import time
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from harness.attempt.environment import container, files, limits
from harness.attempt.environment.shell import Shell
from harness.attempt.environment.verifier import Fill, Verifier
from harness.contract.environment import (
    MAX_COMMAND_BYTES,
    MAX_INPUT_BYTES,
    CommandReply,
    CommandRequest,
    Environment,
    EnvironmentRequest,
)
from harness.contract.frames import FrameError
from harness.contract.hosts import Destination
from harness.contract.outcomes import Fault
from harness.contract.record import WorkspaceResult
from harness.contract.spec import ProxySpec, Spec
from harness.contract.tunnel import Tunnel
from harness.contract.workspace import SETUP_SECONDS
from harness.gateway.clock import Clock
from harness.gateway.hosts.proxy import Proxy
from harness.sandbox.backend import Container
from harness.text import last_lines

EXIT_SECONDS = 30.0  # for the driver to exit once `after` has run


class EnvironmentSession:
    """One cell's environment. The driver may ask only for `start`, then commands and apps, then `finish`."""

    def __init__(self, spec: Spec, cell: Container, clock: Clock, proxy: Proxy, fill: Fill, suite: Path) -> None:
        assert spec.environment and spec.proxy
        self.result: WorkspaceResult | None = None  # of `after` and `keep`, once they have run
        self._script = spec.script
        self._executables = spec.executables
        self._environment = spec.environment
        self._proxy_spec = spec.proxy.model_copy(update={"key": proxy.key})
        self.verifier = Verifier(
            spec.script, spec.environment, proxy, self._proxy_spec, fill, suite, self._replace_container
        )
        self._cell = cell
        self._clock = clock
        self._proxy = proxy
        self._fill = fill
        self._suite = suite
        self._stage = "new"
        self._containers = contextlib.AsyncExitStack()
        self._running: tuple[Container, Environment] | None = None
        self._models_shell: Shell | None = None
        self._shell: Shell | None = None  # of the environment's own user
        self._commands: set[asyncio.Task[CommandReply]] = set()
        self._finished_at: float | None = None

    async def aclose(self) -> None:
        """Remove the container, with all that was left running in it."""
        self._running = None
        await self._containers.aclose()

    async def serve(self, target: str, tunnel: Tunnel) -> None:
        """Do what one tunnel asks for. Raises `Fault` if the environment cannot be prepared or judged."""
        try:
            request = EnvironmentRequest.model_validate_json(target)
        except ValidationError:
            raise FrameError("a broken request to its environment") from None
        if request.action == "app":
            await self._serve_app(request.app, tunnel)
            return
        body = await _read_body(tunnel)
        if request.action == "start":
            await self._start()
        elif request.action == "command":
            await tunnel.write(await self._run_command(body))
        else:
            await self._finish()
        await tunnel.write_eof()

    async def watch(self) -> None:
        """Hold the environment to its disk limit for as long as the cell runs. This ends only by raising `Fault`."""
        pause = limits.WATCH_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            if self._finished_at and began - self._finished_at > EXIT_SECONDS:
                raise Fault("hung", f"The cell hung: it was still running {EXIT_SECONDS:g} s after `after` had ended.")
            if self._running:
                running, environment = self._running
                await limits.require_disk_limit(running, environment.disk_mb, in_turn=self._stage == "working")
                await limits.require_free_space(self._cell)
            pause = max(limits.WATCH_SECONDS, 10 * (time.monotonic() - began))  # it is slow on a large image

    async def _start(self) -> None:
        """Start the container and prepare it. None of that time is the model's."""
        self._advance("new", "starting")
        script, solution = self._script, self._environment.solution
        with self._clock.stopped():
            self._proxy.narrow(self._environment.network.start)
            await limits.require_free_space(self._cell)
            self._shell = shell = await self._open(self._environment)
            await files.put_files(shell, script.files, self._executables)
            if script.setup is not None:
                await _run_setup(shell, script.setup, max(SETUP_SECONDS, self._environment.command_seconds))
            await container.wait_until_healthy(shell, self._environment.health_check)
            await self.verifier.look_before(shell)
            if solution:
                await files.put_suite_files(shell, solution.files, self._suite)
                shell = replace(shell, variables=self._fill(solution.env))
        self._models_shell = replace(shell, user=self._environment.model_user or shell.user)
        self._proxy.narrow(self._environment.network.model)
        self._stage = "working"

    async def _run_command(self, body: bytes) -> bytes:
        shell = self._working_shell()
        try:
            request = CommandRequest.model_validate_json(body)
        except ValidationError:
            raise FrameError("a broken command for its environment") from None
        if "\0" in request.command or len(request.command.encode()) > MAX_COMMAND_BYTES:
            raise FrameError("a command that no shell could run")
        seconds = self._environment.command_seconds
        command = asyncio.create_task(shell.run(request.command, seconds, request.max_bytes, request.stdin))
        self._commands.add(command)
        command.add_done_callback(self._commands.discard)
        return (await command).model_dump_json().encode()

    async def _serve_app(self, name: str, tunnel: Tunnel) -> None:
        shell = self._working_shell()
        if name not in self._environment.apps:
            raise FrameError("a request for a server that its environment does not have")
        async with shell.start(self._environment.apps[name]) as process:

            async def send_requests() -> None:
                while data := await tunnel.read():
                    await process.stream.write(data)
                tunnel.close()

            sending = asyncio.create_task(send_requests())
            try:
                while data := await process.stream.read():
                    await tunnel.write(data)
                await tunnel.write(b"\0" + process.stream.stderr)  # for the reason, should it have crashed
                await tunnel.write_eof()
            finally:
                sending.cancel()

    async def _finish(self) -> None:
        """Read the files of `keep`, and run `after`. From here on, the driver can run nothing in the environment."""
        self._advance("working", "finishing")
        assert self._shell
        self._clock.stop()
        for command in self._commands:  # such as an agent's, which the time limit cut off
            command.cancel()
        self.result = await self.verifier.finish(self._shell)
        self._finished_at = time.monotonic()

    async def _replace_container(self, environment: Environment) -> Shell:
        await self.aclose()  # so that nothing of the model's is left on the loopback
        return await self._open(environment)

    async def _open(self, environment: Environment) -> Shell:
        variables = _proxy_variables(self._proxy_spec) | self._fill(environment.env)
        shell = await self._containers.enter_async_context(container.started(self._cell, environment, variables))
        self._running = shell.container, environment
        await files.put_starting_files(shell, environment.files, self._suite)
        return shell

    def _working_shell(self) -> Shell:
        self._advance("working", "working")
        assert self._models_shell
        return self._models_shell

    def _advance(self, expected: str, following: str) -> None:
        if self._stage != expected:
            raise FrameError("a request to its environment that is out of order")
        self._stage = following


async def _run_setup(shell: Shell, command: str, seconds: float) -> None:
    reply = await shell.run(command, seconds)
    if reply.status != 0:
        problem = f"did not end within {seconds:g} s" if reply.timed_out else f"exited with status {reply.status}"
        raise Fault("task-crash", f"The script's setup {problem}. {last_lines(reply.text)}".strip())


def _proxy_variables(proxy: ProxySpec) -> dict[str, str]:
    """Leave the loopback out of the proxy, so that a service which is down refuses the connection as it should."""
    if any(Destination.parse(host).is_loopback for host in proxy.hosts):
        return proxy.variables()
    return proxy.variables() | dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1")


async def _read_body(tunnel: Tunnel) -> bytes:
    body = bytearray()
    while chunk := await tunnel.read():
        body += chunk
        if len(body) > 2 * MAX_INPUT_BYTES:
            raise FrameError("too long a request to its environment")
    return bytes(body)
