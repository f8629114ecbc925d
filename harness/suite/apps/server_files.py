"""Reads the files that list a suite's MCP servers, as Claude Desktop, Claude Code, Cursor and VS Code write them."""

import re
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from harness.errors import UsageError
from harness.store.files import first_problem, read_text

# If two files name the same server, the earlier one's entry is used.
SERVER_FILES = ("mcp.json", ".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", "claude_desktop_config.json")

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


class ServerEntry(BaseModel):
    """Holds one server as it is written. Fields that only another client knows are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = ""
    args: list[str] | None = None
    cwd: str | None = None
    env: dict[str, str | bool | None] | None = None
    later_tools: list[str] = Field(default=[], alias="laterTools")
    env_file: str | None = Field(default=None, alias="envFile")
    protocol_version: str | None = Field(default=None, alias="protocolVersion")
    url: str = Field(default="", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] | None = None
    type: Any = Field(default=None, validation_alias=AliasChoices("type", "transport"))
    parallel: bool = False
    disabled: bool = False
    enabled: bool = True


class _ServerFile(BaseModel):
    servers: dict[str, ServerEntry] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


def read_entries(path: Path) -> dict[str, ServerEntry]:
    """Return a file's entries by name. It may have comments and trailing commas. Raises `UsageError` if damaged."""
    text = read_text(path)
    for extra in (_COMMENT, _TRAILING_COMMA):
        text = extra.sub(_blank_unless_string, text)
    try:
        return _ServerFile.model_validate_json(text).servers
    except ValidationError as error:
        raise UsageError(f'{path} is not a file with an "mcpServers" object: {first_problem(error)}.') from None


def _blank_unless_string(found: re.Match[str]) -> str:
    """Put spaces in place of what was found, so that an error still names the right line and column."""
    return found[1] or re.sub(r"[^\n]", " ", found[0])
