"""What a cell may send in OpenAI Responses."""

from harness.gateway.wires.shapes import (
    ANY,
    BREAKPOINT,
    CUSTOM_TOOL,
    DIRECT_CALLER,
    EMPTY_LIST,
    INLINE_FILE,
    INLINE_IMAGE,
    NUMBER,
    OPENAI,
    OUTPUT_FORMAT,
    TOOL_OPTIONS,
    Fields,
    Tagged,
)

PART = Tagged(
    "type",
    input_text={"text": str},
    input_image={"image_url": INLINE_IMAGE, "detail": str},
    input_file=INLINE_FILE,
    output_text={"text": str, "annotations": EMPTY_LIST, "logprobs": ANY},
    refusal={"refusal": str},
)
_THOUGHT = Tagged("type", summary_text={"text": str}, reasoning_text={"text": str})
ITEM = Tagged(
    "type",
    "message",
    message={"id": str, "role": str, "status": str, "phase": str, "content": (str, [PART])},
    reasoning={"id": str, "summary": [_THOUGHT], "content": [_THOUGHT], "encrypted_content": str},
    function_call={"id": str, "call_id": str, "name": str, "arguments": str, "status": str},
    function_call_output={"call_id": str, "output": (str, [PART])},
)
TOOL = Tagged("type", function={"name": str, "description": str, "parameters": ANY, "strict": bool})

SHAPE: Fields = {
    "model": str,
    "instructions": str,
    "input": [ITEM],
    "tools": [TOOL],
    "tool_choice": {"auto", "none", "required"},
    "reasoning": {"effort": str, "summary": str},
    "max_output_tokens": int,
    "temperature": NUMBER,
    "text": {"format": OUTPUT_FORMAT},
    "store": {False},
    "stream": bool,
}

# What Codex sends, in the version that images/ locks

_CODEX_NAMESPACE = {"name": str, "description": str, "tools": [TOOL]}
_CODEX_ITEM = ITEM.plus(
    # For its newer models Codex sends the tools as an item, in a namespace.
    additional_tools={"id": str, "role": str, "tools": [TOOL.plus(namespace=_CODEX_NAMESPACE)]},
    function_call={"namespace": str},
    function_call_output={"id": str},
    # A call to a removed tool. The approver has already refused it, so it is not refused again here.
    custom_tool_call={"id": str, "call_id": str, "name": str, "input": str, "status": str},
    custom_tool_call_output={"id": str, "call_id": str, "output": str},
)
_CODEX_IDS = ("session_id", "thread_id", "turn_id", "root_turn_id")
_CODEX_LABELS = ("x-codex-installation-id", "x-codex-window-id", "x-codex-turn-metadata")

CODEX_HEADERS: Fields = {
    **dict.fromkeys(("originator", "session-id", "thread-id"), str),
    "x-codex-beta-features": {"remote_compaction_v2"},
    "x-openai-internal-codex-responses-lite": {"true"},
}
CODEX: Fields = {
    **{name: SHAPE[name] for name in ("model", "tools", "store", "stream")},
    "input": [_CODEX_ITEM],
    "tool_choice": {"auto"},
    "parallel_tool_calls": bool,
    "reasoning": {"effort": str, "summary": str, "context": {"all_turns"}},
    "include": [{"reasoning.encrypted_content"}],
    "text": {"verbosity": str},
    "prompt_cache_key": str,
    "client_metadata": dict.fromkeys((*_CODEX_IDS, *_CODEX_LABELS), str),
}

# What agents' libraries send

_AGENT_PART = PART.plus(input_text=BREAKPOINT, input_image=BREAKPOINT, input_file={**BREAKPOINT, "detail": str})
_AGENT_CONTENT = (str, [_AGENT_PART])
_CALL_FIELDS: Fields = {"id": str, "call_id": str, "name": str, "namespace": str, "status": str, **DIRECT_CALLER}
_CLIENT_TOOL = TOOL.plus(function=TOOL_OPTIONS | {"output_schema": ANY}, custom=TOOL_OPTIONS | CUSTOM_TOOL)
_AGENT_TOOL = _CLIENT_TOOL.plus(namespace={"name": str, "description": str, "tools": [_CLIENT_TOOL]})
_AGENT_ITEM = ITEM.plus(
    message={"content": _AGENT_CONTENT},
    reasoning={"status": str},
    function_call=_CALL_FIELDS,
    function_call_output=_CALL_FIELDS | {"output": _AGENT_CONTENT},
    custom_tool_call=_CALL_FIELDS | {"input": str},
    custom_tool_call_output=_CALL_FIELDS | {"output": _AGENT_CONTENT},
    additional_tools={"id": str, "role": str, "tools": [_AGENT_TOOL]},
    compaction={"id": str, "encrypted_content": str},
)
_AGENT_TOOL_CHOICE = _CLIENT_TOOL.plus(allowed_tools={"mode": str, "tools": [_CLIENT_TOOL]})
AGENT: Fields = SHAPE | {
    **OPENAI,
    "input": (str, [_AGENT_ITEM]),
    "tools": [_AGENT_TOOL],
    "tool_choice": (SHAPE["tool_choice"], _AGENT_TOOL_CHOICE),
    "reasoning": {"effort": str, "summary": str, "generate_summary": str, "context": str, "mode": {"standard"}},
    "text": {"verbosity": str, "format": OUTPUT_FORMAT},
    "include": [str],  # it adds to the reply, and starts no tool
    "context_management": [{"type": {"compaction"}, "compact_threshold": int}],
    "image": {"context_compression": str},
    "max_tool_calls": int,
    "truncation": str,
    "background": {False},
}
