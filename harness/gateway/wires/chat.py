"""Chat Completions."""

from harness.gateway.wires.shapes import ANY, INLINE_IMAGE, NUMBER, By
from harness.gateway.wires.wire import Json, Reading, Usage, Wire

_CONTENT = (str, [By("type", text={"text": str}, image_url={"image_url": {"url": INLINE_IMAGE, "detail": str}})])
_CALL = By("type", "function", function={"id": str, "index": int, "function": {"name": str, "arguments": str}})
_FUNCTION = {"name": str, "description": str, "parameters": ANY, "strict": bool}
_REASONING = {"reasoning": str, "reasoning_content": str, "reasoning_details": ANY}

SHAPE = {
    "model": str,
    "messages": [
        By(
            "role",
            system={"content": _CONTENT},
            developer={"content": _CONTENT},
            user={"content": _CONTENT},
            assistant={"content": _CONTENT, "tool_calls": [_CALL], **_REASONING},
            tool={"content": _CONTENT, "tool_call_id": str, "name": str},
        )
    ],
    "tools": [By("type", function={"function": _FUNCTION})],
    "tool_choice": {"auto", "none", "required"},
    "stream": bool,
    "stream_options": {"include_usage": bool},
    "max_tokens": int,
    "max_completion_tokens": int,
    "temperature": NUMBER,
    "reasoning_effort": str,
    "thinking": {"type": {"enabled", "disabled"}},
    "reasoning": {"effort": str},
    "cache_control": {"type": {"ephemeral"}},
}


def read(reading: Reading, event: Json) -> None:
    reading.count(event.get("usage"))
    for choice in event.get("choices") or ():
        message = choice.get("delta") or choice.get("message") or {}
        names = ((call.get("function") or {}).get("name") for call in message.get("tool_calls") or ())
        reading.tools_called += filter(None, names)
        reading.began |= any(value for key, value in message.items() if key != "role")
        reading.finished |= bool(choice.get("finish_reason"))
        if choice.get("error") or choice.get("finish_reason") in ("error", "insufficient_system_resource"):
            reading.error = {"error": choice.get("error") or f"the reply ended with {choice['finish_reason']}"}
    if event.get("error"):
        reading.error = event


def usage(counts: Json) -> Usage:
    details = counts.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or counts.get("num_cached_tokens") or counts.get("prompt_cache_hit_tokens")
    cost = counts.get("cost")
    if counts.get("is_byok"):  # OpenRouter's figure is then only its fee
        upstream = (counts.get("cost_details") or {}).get("upstream_inference_cost")
        cost = None if upstream is None else (cost or 0) + upstream
    written = details.get("cache_write_tokens") or 0
    return Usage(counts["prompt_tokens"], counts.get("completion_tokens", 0), cached or 0, written, cost)


CHAT = Wire("chat", ["/v1/chat/completions"], SHAPE, read, usage, base_path="/v1")
