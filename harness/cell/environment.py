"""Reaches the task's environment container from the driver. The host does the work, over the cell's stream."""

import contextlib
import sys
import tempfile
from pathlib import Path

from conch.tools.base import ToolError
from conch.tools.terminal import CommandOutput
from harness.cell import bridge
from harness.cell.link import Link, listen_for_bridges
from harness.contract.environment import (
    MAX_COMMAND_BYTES,
    MAX_INPUT_BYTES,
    CommandReply,
    CommandRequest,
    Environment,
    EnvironmentRequest,
)
from harness.contract.frames import FrameKind
from harness.contract.spec import AppSpec
from harness.contract.tunnel import Tunnel


class _HttpAppSpec(AppSpec):
    url: str
    transport: str
    headers: dict[str, str]


class EnvironmentClient:
    """Implements Conch's `Terminal`, and tells the host when the model's work starts and ends."""

    def __init__(self, link: Link, environment: Environment) -> None:
        self.seconds = environment.command_seconds
        self.memory_mb = environment.memory_mb
        self._link = link
        self._apps = list(environment.apps)
        self._http_apps = environment.http_apps

    async def start(self) -> None:
        """Wait until the host has started and prepared the container. If that fails, the host ends the cell."""
        await self._ask(EnvironmentRequest(action="start"))

    async def finish(self) -> None:
        """Say that the last turn is over, and wait until `after` has run, since that may use the driver's proxy."""
        await self._ask(EnvironmentRequest(action="finish"))

    async def run(self, command: str, max_bytes: int, stdin: bytes = b"") -> CommandOutput:
        """Run a command, and keep `max_bytes` of its output. Raises `ToolError` if it cannot be sent."""
        if "\0" in command:
            raise ToolError("a command or a path cannot hold a NUL character")
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(f"the command is over {MAX_COMMAND_BYTES:,} bytes; write it to a file, and run that")
        if len(stdin) > MAX_INPUT_BYTES:
            raise ToolError(f"the content is over {MAX_INPUT_BYTES >> 20} MiB")
        body = CommandRequest(command=command, stdin=stdin, max_bytes=max_bytes).model_dump_json().encode()
        reply = CommandReply.model_validate_json(await self._ask(EnvironmentRequest(action="command"), body))
        return CommandOutput(**reply.model_dump())

    async def listen_for_apps(self) -> dict[str, AppSpec]:
        """Return, for each server in the environment, its URL or a command that Conch can start in its place."""
        # A socket in a file, unlike a port, is out of the reach of the cell's other containers.
        path = str(Path(tempfile.gettempdir(), "environment-apps.sock"))
        if self._apps:
            await listen_for_bridges(path, lambda name: self._tunnel(EnvironmentRequest(action="app", app=name)))
        apps = {name: AppSpec(command=sys.executable, args=["-IS", bridge.__file__, path, name]) for name in self._apps}
        return apps | {name: _HttpAppSpec(command="", **vars(app)) for name, app in self._http_apps.items()}

    async def _ask(self, request: EnvironmentRequest, body: bytes = b"") -> bytes:
        with self._tunnel(request) as tunnel:
            await tunnel.write(body)
            await tunnel.write_eof()
            reply = b""
            while chunk := await tunnel.read():
                reply += chunk
        return reply

    def _tunnel(self, request: EnvironmentRequest) -> contextlib.AbstractContextManager[Tunnel]:
        return self._link.tunnel(FrameKind.ENVIRONMENT, request.model_dump_json())
