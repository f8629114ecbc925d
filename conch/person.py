"""What Conch needs from the person who uses it."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Protocol

from conch.tools.base import Tool

if TYPE_CHECKING:
    from playwright.async_api import Page


class Person(Protocol):
    async def answer_card(self, question: str, options: list[str]) -> str: ...

    async def take_over(self, page: "Page", reason: str) -> str:
        """Uses the browser, then hands it back with a word for the model."""


class Approver(Protocol):
    @property
    def origins(self) -> Collection[str] | None:
        """Where a page or a fetch may send requests, as `scheme://host:port`. `None` is anywhere."""

    def refusal(self, name: str, tool: Tool | None, arguments: dict[str, Any]) -> str | None:
        """Why this call may not run, or `None` to approve it. `tool` is `None` for a name Conch does not know."""


class BypassPermissions:
    origins = None

    def refusal(self, name: str, tool: Tool | None, arguments: dict[str, Any]) -> None:
        return None
