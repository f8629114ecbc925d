"""Lets a control speak Chat Completions, with the habits of DeepSeek, Mistral, OpenRouter or Ollama."""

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
    subschemas,
)
from harness.gateway.wires.shapes import Json
from harness.suite.solving import Chat, Seen

_OWN_ID_PREFIX = "R"  # of the control's own calls; Conch gives other models' calls hexadecimal ids
_FILLERS = ("...", "OK")  # what Conch and Pydantic AI put between a result and its images, for Mistral
_SIGNED_REASONING = {"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": digest(THOUGHT)}


def read_request(body: Json, provider: str) -> Chat:
    if provider == "mistral":
        require("stream_options" not in body, "stream_options: Extra inputs are not permitted", 422)
    require_valid_format(body.get("response_format", {}).get("json_schema") or {})
    chat = Chat(tools=_read_tools(body, provider))
    follows_results = False
    unanswered: list[str] = []
    previous_role = None
    for message in body["messages"]:
        role, content = message["role"], _read_content(message.get("content"))
        require(role == "tool" or not unanswered, "Each tool call must be followed by its tool message.")
        if role == "assistant":
            unanswered = _read_call_ids(message, provider)
            follows_results &= provider == "mistral" and content.text in _FILLERS
        elif role == "tool":
            require(message["tool_call_id"] in unanswered, "A tool message must answer a call before it.")
            require(not content.images, "A tool message cannot hold an image.")
            unanswered.remove(message["tool_call_id"])
            chat.results.append(content)
            follows_results = True
        elif role == "user":
            require(provider != "mistral" or previous_role != "tool", "Unexpected role 'user' after role 'tool'")
            if content.images and follows_results:  # a tool's images follow its result in a user message
                chat.results[-1].images += content.images
            else:
                chat.begin_turn(content)
                follows_results = False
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
        is_unchanged = message.get("reasoning_details") == [_SIGNED_REASONING]
        require(is_unchanged, "The `reasoning_details` must be passed back unchanged.")
    return ids


def _read_content(content: Any) -> Seen:
    if not isinstance(content, list):
        return Seen(content or "")
    text = "".join(part.get("text", "") for part in content)
    return Seen(text, [image_bytes(url) for url in map(_data_url, content) if url])


def _data_url(part: Json) -> Any:
    return part.get("image_url", {}).get("url") or part.get("file", {}).get("file_data") or part.get("document_url")


def whole_reply(reply: ControlReply, body: Json, provider: str) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if provider != "mistral":
        message["reasoning_content" if provider == "deepseek" else "reasoning"] = THOUGHT
    elif body.get("stream"):
        message["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}, reply.text]
    if provider == "openrouter":
        message["reasoning_details"] = [_SIGNED_REASONING]
    id_length = 8 if provider == "mistral" else 20
    for index, (name, arguments) in enumerate(reply.calls):
        call_id = _OWN_ID_PREFIX + digest(len(body["messages"]), index)[:id_length]
        function = {"name": name, "arguments": json.dumps(arguments)}
        message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}
    completion: Json = {"id": "chatcmpl-control", "object": "chat.completion", "created": 0, "model": body["model"]}
    if provider == "mistral" or not body.get("stream") or body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
        completion["usage"] = usage | {"total_tokens": sum(usage.values())}
    return completion | {"choices": [choice]}
