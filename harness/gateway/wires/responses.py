"""OpenAI Responses."""

from harness.gateway.wires.shapes import ANY, INLINE_IMAGE, NUMBER, By
from harness.gateway.wires.wire import Json, Reading, Usage, Wire

_PART = By(
    "type",
    input_text={"text": str},
    input_image={"image_url": INLINE_IMAGE, "detail": str},
    output_text={"text": str, "annotations": [set()], "logprobs": ANY},
    refusal={"refusal": str},
)
_THOUGHT = By("type", summary_text={"text": str}, reasoning_text={"text": str})
ITEM = By(
    "type",
    "message",
    message={"id": str, "role": str, "status": str, "phase": str, "content": (str, [_PART])},
    reasoning={"id": str, "summary": [_THOUGHT], "content": [_THOUGHT], "encrypted_content": str},
    function_call={"id": str, "call_id": str, "name": str, "arguments": str, "status": str},
    function_call_output={"call_id": str, "output": (str, [_PART])},
)
TOOL = By("type", function={"name": str, "description": str, "parameters": ANY, "strict": bool})

SHAPE = {
    "model": str,
    "instructions": str,
    "input": [ITEM],
    "tools": [TOOL],
    "tool_choice": {"auto", "none", "required"},
    "reasoning": {"effort": str, "summary": str},
    "max_output_tokens": int,
    "temperature": NUMBER,
    "store": {False},
    "stream": bool,
}


def read(reading: Reading, event: Json) -> None:
    kind = event.get("type")
    response = event if event.get("object") == "response" else event.get("response") or {}
    reading.count(response.get("usage"))
    items = [event["item"]] if kind == "response.output_item.added" else event.get("output") or ()
    reading.tools_called += [item["name"] for item in items if "name" in item]
    reading.began |= bool(items)
    reading.finished |= response.get("status") in ("completed", "incomplete")
    if kind == "error" or event.get("error") or response.get("status") == "failed":
        reading.error = {"error": response.get("error") or event.get("error") or event}


def usage(counts: Json) -> Usage:
    details = counts.get("input_tokens_details") or {}
    cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(counts["input_tokens"], counts["output_tokens"], cached, written)


def stored_reference(body: Json) -> str | None:
    items = body["input"] if isinstance(body.get("input"), list) else ()
    bare = any(item and item.get("type") is None and not item.get("role") for item in items)
    return "an input with no type and no role is a reference to a stored item" if bare else None


def _stored_state(body: Json) -> str | None:
    """The API stores a reply when `store` is left out."""
    return stored_reference(body) if body.get("store") is False else "`store` is not false"


RESPONSES = Wire("responses", ["/v1/responses"], SHAPE, read, usage, base_path="/v1", objection=_stored_state)
