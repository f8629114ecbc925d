"""Serves a cell's sessions with remote MCP servers: it limits the messages, removes secrets and records them."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from harness.contract.frames import FrameError
from harness.contract.outcomes import Fault
from harness.contract.remote import Message, RemoteMessage
from harness.contract.tunnel import Tunnel
from harness.contract.untrusted import parse_untrusted
from harness.gateway.redact import Redactor

MAX_MESSAGE_BYTES = 16 << 20
MAX_MESSAGES = 10_000  # both ways, in one cell
MAX_LOG_BYTES = 128 << 20
SERVER_FAILED = "server-failed"

Deliver = Callable[[Message], Awaitable[None]]


class RemoteUpstream(Protocol):
    """Answers a cell's messages, as a remote server or as a recording of one."""

    async def run_session(self, number: int, messages: AsyncIterator[Message], deliver: Deliver) -> None:
        """Take `messages` until they end, and `deliver` the server's. Raises `Fault` if the server cannot be used."""


class RemoteRoutes:
    """Serves one cell. That can send JSON-RPC messages to its own servers, but chooses no URL and no header."""

    def __init__(self, upstreams: Mapping[str, RemoteUpstream], redactor: Redactor, log: Path) -> None:
        self._upstreams = upstreams
        self._redactor = redactor
        self._log = log
        self._sessions: Counter[str] = Counter()
        self._messages = 0
        self._logged = 0

    async def serve(self, name: str, tunnel: Tunnel) -> None:
        """Run one session with a server, a message to a line. Raises `Fault`, which ends the cell, if that fails."""
        if name not in self._upstreams:
            raise FrameError("a request for a server that is not its own")
        self._sessions[name] += 1
        session = self._sessions[name]
        writing = asyncio.Lock()

        async def from_the_cell() -> AsyncIterator[Message]:
            async for message in _read_messages(tunnel):
                self._record(name, session, "cell", message)
                yield message

        async def deliver(message: Message) -> None:
            async with writing:
                self._record(name, session, "server", message)
                await tunnel.write(json.dumps(message).encode() + b"\n")

        try:
            await self._upstreams[name].run_session(session, from_the_cell(), deliver)
        except Fault as fault:
            if fault.outcome.cause == SERVER_FAILED:
                self._record(name, session, "server", {}, failure=self._redactor.text(str(fault)))
            raise

    def _record(
        self, name: str, session: int, sender: Literal["cell", "server"], message: Message, failure: str | None = None
    ) -> None:
        message = self._redactor.hide(message)
        line = RemoteMessage(server=name, session=session, sender=sender, message=message, failure=failure)
        with self._log.open("ab") as file:
            self._logged += file.write(line.model_dump_json().encode() + b"\n")
        self._messages += 1
        if self._messages > MAX_MESSAGES or self._logged > MAX_LOG_BYTES:
            limit = f"{MAX_MESSAGES:,} messages or {MAX_LOG_BYTES >> 20} MiB"
            raise Fault("broke-limit", f"The traffic with the remote server {name} passed the limit of {limit}.")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict) or value.get("jsonrpc") != "2.0" or isinstance(value.get("id"), list | dict):
        return False
    if "method" in value:
        return isinstance(value["method"], str) and isinstance(value.get("params") or {}, dict)
    return "result" in value or "error" in value


async def _read_messages(tunnel: Tunnel) -> AsyncIterator[Message]:
    pending = bytearray()
    while chunk := await tunnel.read():
        *ends, start = chunk.split(b"\n")
        for end in ends:
            yield _parse(bytes(pending) + end)
            pending.clear()
        pending += start
        if len(pending) > MAX_MESSAGE_BYTES:
            raise Fault(
                "broke-limit", f"A message to a remote server passed the limit of {MAX_MESSAGE_BYTES >> 20} MiB."
            )


def _parse(line: bytes) -> Message:
    try:
        message: Message = parse_untrusted(line)
    except ValueError as error:
        raise Fault("broke-limit", f"A message to a remote server was not JSON within the limits: {error}.") from None
    if not is_message(message):
        raise Fault("broke-limit", "A message to a remote server was not JSON-RPC.")
    return message
