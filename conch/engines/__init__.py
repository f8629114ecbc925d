"""Holds the engines, one for each way of talking to a model."""

import importlib

from conch.engines.base import Engine
from conch.engines.dialects import DIALECTS
from conch.model import EngineModel

_ENGINES = {
    "anthropic": "AnthropicEngine",
    "chat": "ChatEngine",
    "claude_code": "ClaudeCodeEngine",
    "codex": "CodexEngine",
    "gemini": "GeminiEngine",
    "responses": "ResponsesEngine",
}


def engine_for(model: EngineModel) -> Engine:
    # By name, because an SDK takes about a second to import and a chat needs only one.
    wire = DIALECTS[model.provider].wire
    engine: Engine = getattr(importlib.import_module(f"conch.engines.{wire}"), _ENGINES[wire])(model)
    return engine
