"""What an experiment pins around one turn, so that only the model and Conch's own code can change the answer."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Mode = Literal["adaptive", "quick"]


class Pinned(BaseModel):
    model_config = ConfigDict(extra="forbid")


class SearchResult(Pinned):
    title: str = Field(min_length=1)
    url: str = Field(pattern=r"^https?://\S+$")
    snippet: str = ""
    page: str | None = Field(default=None, description="What `fetch` gives for `url`. Default: the title and snippet.")


class Edit(Pinned):
    find: str = Field(min_length=1)
    replace: str


class Message(Pinned):
    role: Literal["user", "assistant"]
    text: str = Field(pattern=r"\S")
    edits: list[Edit] = Field(default=[], description="The assistant's calls of `edit_draft`, made before its text.")


class ChatSetup(Pinned):
    """With a scene, Conch has search and the blocks."""

    mode: Mode = "adaptive"
    today: date = date(2026, 9, 14)
    results: list[SearchResult] = Field(default=[], description="What every search gives.")
    history: list[Message] = Field(default=[], description="The chat before the script's first turn.")
