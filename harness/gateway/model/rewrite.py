"""Makes the requests that the gateway sends of its own accord: a probe, and a request without a refused field."""

from collections.abc import Collection
from dataclasses import replace

from harness.gateway.model.faults import ProviderFailure
from harness.gateway.model.grants import Granted
from harness.gateway.wires.wire import Json

_PROMPT = "Say OK."
_CONVERSATIONS: dict[str, Json] = {
    "anthropic": {"messages": [{"role": "user", "content": _PROMPT}]},
    "chat": {"messages": [{"role": "user", "content": _PROMPT}]},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": _PROMPT}]}]},
    "responses": {"input": [{"role": "user", "content": _PROMPT}]},
}
_SYSTEM_FIELDS = {"system", "instructions", "systemInstruction", "system_instruction"}
_TOOL_FIELDS = {"tools", "tool_choice", "toolConfig", "tool_config", "parallel_tool_calls"}

# Fields of Chat Completions that some servers refuse, each with the name to use instead. `None` leaves it out.
_REPLACEMENTS = {"max_tokens": "max_completion_tokens", "stream_options": None}


def minimal_request(wire_name: str, request: Granted) -> Granted:
    """Return the request with its settings, but with one short message in place of its conversation and tools."""
    settings = {name: value for name, value in request.body.items() if name not in _SYSTEM_FIELDS | _TOOL_FIELDS}
    return replace(request, body=settings | _CONVERSATIONS[wire_name])


def replaceable_field(wire_name: str, request: Granted, failure: ProviderFailure) -> str | None:
    """Return the field of the request that the provider refused, if the gateway can do without it."""
    if wire_name != "chat" or failure.cause != "unexplained-refusal":
        return None
    for name, other_name in _REPLACEMENTS.items():
        # A message about `max_tokens` that does not name the other spelling is about its value.
        is_named = name in failure.fields or (other_name or name) in failure.message
        if name in request.body and is_named:
            return name
    return None


def without_fields(request: Granted, refused: Collection[str]) -> Granted:
    """Return the request with each refused field renamed or left out."""
    return replace(request, body=_replaced(request.body, refused))


def in_one_spelling(body: Json) -> Json:
    """Return a request's body in a form that is the same whichever fields a server had refused by then."""
    return _replaced(body, _REPLACEMENTS)


def _replaced(body: Json, refused: Collection[str]) -> Json:
    sent = {}
    for name, value in body.items():
        sent_name = _REPLACEMENTS[name] if name in refused else name
        if sent_name is not None:
            sent[sent_name] = value
    return sent
