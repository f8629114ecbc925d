"""Gives a cell a stream that its SDK can read, whatever a server or a proxy did to the framing.

Events that are not the format's own are left out, a whole reply to a streamed request becomes events, and odd usage
is mended.
"""

import json
import re
from typing import Any

from harness.gateway.model.sse import ServerEvent
from harness.gateway.wires.wire import Json

_DONE = "[DONE]"
_KEEP_ALIVE = re.compile(r"[\s\"'\[\]:.!-]*((ping|pong|keep[-_ ]?alive|heartbeat)\W*)?", re.IGNORECASE)
# Two formats give each event a type, which is also its name. The other two are known by their fields.
_OWN_TYPES = {
    "anthropic": re.compile(r"message_\w+|content_block_\w+|ping|error"),
    "responses": re.compile(r"response\.[\w.]+|error"),
}
_OWN_FIELDS = {
    "chat": {"choices", "usage", "x_groq", "error"},
    "gemini": {"candidates", "usageMetadata", "promptFeedback", "error"},
}
_REQUIRED_COUNTS = {
    "message": ("input_tokens", "output_tokens"),
    "message_start": ("input_tokens", "output_tokens"),
    "message_delta": ("output_tokens",),
}


class DamagedEvent(Exception):
    """Says that one of a stream's own events is not JSON, so that part of the answer may be lost."""


def readable_events(wire_name: str, event: ServerEvent) -> list[ServerEvent]:
    """Return what the cell should get for one event that the provider sent. Raises `DamagedEvent`."""
    if not event.framed and isinstance(event.data, dict | list):
        return events_of_reply(wire_name, event.data)
    if not isinstance(event.data, dict):
        if event.text == _DONE:
            return [event] if wire_name == "chat" else []
        if _has_foreign_name(wire_name, event):
            return []
        if event.name in ("", "message") and _KEEP_ALIVE.fullmatch(event.text):
            return []
        raise DamagedEvent(event.text)
    if "error" in (event.name, event.data.get("object")) or event.data.get("error"):
        return [event]
    if wire_name in _OWN_FIELDS:
        if not event.data.keys() & _OWN_FIELDS[wire_name]:
            return []
        return [ServerEvent.of(event.data) if event.name else event]  # Gemini's SDK cannot read a name
    kind = str(event.data.get("type") or event.name)
    if not _OWN_TYPES[wire_name].fullmatch(kind):
        return []
    if event.name == kind and "type" in event.data:
        return [event]
    return [_typed({**event.data, "type": kind})]  # Anthropic's SDK skips an event with no name


def events_of_reply(wire_name: str, reply: Any) -> list[ServerEvent]:
    """Return the events in which a whole reply would have been streamed.

    Raises `AttributeError`, `LookupError` or `TypeError` if the reply is not in the format.
    """
    if isinstance(reply, list):  # Gemini's chunks, when a proxy drops `alt=sse`
        return [ServerEvent.of(dict(chunk)) for chunk in reply]
    if reply.get("error") or wire_name == "gemini":
        return [ServerEvent.of(reply)]
    if wire_name == "chat":
        return [ServerEvent.of(_chat_chunk(reply)), ServerEvent.parse(f"data: {_DONE}\n\n")]
    events = _anthropic_events(reply) if wire_name == "anthropic" else _responses_events(reply)
    return [_typed(event) for event in events]


def mend_usage(wire_name: str, data: Any) -> bool:
    """Put the usage of an event or a whole reply in a form that the SDKs accept, and return whether that changed it.

    Anthropic's SDK raises an error if it is missing, and Gemini's if a count is not a whole number.
    """
    if not isinstance(data, dict):
        return False
    holder, name = data, "usageMetadata" if wire_name == "gemini" else "usage"
    for wrapper in ("message", "response"):
        if isinstance(data.get(wrapper), dict):
            holder = data[wrapper]
    required = _REQUIRED_COUNTS.get(str(data.get("type")), ()) if wire_name == "anthropic" else ()
    usage = holder.get(name)
    if usage is None and not required:
        return False
    mended: Json = dict.fromkeys(required, 0)
    for field, value in usage.items() if isinstance(usage, dict) else ():
        is_count = field.endswith(("_tokens", "TokenCount"))
        if not is_count or type(value) is int:
            mended[field] = value
        elif field not in required:
            mended[field] = None
    holder[name] = mended
    return bool(mended != usage)


def _has_foreign_name(wire_name: str, event: ServerEvent) -> bool:
    if event.name in ("", "message", "error"):
        return False
    own_types = _OWN_TYPES.get(wire_name)
    return event.name == "ping" or own_types is None or not own_types.fullmatch(event.name)


def _typed(data: Json) -> ServerEvent:
    return ServerEvent.of(data, data["type"])


def _chat_chunk(reply: Json) -> Json:
    choices = []
    for choice in reply["choices"]:
        delta = dict(choice.get("message") or choice["delta"])
        if delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(delta["tool_calls"])]
        # A reply that is whole has finished, whether or not it says why.
        finish_reason = choice.get("finish_reason") or "stop"
        others = {name: value for name, value in choice.items() if name != "message"}
        choices.append({"index": 0, **others, "delta": delta, "finish_reason": finish_reason})
    return {**reply, "object": "chat.completion.chunk", "choices": choices}


def _anthropic_events(reply: Json) -> list[Json]:
    usage = reply.get("usage")
    opening = {**reply, "content": [], "stop_reason": None, "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(reply["content"]):
        empty_block, deltas = _anthropic_deltas(block)
        events.append({"type": "content_block_start", "index": index, "content_block": empty_block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": reply["stop_reason"], "stop_sequence": reply.get("stop_sequence")}
    return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]


def _anthropic_deltas(block: Json) -> tuple[Json, list[Json]]:
    """Split a block into its opening and the deltas that fill it, since some clients read only the deltas."""
    if block["type"] == "text":
        return {**block, "text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "tool_use":
        return {**block, "input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    if block["type"] == "thinking":
        thinking = {"type": "thinking_delta", "thinking": block["thinking"]}
        signature = {"type": "signature_delta", "signature": block.get("signature") or ""}
        return {**block, "thinking": "", "signature": ""}, [thinking, signature]
    return block, []


def _responses_events(reply: Json) -> list[Json]:
    opening: Json = {**reply, "status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(reply["output"]):
        events += _responses_item_events(item, index)
    events.append(
        {"type": f"response.{reply.get('status') or 'completed'}", "response": {"status": "completed"} | reply}
    )
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _responses_item_events(item: Json, index: int) -> list[Json]:
    place = {"output_index": index, "item_id": item.get("id")}
    empty_item = item
    deltas: list[Json] = []
    if item["type"] == "function_call":
        empty_item = {**item, "arguments": ""}
        deltas.append({"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]})
    elif item["type"] == "message":
        empty_item = {**item, "content": []}
        for part_index, part in enumerate(item["content"]):
            part_place = {**place, "content_index": part_index}
            is_text = part["type"] == "output_text"
            empty_part = {**part, "text": ""} if is_text else part
            deltas.append({"type": "response.content_part.added", **part_place, "part": empty_part})
            if is_text:
                deltas.append({"type": "response.output_text.delta", **part_place, "delta": part["text"]})
    added = {"type": "response.output_item.added", "output_index": index, "item": empty_item}
    done = {"type": "response.output_item.done", "output_index": index, "item": item}
    return [added, *deltas, done]
