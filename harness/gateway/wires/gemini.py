"""Gemini's generateContent."""

import re

from harness.gateway.wires.shapes import ANY, NUMBER, Shape
from harness.gateway.wires.wire import Json, Reading, Usage, Wire


def either_spelling(**fields: Shape) -> dict[str, Shape]:
    """The API takes `inline_data` as well as `inlineData`, and the SDK mixes the two."""
    return fields | {re.sub(r"_(.)", lambda match: match[1].upper(), name): shape for name, shape in fields.items()}


_INLINE = either_spelling(inline_data=either_spelling(mime_type=str, data=str))
PART = _INLINE | either_spelling(
    text=str,
    thought=bool,
    thought_signature=str,
    function_call={"id": str, "name": str, "args": ANY},
    function_response={"id": str, "name": str, "response": {"output": str, "error": str}, "parts": [_INLINE]},
)
_CONTENT = {"role": str, "parts": [PART]}
FUNCTION = either_spelling(name=str, description=str, parameters_json_schema=ANY)

SHAPE = either_spelling(
    contents=[_CONTENT],
    system_instruction=_CONTENT,
    tools=[either_spelling(function_declarations=[FUNCTION])],
    generation_config=either_spelling(
        max_output_tokens=int,
        temperature=NUMBER,
        thinking_config=either_spelling(thinking_level=str, thinking_budget=int, include_thoughts=bool),
    ),
)


def read(reading: Reading, event: Json) -> None:
    reading.count(event.get("usageMetadata"))
    reading.finished |= bool((event.get("promptFeedback") or {}).get("blockReason"))
    for candidate in event.get("candidates") or ():
        parts = (candidate.get("content") or {}).get("parts") or ()
        reading.tools_called += [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        reading.began |= bool(parts)
        reading.finished |= bool(candidate.get("finishReason"))
    if event.get("error"):
        reading.error = event


def usage(counts: Json) -> Usage:
    output = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
    return Usage(counts["promptTokenCount"], output, counts.get("cachedContentTokenCount", 0))


# The model is pinned by the path, not the body.
_TARGETS = ["/v1beta/models/{model}:streamGenerateContent?alt=sse", "/v1beta/models/{model}:generateContent"]
GEMINI = Wire(
    "gemini",
    _TARGETS,
    SHAPE,
    read,
    usage,
    key_header="x-goog-api-key",
    listing_path="/v1beta/models",
    # Older images ask for `v1`, which lacks the `-latest` aliases.
    aliases={target.replace("/v1beta/", "/v1/"): target for target in _TARGETS},
)
