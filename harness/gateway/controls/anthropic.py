"""A control that speaks Anthropic Messages."""

import base64
import json
import re
from typing import Any

from harness.gateway.controls.speech import THOUGHT, Said, halves, named_events, require, require_tool, seal, subschemas
from harness.gateway.wires.wire import Json
from harness.suite.solving import Chat, Seen


def hear(body: Json, provider: str) -> Chat:
    require("max_tokens" in body, "max_tokens: Field required")
    require(sum("cache_control" in node for node in subschemas(body)) <= 4, "At most 4 blocks may have cache_control.")
    chat = Chat(system=_seen(_blocks(body.get("system", ""))).text)
    for tool in body.get("tools", ()):
        require_tool(tool["name"], tool["input_schema"], pattern=r"[\w-]{1,128}")
        chat.tools[tool["name"]] = tool["input_schema"]
    unanswered: list[str] = []
    for position, message in enumerate(body["messages"]):
        blocks = _blocks(message["content"])
        require(blocks and all(block.get("text", "x").strip() for block in blocks), "Content must be non-empty.")
        results = [block for block in blocks if block["type"] == "tool_result"]
        answered = [block["tool_use_id"] for block in results]
        require(sorted(answered) == sorted(unanswered), "Each tool_use needs a tool_result in the next message.")
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        require(all(re.fullmatch(r"[A-Za-z0-9_-]+", one) for one in unanswered), "tool_use.id: invalid characters")
        for block in blocks:
            signed = block["type"] != "thinking" or block["signature"] == _signature(body, position)
            require(signed, "Invalid `signature` in `thinking` block")
        if results:
            chat.results += [_seen(_blocks(block.get("content", ""))) for block in results]
        elif message["role"] == "user":
            chat.begin_turn(_seen(blocks))
    require(body["messages"][-1]["role"] != "assistant", "This model does not support assistant message prefill.")
    return chat


def _signature(body: Json, position: int) -> str:
    """Thinking is bound to the model, the system text, the tools and every message before it."""
    before = [
        [_seen(_blocks(block.get("content", [block]))).text for block in _blocks(message["content"])]
        for message in body["messages"][:position]
    ]
    tools = [(tool["name"], tool["input_schema"]) for tool in body.get("tools", ())]
    return seal(body["model"], _seen(_blocks(body.get("system", ""))).text, tools, before)


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _seen(blocks: list[Json]) -> Seen:
    images = [base64.b64decode(block["source"]["data"]) for block in blocks if block["type"] == "image"]
    return Seen("\n".join(block["text"] for block in blocks if block["type"] == "text"), images)


def speak(said: Said, body: Json, provider: str) -> str:
    position = len(body["messages"])
    thinking: list[Json] = [{"type": "thinking_delta", "thinking": THOUGHT}]
    thinking.append({"type": "signature_delta", "signature": _signature(body, position)})
    blocks: list[tuple[Json, list[Json]]] = [({"type": "thinking", "thinking": "", "signature": ""}, thinking)]
    if said.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in halves(said.text)]))
    for index, (name, arguments) in enumerate(said.calls):
        opening: Json = {"type": "tool_use", "id": f"toolu_{seal(position, index)}", "name": name, "input": {}}
        blocks.append(
            (opening, [{"type": "input_json_delta", "partial_json": t} for t in halves(json.dumps(arguments))])
        )
    message: Json = {"id": f"msg_{seal(body)}", "type": "message", "role": "assistant", "model": body["model"]}
    message |= {"content": [], "stop_reason": None, "usage": {"input_tokens": said.input_tokens, "output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": message}]
    for index, (opening, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if said.calls else "end_turn", "stop_sequence": None}
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": said.output_tokens}})
    return named_events([*events, {"type": "message_stop"}])


def join(events: list[Json]) -> Json:
    message: Json = events[0]["message"]
    for event in events:
        if event["type"] == "content_block_start":
            message["content"].append(block := event["content_block"])
        elif event["type"] == "content_block_delta":
            ((name, text),) = (item for item in event["delta"].items() if item[0] != "type")
            block[name] = block.get(name, "") + text
        elif event["type"] == "content_block_stop" and "partial_json" in block:
            block["input"] = json.loads(block.pop("partial_json"))
        elif event["type"] == "message_delta":
            message |= event["delta"] | {"usage": message["usage"] | event["usage"]}
    return message
