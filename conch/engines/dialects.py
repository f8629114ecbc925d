"""How the providers differ, as data."""

from dataclasses import dataclass, field
from typing import Any

from conch.schemas import SchemaDialect

_CHAT = "chat:ChatEngine"


@dataclass(frozen=True)
class Dialect:
    engine: str
    schemas: SchemaDialect = field(default_factory=SchemaDialect)
    low_effort: dict[str, Any] = field(default_factory=dict)  # the request's options in quick mode
    # The rest is for Chat Completions.
    options: dict[str, Any] = field(default_factory=dict)
    reasoning_field: str | None = None  # where a model's own reasoning is sent back
    reasoning_required: bool = False  # on every assistant message, if only as ""
    user_after_tool: bool = True  # whether a user message may follow a tool's directly


_USAGE = {"stream_options": {"include_usage": True}}
_WITH_REFS = SchemaDialect(recursive_refs=True)
_LOW = {"effort": "low"}
_STEADY = {"temperature": 0.3}  # where only some of a provider's models take an effort, and the others reject it

DIALECTS = {
    "anthropic": Dialect("anthropic:AnthropicEngine", low_effort={"output_config": _LOW}),
    "openai": Dialect("responses:ResponsesEngine", _WITH_REFS, {"reasoning": _LOW}),
    "gemini": Dialect("gemini:GeminiEngine", _WITH_REFS, {"thinking_config": {"thinking_level": "LOW"}}),
    "deepseek": Dialect(
        _CHAT, low_effort=_STEADY, options=_USAGE, reasoning_field="reasoning_content", reasoning_required=True
    ),
    "mistral": Dialect(_CHAT, low_effort=_STEADY, user_after_tool=False),
    "openrouter": Dialect(_CHAT, low_effort={"reasoning": _LOW}, options=_USAGE, reasoning_field="reasoning_details"),
    "ollama": Dialect(_CHAT, SchemaDialect(structure_only=True), _STEADY, _USAGE, reasoning_field="reasoning"),
    "compatible": Dialect(_CHAT, options=_USAGE),  # an unknown server may reject any option
    "claude-code": Dialect("claude_code:ClaudeCodeEngine", low_effort=_LOW),
    "codex": Dialect("codex:CodexEngine", _WITH_REFS, _LOW),
}
