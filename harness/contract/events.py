"""Defines what a cell records: its events, what Conch stored, and what the fixtures received."""

from collections.abc import Iterable
from operator import not_
from typing import Any, Literal

from pydantic import BaseModel, Field

from harness.contract.roles import Role

EVENTS = "events.jsonl"
STATE = "state.json"
TOOLS = "tools.json"
LOGS = "logs.txt"  # what the site and the apps printed
VERSIONS = "versions.txt"  # of the packages that were installed for the apps
RECEIVED = "received.jsonl"

COMMENTARY = "commentary"
EventKind = Literal["history", "user", "reply", "call", "refusal", "result", "note", "end"]


class Event(BaseModel):
    """One line of `events.jsonl`. Fields that a kind does not use keep their defaults.

    history  before the first turn, the `user` or `assistant` in `name` said `text`. The suite wrote it
    user     the person said `text`, and sent the `attachments`, of which the pictures are in `images`
    reply    the model said `text`, perhaps after `reasoning`; its calls follow. If `name` is `commentary`, it was
             said on the way, and is not the answer
    call     the model called the tool `name` with `arguments`, after these `repairs`
    refusal  the approver refused the tool `name`, because of `text`
    result   the call gave `text` and `images`; `failed` when it was an error; `not_run` if no tool got it
    note     Conch reports the condition `name`, such as `trimmed` or `browser-crash`, in `text`
    end      the script ended for the cause `name`, explained by `text`
    """

    kind: EventKind
    at: float = Field(default=0, allow_inf_nan=False, description="Seconds since the cell started.")
    role: Role = Field(default="tested", description="Whose turn it was. `user` marks a simulated user's own calls.")
    name: str = ""
    text: str = ""
    reasoning: str = ""
    call_id: str = ""
    arguments: dict[str, Any] = {}
    repairs: list[str] = []
    images: list[str] = Field(default=[], description="Names of files beside `events.jsonl`.")
    attachments: list[str] = Field(default=[], exclude_if=not_, description="Paths within the suite.")
    failed: bool = False
    not_run: bool = False
    from_gateway: bool = Field(default=False, exclude_if=not_, description="Read from an agent's requests and replies.")

    @property
    def is_shown_reply(self) -> bool:
        """What an agent's model tells the agent is only a draft, which it may check or change before anyone sees it."""
        return self.kind == "reply" and not self.from_gateway


def ending(events: Iterable[Event]) -> Event | None:
    """Return the event that ended the script, or `None` if the cell did not get that far."""
    return next((event for event in events if event.kind == "end"), None)


class Card(BaseModel):
    question: str
    options: list[str]
    answer: str


class Handoff(BaseModel):
    reason: str
    url: str


class State(BaseModel):
    """What Conch had stored in its home when the cell ended."""

    memories: list[str] = []
    cards: list[Card] = []
    handoffs: list[Handoff] = []


class Received(BaseModel):
    fixture: str = Field(description="`site`, or an app's name.")
    action: str = Field(description="`POST /path`, or a tool's name.")
    data: dict[str, Any] = {}
