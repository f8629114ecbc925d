"""Defines what Conch tells its listener while it works, and how a turn ends early."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from conch.history import Call, Reply, UserMessage
from conch.process_log import ProcessLog


@dataclass(frozen=True)
class Called:
    """The model made a call, which has not been approved yet."""

    call: Call


@dataclass(frozen=True)
class Answered:
    call: Call


@dataclass(frozen=True)
class Refused:
    """A call, or a request that it led to, was not allowed."""

    tool: str
    reason: str


@dataclass(frozen=True)
class Note:
    """Reports a condition that is neither a message nor a call."""

    name: Literal[
        "trimmed", "blind", "described", "draft", "blocked", "browser-crash", "app-crash", "app-list", "elicitation"
    ]
    text: str


@dataclass(frozen=True)
class AppStarted:
    """An app is being started. Its stderr collects in `log`."""

    name: str
    log: ProcessLog


ConchEvent = UserMessage | Reply | Called | Answered | Refused | Note | AppStarted
Listener = Callable[[ConchEvent], None]

Cause = Literal["step-limit", "time-limit", "context-limit", "bad-reply", "provider-failed", "app-failed"]


class Stopped(Exception):
    """The turn ended without an answer, and why."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
