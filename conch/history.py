"""Holds a chat in no provider's format, so that it can move between any two engines."""

import base64
from dataclasses import dataclass, field, replace
from typing import Any

from conch.model import EngineModel


@dataclass(frozen=True)
class Image:
    """A picture or, in a person's message, a PDF file."""

    data: bytes
    media_type: str = "image/png"
    name: str = ""  # of an attachment. No model is sent it, since it may give the answer away

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class Result:
    text: str
    images: tuple[Image, ...] = ()
    failed: bool = False
    not_run: bool = False  # the call was refused or not valid, so its tool never got it

    def seen_by(self, model: EngineModel) -> "Result":
        """Return the result without its images if the model cannot see.

        The chat keeps the images, since a later model may see.
        """
        return self if model.sees else replace(self, images=())


@dataclass
class Call:
    id: str
    name: str
    sent: Any  # the arguments as the model gave them: JSON text or a value
    arguments: dict[str, Any] = field(default_factory=dict)  # after repair
    repairs: list[str] = field(default_factory=list)
    # Providers reject a call with no result, so one that a limit cut off has this.
    result: Result = Result("Not run: the turn ended first.", failed=True)


@dataclass
class UserMessage:
    text: str
    images: tuple[Image, ...] = ()


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    author: str = ""
    # The reply in its provider's own format, with reasoning and signatures. Only its author may replay it.
    native: Any = None
    commentary: str = ""  # what it told the person on the way, which is never the answer

    @property
    def said(self) -> str:
        return "\n".join(filter(None, (self.commentary, self.text)))


History = list[UserMessage | Reply]
