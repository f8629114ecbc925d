"""Reaches a remote MCP server for a cell, and keeps the server's token out of what it sends back."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.contract.remote import Message
from harness.gateway.mcp.sessions import Deliver
from harness.gateway.redact import Redactor
from harness.suite.apps.remote_servers import RemoteServer

if TYPE_CHECKING:
    from harness.gateway.mcp.client import Session


@dataclass(frozen=True)
class LiveServer:
    """Implements `RemoteUpstream` on a server that the suite names."""

    name: str
    server: RemoteServer

    async def run_session(self, number: int, messages: AsyncIterator[Message], deliver: Deliver) -> None:
        redactor = Redactor(self.server.secrets)
        session_class = await asyncio.to_thread(_import_session)
        session = session_class(self.name, self.server, lambda message: deliver(redactor.hide(message)))
        running = asyncio.create_task(session.run(messages))
        try:
            await asyncio.shield(running)
        finally:
            # The cell often ends just after it has closed its side, which must not cut the goodbye short.
            session.end()
            await asyncio.gather(running, return_exceptions=True)


def _import_session() -> "type[Session]":
    """Importing `mcp` takes about a second, which neither other runs nor this run's other cells should wait for."""
    from harness.gateway.mcp.client import Session

    return Session
