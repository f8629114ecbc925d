"""Plays a solution as if it were a provider."""

import json

import httpx

from harness.gateway.controls import anthropic, chat, gemini, responses
from harness.gateway.controls.speech import Rejected, Said
from harness.gateway.providers import PROVIDERS
from harness.gateway.sse import ServerEvent
from harness.suite.load import where_it_broke
from harness.suite.solving import Calling, Chat, Solve

# Each can `hear` a request, `speak` a stream, and `join` that into one document for an agent that wants no stream.
_FORMATS = {"anthropic": anthropic, "chat": chat, "gemini": gemini, "responses": responses}


def idle(chat: Chat) -> str:
    return "Done! I have taken care of all of that."


class Control:
    """A handler for `httpx.MockTransport`, so that a control is reached just as a provider is."""

    def __init__(self, provider: str, solve: Solve) -> None:
        self._provider = provider
        self._format = _FORMATS[PROVIDERS[provider].wire.name]
        self._solve = solve

    def __call__(self, request: httpx.Request) -> httpx.Response:
        body = {name: value for name, value in json.loads(request.content).items() if value is not None}
        try:
            said = self._think(self._format.hear(body, self._provider), len(request.content) // 4)
        except Rejected as error:
            return _error(error.status, str(error))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return _error(400, f"The request is malformed: {type(error).__name__} {error}")
        stream = self._format.speak(said, body, self._provider)
        if not (body.get("stream") or ":streamGenerateContent" in request.url.path):
            events = [data for line in stream.splitlines() if (data := ServerEvent.parse(line).data)]
            return httpx.Response(200, json=self._format.join(events))
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, text=stream)

    def _think(self, chat: Chat, input_tokens: int) -> Said:
        # A program such as Claude Code puts a prefix on the names of Conch's tools.
        offered = {name.removeprefix("mcp__conch__"): name for name in chat.tools}
        chat.tools = {plain: chat.tools[name] for plain, name in offered.items()}
        try:
            return Said(str(self._solve(chat)), [], input_tokens)
        except Calling as calling:
            return Said("", [(offered.get(name, name), arguments) for name, arguments in calling.calls], input_tokens)
        except Exception as error:  # like a model, it says that it is lost, and the check fails it
            return Said(f"I am stuck at {where_it_broke(error, self._solve)}", [], input_tokens)


def _error(status: int, message: str) -> httpx.Response:
    return httpx.Response(status, json={"error": {"type": "invalid_request_error", "message": message}})
