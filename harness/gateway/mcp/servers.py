"""What answers a cell's MCP messages: the remote server itself, or a recording that needs neither it nor its token."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.contract.outcomes import Fault
from harness.contract.remote import Message, RemoteMessage, is_request, is_response
from harness.gateway.mcp.sessions import SERVER_FAILED, Deliver
from harness.gateway.redact import Redactor
from harness.suite.apps.remote_servers import RemoteServer

if TYPE_CHECKING:
    from harness.gateway.mcp.client import Session


@dataclass(frozen=True)
class LiveServer:
    """Implements `RemoteUpstream` on a server that the suite names, and removes its token from its replies."""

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


@dataclass
class _Step:
    """A message that the recorded cell sent, and what the server sent because of it."""

    sent: Message
    replies: list[RemoteMessage] = field(default_factory=list)
    played: bool = False


class RecordedServer:
    def __init__(self, name: str, recorded: Iterable[RemoteMessage]) -> None:
        self._name = name
        self._recorded = [line for line in recorded if line.server == name]

    async def run_session(self, number: int, messages: AsyncIterator[Message], deliver: Deliver) -> None:
        """Give each message the replies that the same message had. Raises `Fault` for a request that had none."""
        steps = _steps(line for line in self._recorded if line.session == number)
        new_ids: dict[object, object] = {}  # by a recorded request's
        async for message in messages:
            step = _step_for(message, steps)
            if step is None:
                if is_request(message):
                    raise Fault(
                        "replay-ended", f"The cell asked the server {self._name} for more than the record holds."
                    )
                continue
            step.played = True
            if is_request(message):
                new_ids[step.sent.get("id")] = message["id"]
            for reply in step.replies:
                if reply.failure:
                    raise Fault(SERVER_FAILED, reply.failure)
                renumbered = {"id": new_ids.get(reply.message.get("id"))} if is_response(reply.message) else {}
                await deliver(reply.message | renumbered)


def _steps(lines: Iterable[RemoteMessage]) -> list[_Step]:
    """Put each reply after the message that it waited for, so that requests made at once may come in any order."""
    steps: list[_Step] = []
    awaited: dict[object, _Step] = {}  # by an open request's id, the step that its response follows
    for line in lines:
        message = line.message
        if line.sender == "cell":
            steps.append(_Step(message))
            if is_request(message):
                awaited[message["id"]] = steps[-1]
            elif is_response(message):  # the server asked something first, such as an elicitation
                awaited = dict.fromkeys(awaited, steps[-1])
        elif steps:
            step = awaited.pop(message.get("id"), steps[-1]) if is_response(message) else steps[-1]
            step.replies.append(line)
    return steps


def _step_for(message: Message, steps: list[_Step]) -> _Step | None:
    """Find the first step not yet played that asked the same, or failing that, that asked the same tool."""
    alike = [step for step in steps if _asks(step.sent, "name") == _asks(message, "name")]
    left = [step for step in alike if not step.played]
    details = ("arguments", "uri", "cursor")
    same = [step for step in left if _asks(step.sent, *details) == _asks(message, *details)]
    if left:
        return (same or left)[0]
    # How often a list is asked for depends on when word of a change arrives.
    return alike[-1] if alike and message.get("method", "").endswith("/list") else None


def _asks(message: Message, *parameters: str) -> list[object]:
    params = message.get("params") or {}
    return [message.get("method"), *(params.get(name) for name in parameters)]
