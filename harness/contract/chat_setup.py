"""Defines what an experiment pins around one turn, so that only the model and Conch can change the answer."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Mode = Literal["adaptive", "quick"]


class Pinned(BaseModel):
    """Rejects unknown fields, since a dataset's author writes it and may misspell one."""

    model_config = ConfigDict(extra="forbid")


class SearchResult(Pinned):
    """Holds one result that every search gives."""

    title: str = Field(min_length=1)
    url: str = Field(pattern=r"^https?://\S+$")
    snippet: str = ""
    page: str | None = Field(default=None, description="What `fetch` gives for `url`. Default: the title and snippet.")


class Edit(Pinned):
    """Holds one call of `edit_draft` in the earlier chat."""

    find: str = Field(min_length=1)
    replace: str


class Message(Pinned):
    """Holds one message of the earlier chat."""

    role: Literal["user", "assistant"]
    text: str = Field(pattern=r"\S")
    edits: list[Edit] = Field(default=[], description="The assistant's calls of `edit_draft`, made before its text.")


class ChatSetup(Pinned):
    """Pins an item's mode, date, search results and earlier chat. With one, Conch has search and the blocks."""

    mode: Mode = "adaptive"
    today: date = date(2026, 9, 14)
    results: list[SearchResult] = Field(default=[], description="What every search gives.")
    history: list[Message] = Field(default=[], description="The chat before the script's first turn.")
