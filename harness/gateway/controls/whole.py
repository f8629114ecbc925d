"""A control's streamed reply as one document, for an agent that does not ask for a stream."""

import json

from harness.gateway.wires.wire import Json


def whole(stream: str, wire: str) -> Json:
    lines = (line.removeprefix("data: ") for line in stream.splitlines() if line.startswith("data: {"))
    return _JOINERS[wire]([json.loads(line) for line in lines])


def _chat(events: list[Json]) -> Json:
    choices = [choice for event in events for choice in event["choices"]]
    message: Json = {"role": "assistant", "content": ""}
    for delta in (choice["delta"] for choice in choices):
        for name in ("content", "reasoning", "reasoning_content"):
            if isinstance(delta.get(name), str):
                message[name] = message.get(name, "") + delta[name]
        for detail in delta.get("reasoning_details", ()):
            message["reasoning_details"] = [detail | {"text": message["reasoning"]}]
        for piece in delta.get("tool_calls", ()):
            if "id" in piece:
                message.setdefault("tool_calls", []).append({name: piece[name] for name in ("id", "type", "function")})
            else:
                message["tool_calls"][-1]["function"]["arguments"] += piece["function"]["arguments"]
    choice = {"index": 0, "message": message, "finish_reason": choices[-1]["finish_reason"]}
    return events[-1] | {"object": "chat.completion", "choices": [choice]}


def _anthropic(events: list[Json]) -> Json:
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


def _responses(events: list[Json]) -> Json:
    return dict(events[-1]["response"])


def _gemini(events: list[Json]) -> Json:
    parts = [part for event in events[:-1] for part in event["candidates"][0]["content"]["parts"]]
    events[-1]["candidates"][0]["content"]["parts"] = parts
    return events[-1]


_JOINERS = {"chat": _chat, "anthropic": _anthropic, "gemini": _gemini, "responses": _responses}
