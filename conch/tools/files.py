"""Files in the workspace."""

import os
from pathlib import Path

from conch.home import Home
from conch.tools.base import TEXT, Tool, ToolError, tool

MAX_READ_BYTES = 1 << 20


def in_workspace(home: Home, path: str) -> Path:
    """The real path. The rest of the home is Conch's own state, which only its own tools may change."""
    real = Path(os.path.realpath(home.workspace / path))
    if not real.is_relative_to(home.workspace.resolve()):
        raise ToolError(f"{path} is outside the workspace")
    return real


def existing_file(home: Home, path: str) -> Path:
    if not (file := in_workspace(home, path)).is_file():
        raise ToolError(f"there is no file {path}; list_files shows what there is")
    return file


def file_tools(home: Home) -> list[Tool]:
    async def read_file(path: str) -> str:
        if (file := existing_file(home, path)).stat().st_size > MAX_READ_BYTES:
            raise ToolError(f"{path} is over {MAX_READ_BYTES >> 20} MiB")
        return file.read_text(encoding="utf-8-sig", errors="replace")

    async def write_file(path: str, content: str) -> str:
        file = in_workspace(home, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, encoding="utf-8")
        return f"Wrote {path}."

    async def list_files(path: str = ".") -> str:
        if not (folder := in_workspace(home, path)).is_dir():
            raise ToolError(f"there is no folder {path}")
        files = sorted(str(file.relative_to(home.workspace.resolve())) for file in folder.rglob("*") if file.is_file())
        return "\n".join(files) or "No files."

    return [
        tool(read_file, "Read a workspace file, by relative path.", path=TEXT),
        tool(write_file, "Write a workspace file, by relative path.", path=TEXT, content=TEXT),
        tool(list_files, "List the workspace's files, or those of a relative folder.", optional=("path",), path=TEXT),
    ]
