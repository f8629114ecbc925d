"""What Conch tells its listener while it works, and how a turn ends early."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from conch.history import Call, Reply, UserMessage


@dataclass(frozen=True)
class Called:
    call: Call


@dataclass(frozen=True)
class Answered:
    call: Call


@dataclass(frozen=True)
class Refused:
    tool: str
    reason: str


@dataclass(frozen=True)
class Note:
    name: Literal["trimmed", "blind", "described", "draft", "blocked", "browser-crash", "app-crash"]
    text: str


Event = UserMessage | Reply | Called | Answered | Refused | Note
Listener = Callable[[Event], None]

Cause = Literal["step-limit", "time-limit", "context-limit", "bad-reply", "provider-failed", "app-failed"]


class Stopped(Exception):
    """The turn ended without an answer."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
