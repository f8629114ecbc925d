"""Names Conch's own tools for the host, which cannot import Conch, and describes the tools that a cell offered."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, Field, RootModel

CONCH_TOOLS = (
    "browser_open",
    "browser_read",
    "browser_click",
    "browser_type",
    "browser_select",
    "browser_upload",
    "browser_press",
    "browser_back",
    "browser_hover",
    "browser_wait",
    "browser_dialog",
    "browser_screenshot",
    "browser_handoff",
    "remember",
    "recall",
    "ask",
    "read_file",
    "write_file",
    "list_files",
    "fetch",
    "shell",
)
EXPERIMENT_TOOLS = ("search", "edit_draft")


class OfferedTool(BaseModel):
    """Names one tool that the model was offered. Conch renames a tool whose name is taken, or not valid everywhere."""

    name: str = Field(description="As the model was shown it, and as the events have it.")
    original_name: str = Field(description="As its server, or Conch, gave it.")
    app: str | None = Field(default=None, description="The server that offers it. Conch's own tools have none.")
    arguments: list[str] | None = Field(
        default=None, exclude_if=lambda names: names is None, description="Their names, if its schema lists them all."
    )


class OfferedTools(RootModel[list[OfferedTool]]):
    """`tools.json`: every tool that the model was offered."""


def declared_arguments(schema: dict[str, Any]) -> list[str] | None:
    """Return the names of a tool's arguments. A schema with none, or with any other keyword, may take more."""
    keywords = {keyword for keyword, value in schema.items() if value is not False}
    is_plain = keywords <= {"type", "properties", "required", "description", "title", "$schema", "$defs"}
    properties = schema.get("properties")
    return list(properties) if is_plain and properties and isinstance(properties, dict) else None


def unknown_argument(tool: str, names: Iterable[str], declared: list[str] | None) -> str | None:
    for name in names:
        if declared is not None and name not in declared:
            return f"The tool {tool!r} has no argument {name!r}, so no call can match. {suggestion(name, declared)}"
    return None


def suggestion(name: str, known: Sequence[str]) -> str:
    """Return a sentence that gives the tool's name nearest to a mistyped one, or else the choices."""
    nearest = difflib.get_close_matches(name, known, n=1) or difflib.get_close_matches(name.lower(), known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(known) > 30 else ""
    return f"Choose from: {', '.join(known[:30]) or 'nothing'}{more}."
