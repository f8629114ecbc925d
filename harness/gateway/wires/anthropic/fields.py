"""What a cell may send in Anthropic Messages."""

from harness.gateway.wires.shapes import (
    ANY,
    DIRECT_CALLER,
    EMPTY_LIST,
    NUMBER,
    OUTPUT_FORMAT,
    SAMPLING,
    TOOL_OPTIONS,
    CommaList,
    Fields,
    Tagged,
)

CACHE: Fields = {"cache_control": {"type": {"ephemeral"}, "ttl": str}}
TEXT: Fields = {"text": str, **CACHE}
MEDIA = Tagged("type", text=TEXT, image={"source": Tagged("type", base64={"media_type": str, "data": str}), **CACHE})
BLOCK = MEDIA.plus(
    document={"source": Tagged("type", base64={"media_type": str, "data": str})},
    thinking={"thinking": str, "signature": str},
    redacted_thinking={"data": str},
    tool_use={"id": str, "name": str, "input": ANY, **CACHE},
    tool_result={"tool_use_id": str, "content": (str, [MEDIA]), "is_error": bool, **CACHE},
)
TOOL = Tagged("type", "custom", custom={"name": str, "description": str, "input_schema": ANY, **CACHE})

SHAPE: Fields = {
    "model": str,
    "system": (str, [Tagged("type", text=TEXT)]),
    "messages": [{"role": str, "content": (str, [BLOCK])}],
    "tools": [TOOL],
    "tool_choice": {"type": {"auto", "none"}},
    "output_config": {"effort": str, "format": OUTPUT_FORMAT},
    "thinking": {"type": str, "budget_tokens": int, "display": str},
    "max_tokens": int,
    "temperature": NUMBER,
    "stream": bool,
    **CACHE,
}
HEADERS: Fields = {"anthropic-version": str, "anthropic-beta": CommaList("thinking-display-updates-2026-08-18")}
COSTLY = (
    "service_tier",
    "speed",
    "inference_geo",
    "headers.anthropic-beta.fast-mode-*",
    "headers.anthropic-beta.context-1m-*",
)

# What Claude Code sends, in the version that images/ locks

# A beta can change the price or add a server-side tool, so each is named. Which are sent depends on the model.
_CLAUDE_CODE_BETAS = ("claude-code-20250219", "interleaved-thinking-2025-05-14", "effort-2025-11-24")

# Claude Code sends a reply's blocks back whole.
_CLAUDE_CODE_BLOCK = BLOCK.plus(text={"citations": EMPTY_LIST}, tool_use=DIRECT_CALLER)
_CLAUDE_CODE_FIELDS = ("model", "system", "tools", "max_tokens", "stream", "thinking")

CLAUDE_CODE_HEADERS = HEADERS | {"anthropic-beta": CommaList(*_CLAUDE_CODE_BETAS)}
CLAUDE_CODE: Fields = {
    **{name: SHAPE[name] for name in _CLAUDE_CODE_FIELDS},
    "messages": [{"role": str, "content": (str, [_CLAUDE_CODE_BLOCK])}],
    "output_config": {"effort": str},
    "metadata": {"user_id": str},
}

# What agents' libraries send

_BETAS = CommaList(
    *_CLAUDE_CODE_BETAS,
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
_CITABLE: Fields = {"title": str, "citations": {"enabled": bool}, **CACHE}
_AGENT_MEDIA = MEDIA.plus(
    text={"citations": ANY},
    image={"transformations": {"oversized_image": str}},
    document={
        "source": Tagged("type", base64=_INLINE_SOURCE, text=_INLINE_SOURCE, content={"content": (str, [MEDIA])}),
        "context": str,
        **_CITABLE,
    },
    search_result={"source": str, "content": [MEDIA], **_CITABLE},  # the client's own, given in full
    tool_reference={"tool_name": str, **CACHE},
)
_AGENT_BLOCK = BLOCK.plus(
    **_AGENT_MEDIA.kinds,
    tool_use=DIRECT_CALLER,
    tool_result={"content": (str, [_AGENT_MEDIA]), "status": str},
)
_AGENT_TOOL = TOOL.plus(custom={**TOOL_OPTIONS, "strict": bool, "eager_input_streaming": bool, "input_examples": ANY})
AGENT_HEADERS = HEADERS | {"anthropic-beta": _BETAS}
AGENT: Fields = SHAPE | {
    **SAMPLING,
    "messages": [{"role": str, "content": (str, [_AGENT_BLOCK])}],
    "tools": [_AGENT_TOOL],
    "tool_choice": {"type": {"auto", "none", "any", "tool"}, "name": str, "disable_parallel_tool_use": bool},
    "output_format": OUTPUT_FORMAT,
    "context_management": {"edits": ANY},
    "metadata": {"user_id": str},
    "stop_sequences": [str],
    "service_tier": {"standard_only"},
    "speed": {"standard"},
}
