"""Reads the system prompt, the tool definitions and the settings from a model request, in any wire format."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from harness.contract.exchange import Exchange
from harness.gateway.wires import wire_for


class RequestSetup(NamedTuple):
    """Holds, as text, all of a request but its conversation. A part that was not sent is empty."""

    system: str
    tools: str
    settings: str


def request_setup(exchange: Exchange) -> RequestSetup | None:
    """Return what a request told the model beside the conversation, or `None` if it held no conversation."""
    body, wire = exchange.request, wire_for(exchange.target)
    if wire is None or not isinstance(body, dict) or wire.conversation_field not in body:
        return None
    shown_elsewhere = (*wire.system_fields, wire.conversation_field, "tools")
    settings = [f"{name}: {_json(value)}" for name, value in body.items() if name not in shown_elsewhere]
    return RequestSetup(
        system="\n\n".join(map(_text, wire.system_prompts(body))),
        tools=_tool_lines(to_json(wire.tools(body))),
        settings="\n".join([f"POST {exchange.target}", *settings]),  # Gemini names the model in the path
    )


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n\n".join(map(_text, content))
    if isinstance(content, dict) and "text" in content:
        return _text(content["text"])
    return _json(content)


@lru_cache(maxsize=64)
def _tool_lines(tools: bytes) -> str:
    """Write one tool a line. Every request repeats the same tools, and writing them anew doubles a report's time."""
    return "\n".join(map(_json, json.loads(tools)))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
