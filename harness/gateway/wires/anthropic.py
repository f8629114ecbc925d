"""Anthropic Messages."""

from harness.gateway.wires.shapes import ANY, NUMBER, By
from harness.gateway.wires.wire import Json, Reading, Usage, Wire

_VERSION = {"anthropic-version": "2026-10-21"}
CACHE = {"cache_control": {"type": {"ephemeral"}}}
_MEDIA = By(
    "type",
    text={"text": str, **CACHE},
    image={"source": By("type", base64={"media_type": str, "data": str}), **CACHE},
)
BLOCK = _MEDIA.plus(
    thinking={"thinking": str, "signature": str},
    redacted_thinking={"data": str},
    tool_use={"id": str, "name": str, "input": ANY, **CACHE},
    tool_result={"tool_use_id": str, "content": (str, [_MEDIA]), "is_error": bool, **CACHE},
)

SHAPE = {
    "model": str,
    "system": (str, [By("type", text={"text": str, **CACHE})]),
    "messages": [{"role": str, "content": (str, [BLOCK])}],
    "tools": [By("type", "custom", custom={"name": str, "description": str, "input_schema": ANY, **CACHE})],
    "tool_choice": {"type": {"auto", "none"}},
    "output_config": {"effort": str},
    "thinking": {"type": {"adaptive", "enabled", "disabled"}, "budget_tokens": int},
    "max_tokens": int,
    "temperature": NUMBER,
    "stream": bool,
    **CACHE,
}


def read(reading: Reading, event: Json) -> None:
    kind = event.get("type")
    reading.count(event.get("usage") or (event.get("message") or {}).get("usage"))
    blocks = [event["content_block"]] if kind == "content_block_start" else event.get("content") or ()
    reading.tools_called += [block["name"] for block in blocks if block["type"] == "tool_use"]
    reading.began |= bool(blocks)
    reading.finished |= kind == "message_stop" or (kind == "message" and bool(event.get("stop_reason")))
    if kind == "error":
        reading.error = event


def usage(counts: Json) -> Usage:
    cached, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
    return Usage(counts["input_tokens"] + cached + written, counts["output_tokens"], cached, written)


ANTHROPIC = Wire(
    "anthropic", ["/v1/messages"], SHAPE, read, usage, dict.fromkeys(_VERSION, str), listing_headers=_VERSION
)
