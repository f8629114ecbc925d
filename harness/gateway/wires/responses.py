"""Screens and reads OpenAI Responses, as Conch speaks it."""

from harness.gateway.wires.shapes import ANY, EMPTY_LIST, INLINE_IMAGE, NUMBER, Fields, Tagged
from harness.gateway.wires.usage import Usage, token_count, usage_from
from harness.gateway.wires.wire import Json, Reading, Wire

PART = Tagged(
    "type",
    input_text={"text": str},
    input_image={"image_url": INLINE_IMAGE, "detail": str},
    output_text={"text": str, "annotations": EMPTY_LIST, "logprobs": ANY},
    refusal={"refusal": str},
)
_THOUGHT = Tagged("type", summary_text={"text": str}, reasoning_text={"text": str})
ITEM = Tagged(
    "type",
    "message",
    message={"id": str, "role": str, "status": str, "phase": str, "content": (str, [PART])},
    reasoning={"id": str, "summary": [_THOUGHT], "content": [_THOUGHT], "encrypted_content": str},
    function_call={"id": str, "call_id": str, "name": str, "arguments": str, "status": str},
    function_call_output={"call_id": str, "output": (str, [PART])},
)
TOOL = Tagged("type", function={"name": str, "description": str, "parameters": ANY, "strict": bool})

SHAPE: Fields = {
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


def read_event(reading: Reading, event: Json) -> None:
    """Update `reading` from one event, or from a whole response."""
    kind = event.get("type")
    response: Json = {}
    items: list[Json] = []
    if event.get("object") == "response":
        response, items = event, event.get("output") or []
    elif kind == "response.output_item.added":
        items = [event["item"]]
    elif isinstance(kind, str) and kind.startswith("response."):
        response = event.get("response") or {}
    reading.count(response.get("usage"))
    for item in items:
        reading.began = True
        if item.get("name"):
            reading.tools_called.append(item["name"])
    if response.get("status") in ("completed", "incomplete") or kind in ("response.completed", "response.incomplete"):
        reading.finished = True
    if kind in ("error", "response.failed") or response.get("status") == "failed" or event.get("error"):
        reading.error = {"error": response.get("error") or event.get("error") or event}


def usage(counts: Json) -> Usage:
    """Read the counts of a response, whose input includes the cached tokens."""
    return usage_from(
        token_count(counts, "input_tokens", "prompt_tokens"),
        token_count(counts, "output_tokens", "completion_tokens"),
        token_count(counts, "input_tokens_details.cached_tokens"),
        token_count(counts, "input_tokens_details.cache_write_tokens"),
    )


def check_no_stored_item(body: Json) -> str | None:
    """Return a reason to refuse a request that refers to a stored item by its id alone."""
    items = body.get("input")
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and item and item.get("type") is None and not item.get("role"):
            return "an input with no type and no role is a reference to a stored item"
    return None


def _check_nothing_stored(body: Json) -> str | None:
    if body.get("store") is not False:  # the API stores a reply when `store` is left out
        return "`store` is not false"
    return check_no_stored_item(body)


RESPONSES = Wire(
    "responses", ["/v1/responses"], SHAPE, read_event, usage, base_path="/v1", check_body=_check_nothing_stored
)
