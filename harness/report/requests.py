"""Reads the system prompt, the tool definitions and the settings from a model request, in any wire format."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from harness.contract.exchange import Exchange

# Anthropic, OpenAI's Responses, and Gemini in its two spellings. Chat Completions puts it among the messages.
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_CONVERSATION_FIELDS = ("messages", "input", "contents")
_SYSTEM_ROLES = ("system", "developer")


class RequestSetup(NamedTuple):
    """Holds, as text, all of a request but its conversation. A part that was not sent is empty."""

    system: str
    tools: str
    settings: str


def request_setup(exchange: Exchange) -> RequestSetup | None:
    """Return what a request told the model beside the conversation, or `None` if it held no conversation."""
    body = exchange.request
    if not isinstance(body, dict) or not any(name in body for name in _CONVERSATION_FIELDS):
        return None
    prompts = [body.get(name) for name in _SYSTEM_FIELDS]
    for name in _CONVERSATION_FIELDS:
        messages = body.get(name)
        for message in messages if isinstance(messages, list) else []:
            if isinstance(message, dict) and message.get("role") in _SYSTEM_ROLES:
                prompts.append(message.get("content"))
    shown_elsewhere = (*_SYSTEM_FIELDS, *_CONVERSATION_FIELDS, "tools")
    settings = [f"{name}: {_json(value)}" for name, value in body.items() if name not in shown_elsewhere]
    tools = body.get("tools")
    return RequestSetup(
        system="\n\n".join(_text(prompt) for prompt in prompts if prompt),
        tools=_tool_lines(to_json(tools)) if tools else "",
        settings="\n".join([f"POST {exchange.target}", *settings]),  # Gemini names the model in the path
    )


def _text(content: Any) -> str:
    """Return the text of a string, of a block, of a list of blocks, or of Gemini's `parts`."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n\n".join(map(_text, content))
    if isinstance(content, dict) and ("text" in content or "parts" in content):
        return _text(content.get("text", content.get("parts")))
    return _json(content)


@lru_cache(maxsize=64)
def _tool_lines(tools: bytes) -> str:
    """Write one tool a line. Every request repeats the same tools, and writing them anew doubles a report's time."""
    return "\n".join(map(_json, _each_tool(json.loads(tools))))


def _each_tool(tools: Any) -> list[Any]:
    """List the tools one by one. Gemini sends them all inside one entry."""
    found = []
    for tool in tools if isinstance(tools, list) else [tools]:
        declarations = tool.get("functionDeclarations") if isinstance(tool, dict) and len(tool) == 1 else None
        found += declarations if isinstance(declarations, list) else [tool]
    return found


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
