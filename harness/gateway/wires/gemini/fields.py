"""What a cell may send in Gemini's generateContent."""

from typing import Any

from pydantic.alias_generators import to_camel

from harness.gateway.wires.shapes import (
    ANY,
    NUMBER,
    SAMPLING,
    Fields,
    Json,
    Shape,
)


def either_spelling(**fields: Shape) -> Fields:
    """Allow each field in both spellings. The API takes `inline_data` and `inlineData`, and its SDK mixes the two."""
    return fields | {to_camel(name): shape for name, shape in fields.items()}


def either(node: Json, name: str) -> Any:
    return node.get(to_camel(name), node.get(name))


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
    response_json_schema=ANY,
    response_mime_type=str,
    thinking_config=either_spelling(thinking_level=str, thinking_budget=int, include_thoughts=bool),
)

SHAPE = either_spelling(
    contents=[_CONTENT],
    system_instruction=_CONTENT,
    tools=[either_spelling(function_declarations=[FUNCTION])],
    generation_config=GENERATION_CONFIG,
)

# What agents' libraries send

_MEDIA_RESOLUTION = either_spelling(media_resolution=either_spelling(level=str, num_tokens=int))
_FUNCTION_RESPONSE: Fields = {"id": str, "name": str, "response": ANY, "parts": [INLINE | _MEDIA_RESOLUTION]}
_AGENT_PART = PART | _MEDIA_RESOLUTION | either_spelling(function_response=_FUNCTION_RESPONSE)
_AGENT_FUNCTION = FUNCTION | either_spelling(parameters=ANY, response=ANY, response_json_schema=ANY)
_AGENT_CONFIG = GENERATION_CONFIG | either_spelling(
    **SAMPLING,
    candidate_count={1},
    enable_enhanced_civic_answers=bool,
    logprobs=int,
    media_resolution=str,
    response_logprobs=bool,
    response_modalities=[{"TEXT"}],
    response_schema=ANY,
    stop_sequences=[str],
)
AGENT = SHAPE | either_spelling(
    contents=[{"role": str, "parts": [_AGENT_PART]}],
    tools=[either_spelling(function_declarations=[_AGENT_FUNCTION])],
    tool_config=either_spelling(function_calling_config=either_spelling(mode=str, allowed_function_names=[str])),
    generation_config=_AGENT_CONFIG,
    safety_settings=[{"category": str, "threshold": str, "method": str}],
    continuation_token=str,
    labels=ANY,
    store=bool,
)
