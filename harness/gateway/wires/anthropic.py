"""Screens and reads Anthropic Messages, as Conch speaks it."""

from harness.gateway.wires.shapes import ANY, NUMBER, Fields, Tagged
from harness.gateway.wires.usage import Usage, token_count, value_at
from harness.gateway.wires.wire import Json, Reading, Wire

CACHE: Fields = {"cache_control": {"type": {"ephemeral"}, "ttl": str}}
TEXT: Fields = {"text": str, **CACHE}
MEDIA = Tagged("type", text=TEXT, image={"source": Tagged("type", base64={"media_type": str, "data": str}), **CACHE})
BLOCK = MEDIA.plus(
    thinking={"thinking": str, "signature": str},
    redacted_thinking={"data": str},
    tool_use={"id": str, "name": str, "input": ANY, **CACHE},
    tool_result={"tool_use_id": str, "content": (str, [MEDIA]), "is_error": bool, **CACHE},
)
TOOL = Tagged("type", "custom", custom={"name": str, "description": str, "input_schema": ANY, **CACHE})

SHAPE: Fields = {
    "model": str,
    "system": (str, [Tagged("type", text=TEXT)]),
    "messages": [{"role": str, "content": (str, [BLOCK])}],
    "tools": [TOOL],
    "tool_choice": {"type": {"auto", "none"}},
    "output_config": {"effort": str},
    "thinking": {"type": str, "budget_tokens": int, "display": str},
    "max_tokens": int,
    "temperature": NUMBER,
    "stream": bool,
    **CACHE,
}


def read_event(reading: Reading, event: Json) -> None:
    """Update `reading` from one event, or from a whole message."""
    kind = event.get("type")
    blocks = []
    if kind == "message_start":
        opening = value_at(event, "message.usage")
        if isinstance(opening, dict):
            # The output count here is a placeholder. The real one comes with `message_delta`.
            reading.count(opening | {"output_tokens": None})
    elif kind == "content_block_start":
        blocks = [event["content_block"]]
    elif kind == "message":
        blocks = event.get("content") or []
        reading.finished = bool(event.get("stop_reason"))
    elif kind == "message_stop":
        reading.finished = True
    elif kind == "error" or event.get("error"):
        reading.error = event
    reading.count(event.get("usage"))
    for block in blocks:
        reading.began = True
        if block["type"] == "tool_use":
            reading.tools_called.append(block["name"])


def usage(counts: Json) -> Usage:
    """Read Anthropic's counts, whose `input_tokens` leaves out what was read from or written to the cache."""
    uncached = token_count(counts, "input_tokens")
    cached = token_count(counts, "cache_read_input_tokens")
    written = token_count(counts, "cache_creation_input_tokens")
    return Usage(uncached + cached + written, token_count(counts, "output_tokens"), cached, written)


ANTHROPIC = Wire(
    "anthropic",
    ["/v1/messages"],
    SHAPE,
    read_event,
    usage,
    headers={"anthropic-version": str},
    listing_headers={"anthropic-version": "2026-10-21"},
)
