"""A control that speaks Chat Completions, with the habits of DeepSeek, Mistral, OpenRouter or Ollama."""

import json
import re
from typing import Any

from harness.gateway.controls.speech import (
    THOUGHT,
    Said,
    halves,
    image_bytes,
    require,
    require_items,
    require_tool,
    seal,
    subschemas,
)
from harness.gateway.wires.wire import Json
from harness.suite.solving import Chat, Seen

_OWN = "R"  # how the control's own call ids start; Conch's for other models' calls are hexadecimal
_DETAIL = {"type": "reasoning.text", "index": 0}


def hear(body: Json, provider: str) -> Chat:
    require(
        provider != "mistral" or "stream_options" not in body, "stream_options: Extra inputs are not permitted", 422
    )
    chat = Chat()
    for function in (tool["function"] for tool in body.get("tools", ())):
        name, schema = function["name"], function["parameters"]
        require_tool(name, schema)
        require_items(name, schema)
        for node in subschemas(schema) if provider == "ollama" else ():
            node.pop("$ref", None)  # silently, as Ollama does
        chat.tools[name] = schema
    unanswered: list[str] = []
    previous = None
    for message in body["messages"]:
        role, seen = message["role"], _seen(message.get("content"))
        require(role == "tool" or not unanswered, "Each tool call must be followed by its tool message.")
        if role == "assistant":
            unanswered = _calls_of(message, provider)
        elif role == "tool":
            require(message["tool_call_id"] in unanswered, "A tool message must answer a call before it.")
            require(not seen.images, "A tool message cannot hold an image.")
            unanswered.remove(message["tool_call_id"])
            chat.results.append(seen)
        elif role == "user":
            require(provider != "mistral" or previous != "tool", "Unexpected role 'user' after role 'tool'")
            if seen.images and chat.results:
                chat.results[-1].images += seen.images
            else:
                chat.begin_turn(seen)
        else:
            chat.system += seen.text
        previous = role
    require(previous in ("user", "tool") and not unanswered, "The last message must be the user's or a tool's.")
    return chat


def _calls_of(message: Json, provider: str) -> list[str]:
    calls = message.get("tool_calls") or []
    ids = [call["id"] for call in calls]
    require(calls or message.get("content"), "An assistant message needs content or tool calls.")
    require(len(set(ids)) == len(ids), "Duplicate tool call id.")
    for call in calls:
        require(isinstance(json.loads(call["function"]["arguments"]), dict), "Invalid tool call arguments.")
        require(provider != "mistral" or re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]), "A call id must be 9 characters.")
    own = any(call_id.startswith(_OWN) for call_id in ids)
    if provider == "deepseek" and calls:
        wanted = THOUGHT if own else ""
        require(message.get("reasoning_content") == wanted, "The `reasoning_content` must be passed back to the API.")
    if provider == "openrouter" and own:
        signed = [_DETAIL | {"text": THOUGHT, "signature": seal(THOUGHT)}]
        require(message.get("reasoning_details") == signed, "The `reasoning_details` must be passed back unchanged.")
    return ids


def _seen(content: Any) -> Seen:
    parts: list[Json] = [{"text": content or ""}] if not isinstance(content, list) else content
    images = [image_bytes(part["image_url"]["url"]) for part in parts if "image_url" in part]
    return Seen("".join(part.get("text", "") for part in parts), images)


def speak(said: Said, body: Json, provider: str) -> str:
    deltas: list[Json] = [{"role": "assistant", "content": ""}, *_thinking(provider)]
    deltas += [{"content": half} for half in halves(said.text) if half]
    for index, (name, arguments) in enumerate(said.calls):
        first, rest = halves(json.dumps(arguments))
        call_id = _OWN + seal(len(body["messages"]), index)[: 8 if provider == "mistral" else 20]
        opening = {"id": call_id, "type": "function", "function": {"name": name, "arguments": first}}
        deltas += [
            {"tool_calls": [{"index": index, **piece}]} for piece in (opening, {"function": {"arguments": rest}})
        ]
    chunks: list[Json] = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if said.calls else "stop"}]})
    if provider == "mistral" or not body.get("stream") or body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": said.input_tokens, "completion_tokens": said.output_tokens}
        chunks.append({"choices": [], "usage": usage | {"total_tokens": sum(usage.values())}})
    head = {"id": "chatcmpl-control", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
    return "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def _thinking(provider: str) -> list[Json]:
    if provider == "mistral":
        return [{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]}]
    if provider == "openrouter":
        pieces = [{"reasoning": half, "reasoning_details": [_DETAIL | {"text": half}]} for half in halves(THOUGHT)]
        return [*pieces, {"reasoning_details": [_DETAIL | {"signature": seal(THOUGHT)}]}]
    return [{"reasoning_content" if provider == "deepseek" else "reasoning": half} for half in halves(THOUGHT)]


def join(events: list[Json]) -> Json:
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
