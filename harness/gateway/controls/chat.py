"""Lets a control speak Chat Completions, with the habits of DeepSeek, Mistral, OpenRouter or Ollama."""

import json
import re
from typing import Any

from harness.gateway.controls.common import (
    THOUGHT,
    ControlReply,
    digest,
    halves,
    image_bytes,
    require,
    require_array_items,
    require_valid_tool,
    subschemas,
)
from harness.gateway.wires.wire import Json
from harness.suite.solving import Chat, Seen

_OWN_ID_PREFIX = "R"  # of the control's own calls; Conch gives other models' calls hexadecimal ids
_REASONING_DETAIL = {"type": "reasoning.text", "index": 0}


def read_request(body: Json, provider: str) -> Chat:
    """Return the chat that a request holds, or raise `RejectedRequest` as the provider would."""
    if provider == "mistral":
        require("stream_options" not in body, "stream_options: Extra inputs are not permitted", 422)
    chat = Chat(tools=_read_tools(body, provider))
    unanswered: list[str] = []
    previous_role = None
    for message in body["messages"]:
        role, content = message["role"], _read_content(message.get("content"))
        require(role == "tool" or not unanswered, "Each tool call must be followed by its tool message.")
        if role == "assistant":
            unanswered = _read_call_ids(message, provider)
        elif role == "tool":
            require(message["tool_call_id"] in unanswered, "A tool message must answer a call before it.")
            require(not content.images, "A tool message cannot hold an image.")
            unanswered.remove(message["tool_call_id"])
            chat.results.append(content)
        elif role == "user":
            require(provider != "mistral" or previous_role != "tool", "Unexpected role 'user' after role 'tool'")
            if content.images and chat.results:  # a tool's images follow its result in a user message
                chat.results[-1].images += content.images
            else:
                chat.begin_turn(content)
        else:
            chat.system += content.text
        previous_role = role
    require(previous_role in ("user", "tool") and not unanswered, "The last message must be the user's or a tool's.")
    return chat


def _read_tools(body: Json, provider: str) -> dict[str, Json]:
    tools = {}
    for tool in body.get("tools", ()):
        name = tool["function"]["name"]
        schema = tool["function"].get("parameters", {"type": "object"})
        require_valid_tool(name, schema)
        require_array_items(name, schema)
        if provider == "ollama":
            for node in subschemas(schema):
                node.pop("$ref", None)  # silently, as Ollama does
        tools[name] = schema
    return tools


def _read_call_ids(message: Json, provider: str) -> list[str]:
    calls = message.get("tool_calls") or []
    ids = [call["id"] for call in calls]
    require(calls or message.get("content"), "An assistant message needs content or tool calls.")
    require(len(set(ids)) == len(ids), "Duplicate tool call id.")
    for call in calls:
        require(isinstance(json.loads(call["function"]["arguments"]), dict), "Invalid tool call arguments.")
        require(provider != "mistral" or re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]), "A call id must be 9 characters.")
    is_own = any(call_id.startswith(_OWN_ID_PREFIX) for call_id in ids)
    if provider == "deepseek" and calls:
        wanted = THOUGHT if is_own else ""
        require(message.get("reasoning_content") == wanted, "The `reasoning_content` must be passed back to the API.")
    # OpenRouter also takes reasoning back as plain text, which is how LiteLLM sends it.
    is_plain = "reasoning_details" not in message and message.get("reasoning_content") == THOUGHT
    if provider == "openrouter" and is_own and not is_plain:
        signed = [_REASONING_DETAIL | {"text": THOUGHT, "signature": digest(THOUGHT)}]
        require(message.get("reasoning_details") == signed, "The `reasoning_details` must be passed back unchanged.")
    return ids


def _read_content(content: Any) -> Seen:
    if not isinstance(content, list):
        return Seen(content or "")
    text = "".join(part.get("text", "") for part in content)
    images = [image_bytes(part["image_url"]["url"]) for part in content if "image_url" in part]
    return Seen(text, images)


def reply_events(reply: ControlReply, body: Json, provider: str) -> list[Json]:
    """Return the chunks of a streamed reply: reasoning, then the text or the calls, then the usage if it is due."""
    deltas: list[Json] = [{"role": "assistant", "content": ""}, *_reasoning_deltas(provider)]
    deltas += [{"content": half} for half in halves(reply.text) if half]
    id_length = 8 if provider == "mistral" else 20
    for index, (name, arguments) in enumerate(reply.calls):
        first, rest = halves(json.dumps(arguments))
        call_id = _OWN_ID_PREFIX + digest(len(body["messages"]), index)[:id_length]
        opening = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": first}}
        deltas.append({"tool_calls": [opening]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
    chunks: list[Json] = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.calls else "stop"}]})
    if provider == "mistral" or not body.get("stream") or body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
        chunks.append({"choices": [], "usage": usage | {"total_tokens": sum(usage.values())}})
    head = {"id": "chatcmpl-control", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
    return [head | chunk for chunk in chunks]


def _reasoning_deltas(provider: str) -> list[Json]:
    if provider == "mistral":
        return [{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]}]
    if provider == "openrouter":
        deltas: list[Json] = []
        for half in halves(THOUGHT):
            deltas.append({"reasoning": half, "reasoning_details": [_REASONING_DETAIL | {"text": half}]})
        return [*deltas, {"reasoning_details": [_REASONING_DETAIL | {"signature": digest(THOUGHT)}]}]
    field = "reasoning_content" if provider == "deepseek" else "reasoning"
    return [{field: half} for half in halves(THOUGHT)]


def join_events(events: list[Json]) -> Json:
    """Return the whole completion that these chunks stream."""
    message: Json = {"role": "assistant", "content": ""}
    finish_reason = None
    for event in events:
        for choice in event["choices"]:
            _apply_delta(message, choice["delta"])
            finish_reason = choice["finish_reason"]
    whole_choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return events[-1] | {"object": "chat.completion", "choices": [whole_choice]}


def _apply_delta(message: Json, delta: Json) -> None:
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
