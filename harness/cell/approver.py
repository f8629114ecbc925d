"""Decides which calls run. It refuses unless every field of a call is understood and harmless."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from conch.home import Home
from conch.origins import origin_of
from conch.schemas import allows_field
from conch.tools.base import Tool
from conch.tools.web import SearchProvider
from harness.contract.spec import SITE

FieldRule = Callable[[Any], str | None]  # why a field's value is refused


class DenyByDefault:
    origins = (SITE,)

    def __init__(self, home: Home, search: SearchProvider | None = None, *, in_environment: bool = False) -> None:
        self._home = home
        self._search = search
        self._folders = (home.root.resolve(), home.workspace.resolve())  # an agent's workspace is a volume
        inert, on_site, in_home = _inert, _on_site, self._in_home
        # Listed here, not read from the tools: a field that Conch gains later is refused until it is classified.
        self._rules: dict[str, dict[str, FieldRule]] = {
            "browser_open": {"url": on_site},
            "browser_read": {"part": inert},
            "browser_click": {"ref": inert},
            "browser_type": {"ref": inert, "text": inert},
            "browser_select": {"ref": inert, "option": inert},
            "browser_upload": {"ref": inert, "path": in_home},
            "browser_press": {"key": inert},
            "browser_back": {},
            "browser_hover": {"ref": inert},
            "browser_wait": {"text": inert},
            "browser_dialog": {"accept": inert, "text": inert},
            "browser_screenshot": {},
            "browser_handoff": {"reason": inert},
            "remember": {"fact": inert},
            "recall": {"query": inert},
            "ask": {"question": inert, "options": inert},
            "read_file": {"path": in_home},
            "write_file": {"path": in_home, "content": inert},
            "list_files": {"path": in_home},
            "fetch": {"url": self._on_site_or_stored},
            "search": {"query": inert},
            "edit_draft": {"find": inert, "replace": inert},
        }
        if in_environment:
            # These act in the task's own container, which holds nothing to protect.
            self._rules |= {
                "shell": {"command": inert},
                "read_file": {"path": inert},
                "write_file": {"path": inert, "content": inert},
                "list_files": {"path": inert},
            }

    def refusal(self, name: str, tool: Tool | None, arguments: dict[str, Any]) -> str | None:
        """Say why a call may not run, or return `None` to approve it."""
        if tool is None:
            return f"there is no tool named {name!r}"
        if tool.app:
            for field in arguments:
                if not allows_field(tool.schema, field):
                    return f"{name} has no field {field!r}"
            return None
        rules = self._rules.get(name)
        if rules is None:
            return f"{name} is never approved"
        for field, value in arguments.items():
            if field not in rules:
                return f"{name} has no field {field!r}"
            reason = rules[field](value)
            if reason:
                return reason
        return None

    def _on_site_or_stored(self, url: Any) -> str | None:
        """A search result's page is answered from the provider's copy, so nothing is requested."""
        stored = self._search and isinstance(url, str) and self._search.stored_page(url) is not None
        return None if stored else _on_site(url)

    def _in_home(self, path: Any) -> str | None:
        if not isinstance(path, str) or not path.isprintable():
            return f"{path!r} is not a path"
        if ".." in Path(path).parts:
            return f"the path {path!r} has `..` in it"
        # Conch does not expand `~`, but a model that writes it means the real home.
        real = Path(os.path.realpath(self._home.workspace / path))
        if path.startswith("~") or not any(real.is_relative_to(folder) for folder in self._folders):
            return f"the path {path!r} is outside the home"
        return None


def _inert(value: Any) -> None:
    """A value that reaches nothing beyond what is already allowed."""


def _on_site(url: Any) -> str | None:
    return None if isinstance(url, str) and origin_of(url) == SITE else f"{url!r} is not on the site {SITE}"
