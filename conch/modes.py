"""Defines the two ways of answering. A mode chooses part of the prompt, the tools on offer and the effort."""

from dataclasses import dataclass
from typing import Literal

Effort = Literal["default", "low"]  # each dialect says what `low` is to its provider


@dataclass(frozen=True)
class AnswerMode:
    name: str
    effort: Effort
    tools: frozenset[str] | None = None  # `None` is all of them, and the apps'


ADAPTIVE = AnswerMode("adaptive", "default")
QUICK = AnswerMode("quick", "low", frozenset({"search", "fetch", "edit_draft", "remember", "recall"}))
MODES = {mode.name: mode for mode in (ADAPTIVE, QUICK)}
