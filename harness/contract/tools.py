"""Names Conch's own tools for the host, which cannot import Conch, and describes the tools that a cell offered."""

import difflib
from collections.abc import Sequence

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


class OfferedTools(RootModel[list[OfferedTool]]):
    """`tools.json`: every tool that the model was offered."""


def suggestion(name: str, known: Sequence[str]) -> str:
    """Return a sentence that gives the tool's name nearest to a mistyped one, or else the choices."""
    nearest = difflib.get_close_matches(name, known, n=1) or difflib.get_close_matches(name.lower(), known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(known) > 30 else ""
    return f"Choose from: {', '.join(known[:30]) or 'nothing'}{more}."
