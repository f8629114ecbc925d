"""Screens and reads Gemini's generateContent, as Conch speaks it."""

from pydantic.alias_generators import to_camel

from harness.gateway.wires.shapes import ANY, NUMBER, Fields, Shape
from harness.gateway.wires.usage import Usage, token_count, usage_from, value_at
from harness.gateway.wires.wire import Json, Reading, Wire


def either_spelling(**fields: Shape) -> Fields:
    """Allow each field in both spellings. The API takes `inline_data` and `inlineData`, and its SDK mixes the two."""
    return fields | {to_camel(name): shape for name, shape in fields.items()}


INLINE = either_spelling(inline_data=either_spelling(mime_type=str, data=str, display_name=str))
PART = INLINE | either_spelling(
    text=str,
    thought=bool,
    thought_signature=str,
    function_call={"id": str, "name": str, "args": ANY},
    function_response={"id": str, "name": str, "response": {"output": str, "error": str}, "parts": [INLINE]},
)
_CONTENT: Fields = {"role": str, "parts": [PART]}
FUNCTION = either_spelling(name=str, description=str, parameters_json_schema=ANY)
GENERATION_CONFIG = either_spelling(
    max_output_tokens=int,
    temperature=NUMBER,
    thinking_config=either_spelling(thinking_level=str, thinking_budget=int, include_thoughts=bool),
)

SHAPE = either_spelling(
    contents=[_CONTENT],
    system_instruction=_CONTENT,
    tools=[either_spelling(function_declarations=[FUNCTION])],
    generation_config=GENERATION_CONFIG,
)


def read_event(reading: Reading, event: Json) -> None:
    """Update `reading` from one chunk, or from a whole reply."""
    reading.count(event.get("usageMetadata"))
    if value_at(event, "promptFeedback.blockReason"):
        reading.finished = True
    for candidate in event.get("candidates") or ():
        for part in value_at(candidate, "content.parts") or ():
            reading.began = True
            if part.get("functionCall"):
                reading.tools_called.append(part["functionCall"]["name"])
        if value_at(candidate, "finishReason"):
            reading.finished = True
    if event.get("error"):
        reading.error = event


def usage(counts: Json) -> Usage:
    """Read Gemini's counts, which give the thoughts apart from the answer."""
    prompt = token_count(counts, "promptTokenCount")
    answer = token_count(counts, "candidatesTokenCount")
    output = answer + token_count(counts, "thoughtsTokenCount")
    if prompt and not answer:
        output = max(output, token_count(counts, "totalTokenCount") - prompt)
    return usage_from(prompt, output, token_count(counts, "cachedContentTokenCount"), 0)


# The model is pinned by the path, not the body.
_TARGETS = ["/v1beta/models/{model}:streamGenerateContent?alt=sse", "/v1beta/models/{model}:generateContent"]
GEMINI = Wire(
    "gemini",
    _TARGETS,
    SHAPE,
    read_event,
    usage,
    key_header="x-goog-api-key",
    listing_path="/v1beta/models",
    # Older images ask for `v1`, which lacks the `-latest` aliases.
    aliases={target.replace("/v1beta/", "/v1/"): target for target in _TARGETS},
)
