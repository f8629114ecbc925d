"""What a cell may send in Chat Completions."""

from harness.gateway.wires.anthropic import fields as anthropic  # OpenRouter and LiteLLM pass some of these on
from harness.gateway.wires.shapes import (
    ANY,
    BREAKPOINT,
    CUSTOM_TOOL,
    EMPTY_LIST,
    INLINE_FILE,
    INLINE_IMAGE,
    INLINE_PDF,
    NUMBER,
    OPENAI,
    OUTPUT_FORMAT,
    Exactly,
    Fields,
    Tagged,
)

PART = Tagged(
    "type",
    text={"text": str},
    image_url={"image_url": {"url": INLINE_IMAGE, "detail": str}},
    file={"file": INLINE_FILE},
    document_url={"document_url": INLINE_PDF},
)
_SIGNATURE: Fields = {"extra_content": {"google": {"thought_signature": str}}}
CALL = Tagged(
    "type", "function", function={"id": str, "index": int, "function": {"name": str, "arguments": str}, **_SIGNATURE}
)
_SAID = PART.plus(thinking={"thinking": [PART], "closed": bool, "signature": str})  # Mistral's
TOOL = Tagged("type", function={"function": {"name": str, "description": str, "parameters": ANY, "strict": bool}})
_CONTENT: Fields = {"content": (str, [PART])}
_REASONING: Fields = {
    "reasoning": str,
    "reasoning_content": str,
    "reasoning_details": ANY,
    "thinking_blocks": [anthropic.BLOCK],
}
MESSAGE = Tagged(
    "role",
    system=_CONTENT,
    developer=_CONTENT,
    user=_CONTENT,
    assistant={"content": (str, [_SAID]), **_REASONING, "tool_calls": [CALL]},
    tool={**_CONTENT, "tool_call_id": str, "name": str},
)

SHAPE: Fields = {
    "model": str,
    "messages": [MESSAGE],
    "tools": [TOOL],
    "tool_choice": {"auto", "none", "required"},
    "stream": bool,
    "stream_options": {"include_usage": bool},
    "max_tokens": int,
    "max_completion_tokens": int,
    "temperature": NUMBER,
    "reasoning_effort": str,
    "reasoning": {"effort": str},
    "thinking": {"type": str},
    "response_format": {"type": str, "json_schema": OUTPUT_FORMAT},
    "provider": Exactly({"require_parameters": True}),  # OpenRouter's other choices of route change the price
    **anthropic.CACHE,
}

# What agents' libraries send

_AGENT_PART = _SAID.plus(
    text=BREAKPOINT | anthropic.CACHE,
    image_url=BREAKPOINT | anthropic.CACHE,
    file=BREAKPOINT,
    refusal={"refusal": str},
)
_AGENT_CONTENT: Fields = {"content": (str, [_AGENT_PART]), "name": str, **anthropic.CACHE}
_LITELLM_NOTES: Fields = {"provider_specific_fields": ANY}  # it sends a reply back with what it noted on it
_AGENT_CALL = CALL.plus(
    function=_LITELLM_NOTES,
    custom={"id": str, "custom": {"name": str, "input": str}},
)
_AGENT_MESSAGE = MESSAGE.plus(
    system=_AGENT_CONTENT,
    developer=_AGENT_CONTENT,
    user=_AGENT_CONTENT,
    tool=_AGENT_CONTENT,
    assistant={
        **_AGENT_CONTENT,
        **_LITELLM_NOTES,
        "tool_calls": [_AGENT_CALL],
        "function_call": {"name": str, "arguments": str},
        "refusal": str,
        "annotations": EMPTY_LIST,
        "images": EMPTY_LIST,
        "prefix": bool,
    },
    function={"name": str, "content": str},
)
_AGENT_TOOL = TOOL.plus(function=anthropic.CACHE, custom={"custom": CUSTOM_TOOL})
_AGENT_TOOL_CHOICE = _AGENT_TOOL.plus(allowed_tools={"allowed_tools": {"mode": str, "tools": [_AGENT_TOOL]}})
AGENT: Fields = SHAPE | {
    **OPENAI,
    "messages": [_AGENT_MESSAGE],
    "tools": [_AGENT_TOOL],
    "tool_choice": ({"auto", "none", "required", "any"}, _AGENT_TOOL_CHOICE),
    "functions": [{"name": str, "description": str, "parameters": ANY}],
    "function_call": (str, {"name": str}),
    "prediction": {"type": str, "content": (str, [_AGENT_PART])},
    "logit_bias": ANY,
    "logprobs": bool,
    "modalities": [{"text"}],
    "n": {1},
    "stop": (str, [str]),
    "verbosity": str,
    # OpenRouter's, Mistral's and local servers' own
    "reasoning": {"effort": str, "max_tokens": int, "enabled": bool, "exclude": bool, "summary": str},
    "thinking": {"type": str, "budget_tokens": int},
    "include_reasoning": bool,
    "usage": {"include": bool},
    "random_seed": int,
    "safe_prompt": bool,
    **dict.fromkeys(("min_p", "top_a", "repetition_penalty"), NUMBER),
}
