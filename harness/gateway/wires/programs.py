"""What Claude Code and Codex send beyond the plain wire formats, in the versions that images/ locks."""

import re
from dataclasses import replace

from harness.gateway.wires.anthropic import ANTHROPIC, BLOCK
from harness.gateway.wires.responses import ITEM, RESPONSES, TOOL

# A beta can change the price or add a server-side tool, so each is named. Which are sent depends on the model.
_BETA = "(claude-code-20250219|interleaved-thinking-2025-05-14|effort-2025-11-24)"

# Claude Code sends a reply's blocks back whole.
_CLAUDE_BLOCK = BLOCK.plus(
    text=BLOCK.shapes["text"] | {"citations": [set()]},
    tool_use=BLOCK.shapes["tool_use"] | {"caller": {"type": {"direct"}}},
)

CLAUDE_CODE = replace(
    ANTHROPIC,
    targets=["/v1/messages?beta=true"],
    headers={**ANTHROPIC.headers, "anthropic-beta": re.compile(rf"{_BETA}(,{_BETA})*\Z")},
    shape={
        **{name: ANTHROPIC.shape[name] for name in ("model", "system", "tools", "max_tokens", "stream")},
        "messages": [{"role": str, "content": (str, [_CLAUDE_BLOCK])}],
        "output_config": {"effort": str},
        "thinking": {"type": {"adaptive", "enabled"}, "budget_tokens": int},
        "metadata": {"user_id": str},
    },
)

_CODEX_ITEM = ITEM.plus(
    # For its newer models Codex sends the tools as an item, in a namespace.
    additional_tools={
        "id": str,
        "role": str,
        "tools": [TOOL.plus(namespace={"name": str, "description": str, "tools": [TOOL]})],
    },
    function_call=ITEM.shapes["function_call"] | {"namespace": str},
    function_call_output=ITEM.shapes["function_call_output"] | {"id": str},
    # A call to a removed tool. The approver has already refused it, so it is not refused again here.
    custom_tool_call={"id": str, "call_id": str, "name": str, "input": str, "status": str},
    custom_tool_call_output={"id": str, "call_id": str, "output": str},
)
_CODEX_IDS = ("session_id", "thread_id", "turn_id", "root_turn_id")
_CODEX_LABELS = ("x-codex-installation-id", "x-codex-window-id", "x-codex-turn-metadata")

CODEX = replace(
    RESPONSES,
    headers={
        **dict.fromkeys(("originator", "session-id", "thread-id"), str),
        "x-codex-beta-features": {"remote_compaction_v2"},
        "x-openai-internal-codex-responses-lite": {"true"},
    },
    shape={
        **{name: RESPONSES.shape[name] for name in ("model", "tools", "store", "stream")},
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
