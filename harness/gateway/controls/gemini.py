"""A control that speaks Gemini's generateContent."""

import base64
import json
from typing import Any

from harness.gateway.controls.speech import THOUGHT, Said, halves, require, require_tool, seal
from harness.gateway.wires.wire import Json
from harness.suite.solving import Chat, Seen

_FOREIGN_SIGNATURE = b"skip_thought_signature_validator"


def hear(body: Json, provider: str) -> Chat:
    chat = Chat(system=_seen(body.get("systemInstruction", {}).get("parts", [])).text)
    for function in (function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]):
        schema = _field(function, "parametersJsonSchema", "parameters_json_schema")
        require_tool(function["name"], schema, pattern=r"[A-Za-z_][\w.:-]{0,127}")
        chat.tools[function["name"]] = schema
    unanswered: list[str] = []
    for content in body["contents"]:
        parts = content["parts"]
        require(parts, "contents.parts must not be empty.")
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        names = [result["name"] for result in results]
        require(names == unanswered, "The function response parts must match the function call parts before them.")
        calls = [part for part in parts if "functionCall" in part]
        unanswered = [part["functionCall"]["name"] for part in calls]
        if calls:
            signature = base64.urlsafe_b64decode(calls[0].get("thoughtSignature", ""))
            signed = signature in (_FOREIGN_SIGNATURE, seal(unanswered[0]).encode())
            require(signed, "Function call is missing a thought_signature in functionCall parts.")
        for result in results:
            chat.results.append(Seen("".join(result["response"].values()), _seen(result.get("parts", [])).images))
        if content["role"] == "user" and not results:
            chat.begin_turn(_seen(parts))
    require(body["contents"][-1]["role"] == "user", "The last turn must be the user's.")
    return chat


def _field(node: Json, *spellings: str) -> Any:
    return next((node[name] for name in spellings if name in node), None)


def _seen(parts: list[Json]) -> Seen:
    inline = filter(None, (_field(part, "inlineData", "inline_data") for part in parts))
    images = [base64.urlsafe_b64decode(blob["data"]) for blob in inline]
    return Seen("".join(part.get("text", "") for part in parts), images)


def speak(said: Said, body: Json, provider: str) -> str:
    parts: list[Json] = [{"text": THOUGHT, "thought": True}, *({"text": half} for half in halves(said.text) if half)]
    # Calls have no ids, and only the first is signed.
    calls: list[Json] = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in said.calls]
    if calls:
        calls[0]["thoughtSignature"] = base64.b64encode(seal(said.calls[0][0]).encode()).decode()
    candidates: list[Json] = [{"content": {"role": "model", "parts": [part]}} for part in parts + calls]
    candidates.append({"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"})
    usage = {"promptTokenCount": said.input_tokens, "candidatesTokenCount": said.output_tokens}
    return "".join(f"data: {json.dumps({'candidates': [one], 'usageMetadata': usage})}\r\n\r\n" for one in candidates)


def join(events: list[Json]) -> Json:
    parts = [part for event in events[:-1] for part in event["candidates"][0]["content"]["parts"]]
    events[-1]["candidates"][0]["content"]["parts"] = parts
    return events[-1]
