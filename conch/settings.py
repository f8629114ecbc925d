"""Says how one Conch is set up. Nothing else changes its prompt: it reads no clock and no environment variable."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from conch.model import Effort
from conch.schemas import Schema
from conch.tools.base import Tool
from conch.tools.terminal import Terminal
from conch.tools.web import SearchProvider


@dataclass(frozen=True)
class AnswerMode:
    """A way of answering, which chooses part of the prompt, the tools on offer and the effort."""

    name: str
    effort: Effort
    tools: frozenset[str] | None = None  # `None` is all of them, and the apps'


ADAPTIVE = AnswerMode("adaptive", "default")
QUICK = AnswerMode("quick", "low", frozenset({"search", "fetch", "edit_draft", "remember", "recall"}))
MODES = {mode.name: mode for mode in (ADAPTIVE, QUICK)}


@dataclass(frozen=True)
class ConchSettings:
    mode: AnswerMode = ADAPTIVE
    today: date | None = None
    search: SearchProvider | None = None
    blocks: bool = False  # whether the client can show related questions, source cards and drafts
    system: str | None = None  # the whole system prompt, in place of Conch's
    tools: Collection[str] | None = None  # which of Conch's own tools are offered, in place of the mode's choice
    functions: Sequence[Tool] = ()  # the caller's own tools, which are always offered
    response_schema: Schema | None = None  # which the provider holds each answer to
    descriptions: Mapping[str, str] = field(default_factory=dict)  # by either of a tool's names
    raw_calls: bool = False  # an app gets each call as it was sent, and judges the arguments itself
    persons_tools: Collection[str] = ()  # functions and apps' tools that are the person's, and not the model's
    terminal: Terminal | None = None  # where `shell` and the file tools act, in place of the workspace

    @property
    def verbatim(self) -> bool:
        """Say whether both the prompt and the tools are the user's, in which case Conch adds no words of its own."""
        return self.system is not None and self.tools is not None
