"""Lets a control speak Anthropic Messages."""

import base64
import json
import re
from typing import Any

from harness.gateway.controls.common import (
    THOUGHT,
    ControlReply,
    digest,
    halves,
    require,
    require_valid_tool,
    subschemas,
)
from harness.gateway.wires.wire import Json
from harness.suite.solving import Chat, Seen


def read_request(body: Json, provider: str) -> Chat:
    """Return the chat that a request holds, or raise `RejectedRequest` as Anthropic would."""
    require("max_tokens" in body, "max_tokens: Field required")
    cache_marks = sum("cache_control" in node for node in subschemas(body))
    require(cache_marks <= 4, "At most 4 blocks may have cache_control.")
    chat = Chat(system=_read_content(body.get("system", "")).text)
    for tool in body.get("tools", ()):
        require_valid_tool(tool["name"], tool["input_schema"], name_pattern=r"[\w-]{1,128}")
        chat.tools[tool["name"]] = tool["input_schema"]
    unanswered: list[str] = []
    for position, message in enumerate(body["messages"]):
        blocks = _as_blocks(message["content"])
        has_blank_text = any(not block["text"].strip() for block in _of_type(blocks, "text"))
        require(blocks and not has_blank_text, "Content must be non-empty.")
        results = _of_type(blocks, "tool_result")
        answered = [result["tool_use_id"] for result in results]
        require(sorted(answered) == sorted(unanswered), "Each tool_use needs a tool_result in the next message.")
        unanswered = [call["id"] for call in _of_type(blocks, "tool_use")]
        for call_id in unanswered:
            require(re.fullmatch(r"[A-Za-z0-9_-]+", call_id), "tool_use.id: invalid characters")
        for thinking in _of_type(blocks, "thinking"):
            require(thinking["signature"] == _signature(body, position), "Invalid `signature` in `thinking` block")
        if results:
            chat.results += [_read_content(result.get("content", "")) for result in results]
        elif message["role"] == "user":
            chat.begin_turn(_read_content(blocks))
    require(body["messages"][-1]["role"] != "assistant", "This model does not support assistant message prefill.")
    return chat


def _signature(body: Json, position: int) -> str:
    """Sign thinking, which is bound to the model, the system text, the tools and every message before it."""
    earlier_texts = []
    for message in body["messages"][:position]:
        blocks = _as_blocks(message["content"])
        earlier_texts.append([_read_content(block.get("content", [block])).text for block in blocks])
    tools = [(tool["name"], tool["input_schema"]) for tool in body.get("tools", ())]
    return digest(body["model"], _read_content(body.get("system", "")).text, tools, earlier_texts)


def _as_blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _of_type(blocks: list[Json], kind: str) -> list[Json]:
    return [block for block in blocks if block["type"] == kind]


def _read_content(content: Any) -> Seen:
    blocks = _as_blocks(content)
    text = "\n".join(block["text"] for block in _of_type(blocks, "text"))
    images = [base64.b64decode(block["source"]["data"]) for block in _of_type(blocks, "image")]
    return Seen(text, images)


def reply_events(reply: ControlReply, body: Json, provider: str) -> list[Json]:
    """Return the events of a streamed reply: signed thinking, then the text or the calls."""
    message = {
        "id": f"msg_{digest(body)}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [],
        "stop_reason": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": 1},
    }
    events: list[Json] = [{"type": "message_start", "message": message}]
    for index, (empty_block, deltas) in enumerate(_reply_blocks(reply, body)):
        events.append({"type": "content_block_start", "index": index, "content_block": empty_block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply.output_tokens}})
    events.append({"type": "message_stop"})
    return events


def _reply_blocks(reply: ControlReply, body: Json) -> list[tuple[Json, list[Json]]]:
    """Return each block of the reply as it starts, with the deltas that fill it."""
    position = len(body["messages"])
    deltas: list[Json] = [
        {"type": "thinking_delta", "thinking": THOUGHT},
        {"type": "signature_delta", "signature": _signature(body, position)},
    ]
    blocks: list[tuple[Json, list[Json]]] = [({"type": "thinking", "thinking": "", "signature": ""}, deltas)]
    if reply.text:
        deltas = [{"type": "text_delta", "text": half} for half in halves(reply.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for index, (name, arguments) in enumerate(reply.calls):
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(json.dumps(arguments))]
        blocks.append(
            ({"type": "tool_use", "id": f"toolu_{digest(position, index)}", "name": name, "input": {}}, deltas)
        )
    return blocks


def join_events(events: list[Json]) -> Json:
    """Return the whole message that these events stream."""
    message: Json = events[0]["message"]
    for event in events:
        if event["type"] == "content_block_start":
            message["content"].append(event["content_block"])
        elif event["type"] == "content_block_delta":
            block = message["content"][-1]
            for name, text in event["delta"].items():
                if name != "type":
                    block[name] = block.get(name, "") + text
        elif event["type"] == "message_delta":
            message |= event["delta"]
            message["usage"] |= event["usage"]
    for call in _of_type(message["content"], "tool_use"):
        call["input"] = json.loads(call.pop("partial_json"))
    return message
