"""Answers a cell's messages from the record of a remote server, with neither the server nor its token."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

from harness.contract.outcomes import Fault
from harness.contract.remote import Message, RemoteMessage, is_request, is_response
from harness.gateway.mcp.sessions import SERVER_FAILED, Deliver


@dataclass
class _Step:
    """Holds a message that the recorded cell sent, and what the server sent because of it."""

    sent: Message
    replies: list[RemoteMessage] = field(default_factory=list)
    played: bool = False


class RecordedServer:
    """Implements `RemoteUpstream` on one server's record."""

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
