"""Lets a control speak Gemini's generateContent."""

import base64
import json
from typing import Any

from harness.gateway.wires.controls import THOUGHT, ControlReply, digest, require, require_valid_tool
from harness.gateway.wires.gemini.fields import either
from harness.gateway.wires.shapes import Json
from harness.suite.solving import Chat, Seen

_FOREIGN_SIGNATURE = b"skip_thought_signature_validator"  # what Gemini documents for another model's call


def read_request(body: Json, provider: str) -> Chat:
    system = either(body, "system_instruction") or {}
    chat = Chat(system=_read_parts(system.get("parts", [])).text, tools=_read_tools(body))
    unanswered: list[str] = []
    for content in body["contents"]:
        parts = content["parts"]
        require(parts, "contents.parts must not be empty.")
        results = _fields(parts, "function_response")
        answered = [result["name"] for result in results]
        require(answered == unanswered, "The function response parts must match the function call parts before them.")
        unanswered = [call["name"] for call in _fields(parts, "function_call")]
        if unanswered:
            _require_signature(parts, unanswered[0])
        for result in results:
            chat.results.append(Seen(result_text(result["response"]), _read_parts(result.get("parts") or []).images))
        if results:
            chat.results[-1].images += _read_parts(parts).images  # LangChain puts a tool's images beside its result
        elif content.get("role", "user") == "user":
            chat.begin_turn(_read_parts(parts))
    require(body["contents"][-1].get("role", "user") == "user", "The last turn must be the user's.")
    return chat


def _read_tools(body: Json) -> dict[str, Json]:
    tools = {}
    for tool in body.get("tools", ()):
        for function in either(tool, "function_declarations"):
            schema = either(function, "parameters_json_schema")
            if schema is None:  # the older field takes its types in either case
                schema = function.get("parameters") or {"type": "object"}
                schema = schema | {"type": str(schema.get("type")).lower()}
            require_valid_tool(function["name"], schema, name_pattern=r"[A-Za-z_][\w.:-]{0,127}")
            tools[function["name"]] = schema
    return tools


def _require_signature(parts: list[Json], first_call_name: str) -> None:
    first_call = next(part for part in parts if either(part, "function_call"))
    signature = base64.urlsafe_b64decode(either(first_call, "thought_signature") or "")
    is_signed = signature in (_FOREIGN_SIGNATURE, digest(first_call_name).encode())
    require(is_signed, "Function call is missing a thought_signature in functionCall parts.")


def result_text(response: Any) -> str:
    """Return a tool's result as text. It has to be an object, so each client wraps it under a key of its own."""
    if isinstance(response, str):
        return response
    if isinstance(response, list) and response and all(_is_content_block(item) for item in response):
        return "".join(block.get("text", "") for block in response)
    if isinstance(response, dict) and len(response) == 1:
        ((key, wrapped),) = response.items()
        if key in ("output", "error", "result", "content", "return_value"):
            return result_text(wrapped)
    return json.dumps(response)


def _is_content_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in ("text", "image")


def _fields(parts: list[Json], name: str) -> list[Json]:
    return [either(part, name) for part in parts if either(part, name)]


def _read_parts(parts: list[Json]) -> Seen:
    text = "".join(part.get("text") or "" for part in parts)
    images = [base64.urlsafe_b64decode(blob["data"]) for blob in _fields(parts, "inline_data")]
    return Seen(text, images)


def whole_reply(reply: ControlReply, body: Json, provider: str) -> Json:
    parts: list[Json] = [{"text": THOUGHT, "thought": True}]
    if reply.text:
        parts.append({"text": reply.text})
    # Calls have no ids, and only the first is signed.
    for index, (name, arguments) in enumerate(reply.calls):
        parts.append({"functionCall": {"name": name, "args": arguments}})
        if index == 0:
            parts[-1]["thoughtSignature"] = base64.b64encode(digest(name).encode()).decode()
    usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": reply.output_tokens}
    usage["totalTokenCount"] = reply.input_tokens + reply.output_tokens
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}
