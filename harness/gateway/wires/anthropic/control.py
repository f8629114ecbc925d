"""Lets a control speak Anthropic Messages."""

import base64
import re
from typing import Any

from harness.gateway.wires.controls import (
    THOUGHT,
    ControlReply,
    digest,
    require,
    require_valid_tool,
    subschemas,
)
from harness.gateway.wires.shapes import Json
from harness.suite.solving import Chat, Seen


def read_request(body: Json, provider: str) -> Chat:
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
    images = [base64.b64decode(block["source"]["data"]) for block in blocks if block["type"] in ("image", "document")]
    return Seen(text, images)


def whole_reply(reply: ControlReply, body: Json, provider: str) -> Json:
    position = len(body["messages"])
    content: list[Json] = [{"type": "thinking", "thinking": THOUGHT, "signature": _signature(body, position)}]
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for index, (name, arguments) in enumerate(reply.calls):
        content.append({"type": "tool_use", "id": f"toolu_{digest(position, index)}", "name": name, "input": arguments})
    return {
        "id": f"msg_{digest(body)}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
    }
