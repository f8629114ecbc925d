"""A control that speaks OpenAI Responses."""

import json
import re
from typing import Any

from harness.gateway.controls.speech import (
    THOUGHT,
    Said,
    image_bytes,
    named_events,
    require,
    require_items,
    require_tool,
    seal,
)
from harness.gateway.wires.wire import Json
from harness.suite.solving import Chat, Seen


def hear(body: Json, provider: str) -> Chat:
    if isinstance(body["input"], str):
        body["input"] = [{"role": "user", "content": body["input"]}]
    chat = Chat(system=body.get("instructions") or "")
    for tool in _tools(body):
        require_tool(tool["name"], tool["parameters"])
        require_items(tool["name"], tool["parameters"])
        optional = set(tool["parameters"].get("properties", ())) - set(tool["parameters"].get("required", ()))
        require(
            tool.get("strict") is False or not optional,
            f"In strict mode every field of {tool['name']} must be required.",
        )
        chat.tools[tool["name"]] = tool["parameters"]
    _require_paired_reasoning(body["input"])
    unanswered: list[str] = []
    for item in body["input"]:
        if item.get("type") == "function_call":
            unanswered.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            require(item["call_id"] in unanswered, f"No tool call found for output with call_id {item['call_id']}.")
            unanswered.remove(item["call_id"])
            chat.results.append(_seen(item["output"]))
        elif item.get("role") == "user":
            chat.begin_turn(_seen(item["content"]))
        elif item.get("role") in ("system", "developer") and item.get("type") != "additional_tools":
            chat.system += _seen(item["content"]).text
    require(not unanswered, f"No tool output found for function call {unanswered}.")
    return chat


def _tools(body: Json) -> list[Json]:
    """For some models Codex sends them as an item, and in a namespace."""
    listed = [tool for holder in (body, *body["input"]) for tool in holder.get("tools", ())]
    return [inner for tool in listed for inner in tool.get("tools", [tool])]


def _require_paired_reasoning(items: list[Json]) -> None:
    """An item's id ends with that of the reasoning that it came with. Codex makes up UUIDs for other items."""
    thoughts = set()
    for item, following in zip(items, [*items[1:], {}], strict=True):
        name = item.get("id") or ""
        if item.get("type") == "reasoning":
            require(item.get("encrypted_content") == seal(name), f"Item with id {name!r} not found.", 404)
            followed = (following.get("id") or "").endswith(name.removeprefix("rs_"))
            require(followed, f"Item {name!r} of type 'reasoning' was provided without its required following item.")
            thoughts.add(name.removeprefix("rs_"))
        elif re.fullmatch(r"(fc|msg)_\w+", name):
            require(name.rpartition("_")[2] in thoughts, f"Item {name!r} was provided without its 'reasoning' item.")


def _seen(content: Any) -> Seen:
    parts = [{"text": content}] if isinstance(content, str) else content
    images = [image_bytes(part["image_url"]) for part in parts if "image_url" in part]
    return Seen("\n".join(part["text"] for part in parts if "text" in part), images)


def speak(said: Said, body: Json, provider: str) -> str:
    turn = seal(len(body["input"]))
    thought: Json = {"type": "reasoning", "id": f"rs_{turn}", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    items = [thought | {"encrypted_content": seal(thought["id"])}]
    if not said.calls:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        message: Json = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "status": "completed"}
        items.append(message | {"phase": "final_answer", "content": content})
    for index, (name, arguments) in enumerate(said.calls):
        call = {"type": "function_call", "id": f"fc_{index}_{turn}", "call_id": f"call_{seal(turn, index)}"}
        items.append(call | {"name": name, "arguments": json.dumps(arguments), "status": "completed"})
    response: Json = {"id": f"resp_{turn}", "object": "response", "model": body["model"], "created_at": 0}
    events: list[Json] = [{"type": "response.created", "response": response | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        opening = {key: value for key, value in item.items() if key != "encrypted_content"}
        events.append({"type": "response.output_item.added", "output_index": index, "item": opening})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {"input_tokens": said.input_tokens, "output_tokens": said.output_tokens}
    response |= {"status": "completed", "output": items, "usage": usage | {"total_tokens": sum(usage.values())}}
    events.append({"type": "response.completed", "response": response})
    return named_events([event | {"sequence_number": number} for number, event in enumerate(events)])


def join(events: list[Json]) -> Json:
    return dict(events[-1]["response"])
