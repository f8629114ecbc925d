"""Allows what Claude Code and Codex send beyond the plain wire formats, in the versions that images/ locks."""

from dataclasses import replace

from harness.gateway.wires import anthropic, responses
from harness.gateway.wires.shapes import EMPTY_LIST, CommaList

# A beta can change the price or add a server-side tool, so each is named. Which are sent depends on the model.
CLAUDE_CODE_BETAS = ("claude-code-20250219", "interleaved-thinking-2025-05-14", "effort-2025-11-24")

# Claude Code sends a reply's blocks back whole.
_CLAUDE_CODE_BLOCK = anthropic.BLOCK.plus(text={"citations": EMPTY_LIST}, tool_use={"caller": {"type": {"direct"}}})
_CLAUDE_CODE_FIELDS = ("model", "system", "tools", "max_tokens", "stream", "output_config", "thinking")

CLAUDE_CODE = replace(
    anthropic.ANTHROPIC,
    targets=["/v1/messages?beta=true"],
    headers=anthropic.ANTHROPIC.headers | {"anthropic-beta": CommaList(*CLAUDE_CODE_BETAS)},
    shape={
        **{name: anthropic.SHAPE[name] for name in _CLAUDE_CODE_FIELDS},
        "messages": [{"role": str, "content": (str, [_CLAUDE_CODE_BLOCK])}],
        "metadata": {"user_id": str},
    },
)

_CODEX_NAMESPACE = {"name": str, "description": str, "tools": [responses.TOOL]}
_CODEX_ITEM = responses.ITEM.plus(
    # For its newer models Codex sends the tools as an item, in a namespace.
    additional_tools={"id": str, "role": str, "tools": [responses.TOOL.plus(namespace=_CODEX_NAMESPACE)]},
    function_call={"namespace": str},
    function_call_output={"id": str},
    # A call to a removed tool. The approver has already refused it, so it is not refused again here.
    custom_tool_call={"id": str, "call_id": str, "name": str, "input": str, "status": str},
    custom_tool_call_output={"id": str, "call_id": str, "output": str},
)
_CODEX_IDS = ("session_id", "thread_id", "turn_id", "root_turn_id")
_CODEX_LABELS = ("x-codex-installation-id", "x-codex-window-id", "x-codex-turn-metadata")

CODEX = replace(
    responses.RESPONSES,
    headers={
        **dict.fromkeys(("originator", "session-id", "thread-id"), str),
        "x-codex-beta-features": {"remote_compaction_v2"},
        "x-openai-internal-codex-responses-lite": {"true"},
    },
    shape={
        **{name: responses.SHAPE[name] for name in ("model", "tools", "store", "stream")},
        "input": [_CODEX_ITEM],
        "tool_choice": {"auto"},
        "parallel_tool_calls": bool,
        "reasoning": {"effort": str, "summary": str, "context": {"all_turns"}},
        "include": [{"reasoning.encrypted_content"}],
        "text": {"verbosity": str},
        "prompt_cache_key": str,
        "client_metadata": dict.fromkeys((*_CODEX_IDS, *_CODEX_LABELS), str),
    },
)
