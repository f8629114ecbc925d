"""Allows what agents' libraries send beyond what Conch does.

The lists follow the request types of the official SDKs, less whatever makes a provider reach the network, use stored
state or charge another price. tests/gateway/wires/test_agent_fields.py holds them against the installed SDKs.
"""

import re
from dataclasses import replace

from harness.gateway.wires import anthropic, chat, gemini, responses
from harness.gateway.wires.gemini import either_spelling
from harness.gateway.wires.programs import CLAUDE_CODE_BETAS
from harness.gateway.wires.shapes import ANY, EMPTY_LIST, NUMBER, CommaList, Fields, Tagged

_SAMPLING: Fields = dict.fromkeys(
    ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"), NUMBER
)
_DIRECT_CALLER: Fields = {"caller": {"type": {"direct"}}}

# What OpenAI's two formats share

_OUTPUT_FORMAT: Fields = {"type": str, "name": str, "description": str, "strict": bool, "schema": ANY}
_BREAKPOINT: Fields = {"prompt_cache_breakpoint": {"mode": str, "ttl": str}}
_INLINE_FILE: Fields = {"filename": str, "file_data": re.compile(r"data:[\w.+/-]+;base64,")}
_CUSTOM_TOOL: Fields = {"name": str, "description": str, "format": ANY}  # the client runs it, on free text
_OPENAI: Fields = {
    **_SAMPLING,
    "metadata": ANY,
    "parallel_tool_calls": bool,
    "prompt_cache_key": str,
    "prompt_cache_options": {"mode": str, "ttl": str, "comparison_response_id": str, "prewarm": bool},
    "prompt_cache_retention": str,
    "safety_identifier": str,
    "service_tier": {"auto", "default"},
    "store": bool,
    "stream_options": {"include_usage": bool, "include_obfuscation": bool},
    "top_logprobs": int,
    "user": str,
}

# Chat Completions

_CHAT_PART = chat.PART.plus(
    text=_BREAKPOINT | anthropic.CACHE,
    image_url=_BREAKPOINT | anthropic.CACHE,
    file={"file": _INLINE_FILE, **_BREAKPOINT},
    refusal={"refusal": str},
    thinking={"thinking": [chat.PART], "closed": bool},  # Mistral's
)
_CHAT_CONTENT: Fields = {"content": (str, [_CHAT_PART]), "name": str, **anthropic.CACHE}
_LITELLM_NOTES: Fields = {"provider_specific_fields": ANY}  # it sends a reply back with what it noted on it
_CHAT_CALL = chat.CALL.plus(
    function={**_LITELLM_NOTES, "extra_content": {"google": {"thought_signature": str}}},
    custom={"id": str, "custom": {"name": str, "input": str}},
)
_CHAT_MESSAGE = chat.MESSAGE.plus(
    system=_CHAT_CONTENT,
    developer=_CHAT_CONTENT,
    user=_CHAT_CONTENT,
    tool=_CHAT_CONTENT,
    assistant={
        **_CHAT_CONTENT,
        **_LITELLM_NOTES,
        "tool_calls": [_CHAT_CALL],
        "function_call": {"name": str, "arguments": str},
        "refusal": str,
        "annotations": EMPTY_LIST,
        "images": EMPTY_LIST,
        "thinking_blocks": [anthropic.BLOCK],
        "prefix": bool,
    },
    function={"name": str, "content": str},
)
_CHAT_TOOL = chat.TOOL.plus(function=anthropic.CACHE, custom={"custom": _CUSTOM_TOOL})
_CHAT_TOOL_CHOICE = _CHAT_TOOL.plus(allowed_tools={"allowed_tools": {"mode": str, "tools": [_CHAT_TOOL]}})
_CHAT: Fields = {
    **_OPENAI,
    "messages": [_CHAT_MESSAGE],
    "tools": [_CHAT_TOOL],
    "tool_choice": ({"auto", "none", "required", "any"}, _CHAT_TOOL_CHOICE),
    "functions": [{"name": str, "description": str, "parameters": ANY}],
    "function_call": (str, {"name": str}),
    "response_format": {"type": str, "json_schema": _OUTPUT_FORMAT},
    "prediction": {"type": str, "content": (str, [_CHAT_PART])},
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

# Responses

_RESPONSES_PART = responses.PART.plus(
    input_text=_BREAKPOINT, input_image=_BREAKPOINT, input_file={**_INLINE_FILE, **_BREAKPOINT, "detail": str}
)
_RESPONSES_CONTENT = (str, [_RESPONSES_PART])
_CALL_FIELDS: Fields = {"id": str, "call_id": str, "name": str, "namespace": str, "status": str, **_DIRECT_CALLER}
_TOOL_OPTIONS: Fields = {"allowed_callers": [{"direct"}], "defer_loading": bool}
_CLIENT_TOOL = responses.TOOL.plus(function=_TOOL_OPTIONS | {"output_schema": ANY}, custom=_TOOL_OPTIONS | _CUSTOM_TOOL)
_RESPONSES_TOOL = _CLIENT_TOOL.plus(namespace={"name": str, "description": str, "tools": [_CLIENT_TOOL]})
_RESPONSES_ITEM = responses.ITEM.plus(
    message={"content": _RESPONSES_CONTENT},
    reasoning={"status": str},
    function_call=_CALL_FIELDS,
    function_call_output=_CALL_FIELDS | {"output": _RESPONSES_CONTENT},
    custom_tool_call=_CALL_FIELDS | {"input": str},
    custom_tool_call_output=_CALL_FIELDS | {"output": _RESPONSES_CONTENT},
    additional_tools={"id": str, "role": str, "tools": [_RESPONSES_TOOL]},
    compaction={"id": str, "encrypted_content": str},
)
_RESPONSES_TOOL_CHOICE = _CLIENT_TOOL.plus(allowed_tools={"mode": str, "tools": [_CLIENT_TOOL]})
_RESPONSES: Fields = {
    **_OPENAI,
    "input": (str, [_RESPONSES_ITEM]),
    "tools": [_RESPONSES_TOOL],
    "tool_choice": (responses.SHAPE["tool_choice"], _RESPONSES_TOOL_CHOICE),
    "reasoning": {"effort": str, "summary": str, "generate_summary": str, "context": str, "mode": {"standard"}},
    "text": {"verbosity": str, "format": _OUTPUT_FORMAT},
    "include": [str],  # it adds to the reply, and starts no tool
    "context_management": [{"type": {"compaction"}, "compact_threshold": int}],
    "image": {"context_compression": str},
    "max_tool_calls": int,
    "truncation": str,
    "background": {False},
}

# Anthropic Messages

_BETAS = CommaList(
    *CLAUDE_CODE_BETAS,
    "advanced-tool-use-2025-11-20",
    "context-management-2025-06-27",
    "extended-cache-ttl-2025-04-11",
    "fine-grained-tool-streaming-2025-05-14",
    "model-context-window-exceeded-2025-08-26",
    "output-128k-2025-02-19",
    "pdfs-2024-09-25",
    "prompt-caching-2024-07-31",
    "structured-outputs-2025-11-13",
    "thinking-binding-controls-2026-08-01",
    "thinking-display-updates-2026-08-18",
    "thinking-token-count-2026-05-13",
    "token-efficient-tools-2025-02-19",
)
_INLINE_SOURCE: Fields = {"media_type": str, "data": str}
_CITABLE: Fields = {"title": str, "citations": {"enabled": bool}, **anthropic.CACHE}
_ANTHROPIC_MEDIA = anthropic.MEDIA.plus(
    text={"citations": ANY},
    image={"transformations": {"oversized_image": str}},
    document={
        "source": Tagged(
            "type", base64=_INLINE_SOURCE, text=_INLINE_SOURCE, content={"content": (str, [anthropic.MEDIA])}
        ),
        "context": str,
        **_CITABLE,
    },
    search_result={"source": str, "content": [anthropic.MEDIA], **_CITABLE},  # the client's own, given in full
    tool_reference={"tool_name": str, **anthropic.CACHE},
)
_ANTHROPIC_BLOCK = anthropic.BLOCK.plus(
    **_ANTHROPIC_MEDIA.kinds,
    tool_use=_DIRECT_CALLER,
    tool_result={"content": (str, [_ANTHROPIC_MEDIA]), "status": str},
)
_ANTHROPIC_TOOL = anthropic.TOOL.plus(
    custom={**_TOOL_OPTIONS, "strict": bool, "eager_input_streaming": bool, "input_examples": ANY}
)
_ANTHROPIC: Fields = {
    **_SAMPLING,
    "messages": [{"role": str, "content": (str, [_ANTHROPIC_BLOCK])}],
    "tools": [_ANTHROPIC_TOOL],
    "tool_choice": {"type": {"auto", "none", "any", "tool"}, "name": str, "disable_parallel_tool_use": bool},
    "output_config": {"effort": str, "format": _OUTPUT_FORMAT},
    "output_format": _OUTPUT_FORMAT,
    "context_management": {"edits": ANY},
    "metadata": {"user_id": str},
    "stop_sequences": [str],
    "service_tier": {"standard_only"},
    "speed": {"standard"},
}

# Gemini

_MEDIA_RESOLUTION = either_spelling(media_resolution=either_spelling(level=str, num_tokens=int))
_FUNCTION_RESPONSE: Fields = {"id": str, "name": str, "response": ANY, "parts": [gemini.INLINE | _MEDIA_RESOLUTION]}
_GEMINI_PART = gemini.PART | _MEDIA_RESOLUTION | either_spelling(function_response=_FUNCTION_RESPONSE)
_GEMINI_FUNCTION = gemini.FUNCTION | either_spelling(parameters=ANY, response=ANY, response_json_schema=ANY)
_GENERATION_CONFIG = gemini.GENERATION_CONFIG | either_spelling(
    **_SAMPLING,
    candidate_count={1},
    enable_enhanced_civic_answers=bool,
    logprobs=int,
    media_resolution=str,
    response_json_schema=ANY,
    response_logprobs=bool,
    response_mime_type=str,
    response_modalities=[{"TEXT"}],
    response_schema=ANY,
    stop_sequences=[str],
)
_GEMINI = either_spelling(
    contents=[{"role": str, "parts": [_GEMINI_PART]}],
    tools=[either_spelling(function_declarations=[_GEMINI_FUNCTION])],
    tool_config=either_spelling(function_calling_config=either_spelling(mode=str, allowed_function_names=[str])),
    generation_config=_GENERATION_CONFIG,
    safety_settings=[{"category": str, "threshold": str, "method": str}],
    continuation_token=str,
    labels=ANY,
    store=bool,
)

FOR_AGENTS = {
    "anthropic": replace(
        anthropic.ANTHROPIC,
        shape=anthropic.SHAPE | _ANTHROPIC,
        headers=anthropic.ANTHROPIC.headers | {"anthropic-beta": _BETAS},
        targets=["/v1/messages", "/v1/messages?beta=true"],
        aliases={"/messages": "/v1/messages"},  # Vercel's AI SDK expects the base URL to end in /v1
    ),
    "chat": replace(chat.CHAT, shape=chat.SHAPE | _CHAT),
    "gemini": replace(
        gemini.GEMINI,
        shape=gemini.SHAPE | _GEMINI,
        # Some libraries expect the base URL to end in the version.
        aliases={
            **gemini.GEMINI.aliases,
            **{target.removeprefix("/v1beta"): target for target in gemini.GEMINI.targets},
        },
    ),
    "responses": replace(
        responses.RESPONSES, shape=responses.SHAPE | _RESPONSES, check_body=responses.check_no_stored_item
    ),
}
