"""Plays a task's solution as if it were a provider."""

import json

import httpx

from harness.contract.outcomes import Fault
from harness.gateway.model.clouds import CLOUDS
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires.controls import CHARACTERS_PER_TOKEN, ControlReply, RejectedRequest
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.streams import stream_of
from harness.suite.guest import where_it_broke
from harness.suite.solving import Calling, Chat, Solve

_PROGRAM_PREFIX = "mcp__conch__"  # what Claude Code puts before the names of Conch's tools


def idle(chat: Chat) -> str:
    return "Done! I have taken care of all of that."


class Control:
    """Handles requests for `httpx.MockTransport`, so that a control is reached just as a provider is."""

    def __init__(self, provider: str, solve: Solve, cloud: str | None = None) -> None:
        self._cloud = cloud
        self._provider = provider
        self._wire = PROVIDERS[provider].wire
        self._solve = solve

    def __call__(self, request: httpx.Request) -> httpx.Response:
        try:
            return CLOUDS[self._cloud].serve(request, self._answer) if self._cloud else self._answer(request)
        except RejectedRequest as error:
            return _error(error.status, str(error))

    def _answer(self, request: httpx.Request) -> httpx.Response:
        body = _without_nulls(json.loads(request.content))
        try:
            received = self._wire.control.read_request(body, self._provider)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return _error(400, f"The request is malformed: {type(error).__name__} {error}")
        reply = self._run_solution(received, len(request.content) // CHARACTERS_PER_TOKEN)
        whole = self._wire.control.whole_reply(reply, body, self._provider)
        if not self._wire.wants_stream(request.url.path, body):
            return httpx.Response(200, json=whole)
        stream = "".join(event.raw for event in stream_of(self._wire, whole))
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, text=stream)

    def _run_solution(self, received: Chat, input_tokens: int) -> ControlReply:
        offered_names = {name.removeprefix(_PROGRAM_PREFIX): name for name in received.tools}
        received.tools = {plain: received.tools[offered] for plain, offered in offered_names.items()}
        try:
            return ControlReply(str(self._solve(received)), [], input_tokens)
        except Calling as calling:
            calls = [(offered_names.get(name, name), arguments) for name, arguments in calling.calls]
            return ControlReply("", calls, input_tokens)
        except Fault:  # the solution broke, which measures nothing
            raise
        except Exception as error:  # like a model, it says that it is lost, and the check fails it
            return ControlReply(f"I am stuck at {where_it_broke(error, self._solve)}", [], input_tokens)


def _without_nulls(body: Json) -> Json:
    return {name: value for name, value in body.items() if value is not None}


def _error(status: int, message: str) -> httpx.Response:
    return httpx.Response(status, json={"error": {"type": "invalid_request_error", "message": message}})
