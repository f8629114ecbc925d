"""Defines what Conch needs from the person who uses it."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Protocol

from conch.tools.base import Tool

if TYPE_CHECKING:
    from playwright.async_api import Page


class Person(Protocol):
    async def answer_card(self, question: str, options: list[str]) -> str: ...

    async def fill_form(self, question: str, schema: dict[str, Any]) -> dict[str, Any] | None:
        """Return the person's values for a form that an app asks them to fill in, or `None` if they decline."""

    async def take_over(self, page: "Page", reason: str) -> str:
        """Use the browser, then hand it back with a word for the model."""


class Approver(Protocol):
    @property
    def origins(self) -> Collection[str] | None:
        """Return where a page or a fetch may send requests, as `scheme://host:port`. `None` is anywhere."""

    def refusal(self, name: str, tool: Tool | None, arguments: dict[str, Any]) -> str | None:
        """Say why a call may not run, or return `None` to approve it. `tool` is `None` for an unknown name."""


class BypassPermissions:
    origins = None

    def refusal(self, name: str, tool: Tool | None, arguments: dict[str, Any]) -> None:
        return
