"""Defines a run's record of the prompts that it sent, by which a later run can say what changed."""

import hashlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

MAX_TEXT = 100_000  # characters of one text. A longer one is known by its digest alone.
MAX_TOTAL = 8_000_000

Kind = Literal["prompt", "system prompt", "servers", "tools", "instructions"]


class Slot(NamedTuple):
    """Names one text of a task. Two runs' texts are compared only if they fill the same slot."""

    task: str
    kind: Kind
    column: str = ""  # if it is particular to one
    values: str = ""  # which drawn values it may hold, so that those of another seed are no change


class SentText(BaseModel):
    text: str | None = Field(default=None, description="`null` if it is private or too long.")
    slots: list[Slot] = []


class Sent:
    """Gathers the texts of a run. Each is kept once, under its digest."""

    def __init__(self, *stored: dict[str, SentText]) -> None:
        self.digests: dict[Slot, str] = {}
        self.texts: dict[str, str] = {}
        self._room = MAX_TOTAL
        for texts in stored:
            for digest, one in texts.items():
                self._keep(one.slots, digest, one.text)

    def add(self, slot: Slot, text: str, shown: str | None) -> None:
        """`shown` is the text as it may be stored, if at all."""
        self._keep([slot], hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12], shown)

    def _keep(self, slots: Iterable[Slot], digest: str, text: str | None) -> None:
        self.digests.update(dict.fromkeys(slots, digest))
        if text is not None and digest not in self.texts and len(text) <= min(MAX_TEXT, self._room):
            self.texts[digest] = text.encode(errors="replace").decode()
            self._room -= len(text)

    def stored(self) -> dict[str, SentText]:
        stored: dict[str, SentText] = {}
        for slot, digest in self.digests.items():
            if digest not in stored:
                stored[digest] = SentText(text=self.texts.get(digest))
            stored[digest].slots.append(slot)
        return stored
