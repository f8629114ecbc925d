"""How the providers differ, as data."""

from dataclasses import dataclass, field
from typing import Any

from conch.schemas import SchemaDialect

_CHAT = "chat:ChatEngine"


@dataclass(frozen=True)
class Dialect:
    engine: str
    schemas: SchemaDialect = field(default_factory=SchemaDialect)
    # The rest is for Chat Completions.
    options: dict[str, Any] = field(default_factory=dict)
    reasoning_field: str | None = None  # where a model's own reasoning is sent back
    reasoning_required: bool = False  # on every assistant message, if only as ""
    user_after_tool: bool = True  # whether a user message may follow a tool's directly


_USAGE = {"stream_options": {"include_usage": True}}
_WITH_REFS = SchemaDialect(recursive_refs=True)

DIALECTS = {
    "anthropic": Dialect("anthropic:AnthropicEngine"),
    "openai": Dialect("responses:ResponsesEngine", _WITH_REFS),
    "gemini": Dialect("gemini:GeminiEngine", _WITH_REFS),
    "deepseek": Dialect(_CHAT, options=_USAGE, reasoning_field="reasoning_content", reasoning_required=True),
    "mistral": Dialect(_CHAT, user_after_tool=False),
    "openrouter": Dialect(_CHAT, options=_USAGE, reasoning_field="reasoning_details"),
    "ollama": Dialect(_CHAT, SchemaDialect(structure_only=True), _USAGE, reasoning_field="reasoning"),
    "compatible": Dialect(_CHAT, options=_USAGE),
    "claude-code": Dialect("claude_code:ClaudeCodeEngine"),
    "codex": Dialect("codex:CodexEngine", _WITH_REFS),
}
