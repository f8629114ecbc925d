"""Lets a control speak OpenAI Responses."""

import json
import re
from typing import Any

from harness.gateway.wires.controls import (
    THOUGHT,
    ControlReply,
    digest,
    image_bytes,
    require,
    require_array_items,
    require_valid_format,
    require_valid_tool,
)
from harness.gateway.wires.shapes import Json
from harness.suite.solving import Chat, Seen


def read_request(body: Json, provider: str) -> Chat:
    items = _input_items(body)
    chat = Chat(system=body.get("instructions", ""))
    for tool in _offered_tools(body):
        name, schema = tool["name"], tool["parameters"]
        require_valid_tool(name, schema)
        require_array_items(name, schema)
        optional = set(schema.get("properties", ())) - set(schema.get("required", ()))
        require(tool.get("strict") is False or not optional, f"In strict mode every field of {name} must be required.")
        chat.tools[name] = schema
    require_valid_format((body.get("text") or {}).get("format") or {})
    _require_paired_reasoning(items, is_stored=body.get("store", True))
    unanswered: list[str] = []
    for item in items:
        if item.get("type") == "function_call":
            unanswered.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            require(item["call_id"] in unanswered, f"No tool call found for output with call_id {item['call_id']}.")
            unanswered.remove(item["call_id"])
            chat.results.append(_read_content(item["output"]))
        elif item.get("role") == "user":
            chat.begin_turn(_read_content(item["content"]))
        elif item.get("role") in ("system", "developer") and item.get("type") != "additional_tools":
            chat.system += _read_content(item["content"]).text
    require(not unanswered, f"No tool output found for function call {unanswered}.")
    return chat


def _input_items(body: Json) -> list[Json]:
    if isinstance(body["input"], str):
        return [{"role": "user", "content": body["input"]}]
    return list(body["input"])


def _offered_tools(body: Json) -> list[Json]:
    """List the function tools. For some models Codex sends them as an item, and in a namespace."""
    tools = []
    for holder in (body, *_input_items(body)):
        for tool in holder.get("tools", ()):
            tools += tool.get("tools", [tool])
    return tools


def _require_paired_reasoning(items: list[Json], *, is_stored: bool) -> None:
    """Reject reasoning that is apart from the item that it came with, and the reverse.

    An item's id ends with that of its reasoning. Codex makes up UUIDs for other items.
    """
    turns_with_reasoning = set()
    for item, following in zip(items, [*items[1:], {}], strict=True):
        item_id = item.get("id") or ""
        if item.get("type") == "reasoning":
            turn = item_id.removeprefix("rs_")
            is_found = is_stored or item.get("encrypted_content") == digest(item_id)
            require(is_found, f"Item with id {item_id!r} not found.", 404)
            # LiteLLM leaves out a call's item id, so the call is also known by its own id.
            is_followed = (following.get("id") or "").endswith(turn) or following.get("call_id") == _call_id(turn, 0)
            require(
                is_followed,
                f"Item {item_id!r} of type 'reasoning' was provided without its required following item.",
            )
            turns_with_reasoning.add(turn)
        elif re.fullmatch(r"(fc|msg)_\w+", item_id):
            turn = item_id.rpartition("_")[2]
            require(turn in turns_with_reasoning, f"Item {item_id!r} was provided without its 'reasoning' item.")


def _call_id(turn: str, index: int) -> str:
    return f"call_{digest(turn, index)}"


def _read_content(content: Any) -> Seen:
    if isinstance(content, str):
        return Seen(content)
    text = "\n".join(part["text"] for part in content if "text" in part)
    images = [image_bytes(part[field]) for part in content for field in ("image_url", "file_data") if field in part]
    return Seen(text, images)


def whole_reply(reply: ControlReply, body: Json, provider: str) -> Json:
    turn = digest(len(_input_items(body)))
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    return {
        "id": f"resp_{turn}",
        "object": "response",
        "model": body["model"],
        "created_at": 0,
        "status": "completed",
        "output": _reply_items(reply, turn),
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


def _reply_items(reply: ControlReply, turn: str) -> list[Json]:
    summary = [{"type": "summary_text", "text": THOUGHT}]
    items: list[Json] = [
        {"type": "reasoning", "id": f"rs_{turn}", "summary": summary, "encrypted_content": digest(f"rs_{turn}")}
    ]
    if not reply.calls:
        items.append(
            {
                "type": "message",
                "id": f"msg_{turn}",
                "role": "assistant",
                "status": "completed",
                "phase": "final_answer",
                "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
            }
        )
    for index, (name, arguments) in enumerate(reply.calls):
        items.append(
            {
                "type": "function_call",
                "id": f"fc_{index}_{turn}",
                "call_id": _call_id(turn, index),
                "name": name,
                "arguments": json.dumps(arguments),
                "status": "completed",
            }
        )
    return items
