"""Reads, writes and lists files in the workspace."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from conch.home import Home
from conch.tools.base import TEXT, Tool, ToolError, tool

MAX_READ_BYTES = 1 << 20


def in_workspace(home: Home, path: str) -> Path:
    """Return a workspace path's real path. The rest of the home is Conch's own state, so it is refused."""
    real = Path(os.path.realpath(home.workspace / path))
    if not real.is_relative_to(home.workspace.resolve()):
        raise ToolError(f"{path} is outside the workspace")
    return real


def read_bytes(home: Home, path: str, limit: int) -> bytes:
    """Return a workspace file's bytes. Raises `ToolError` if it is missing, or longer than `limit`."""
    real = in_workspace(home, path)
    if not real.is_file():
        raise ToolError(f"there is no file {path}; list_files shows what there is")
    with _open(real, writing=False) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise ToolError(f"{path} is over {limit >> 20} MiB")
    return data


def write_bytes(home: Home, path: str, data: bytes) -> None:
    """Write a workspace file, and make its folders. Raises `ToolError` if it would be outside the workspace."""
    with _open(in_workspace(home, path), writing=True) as file:
        file.write(data)


def _open(real: Path, *, writing: bool) -> BinaryIO:
    with _folder(real.parent, make=writing) as folder:

        def opener(name: str, flags: int) -> int:
            return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=folder)

        return open(real.name, "wb" if writing else "rb", opener=opener)


@contextlib.contextmanager
def _folder(real: Path, *, make: bool = False) -> Iterator[int]:
    """Opens a real path part by part. Another program may share the workspace, and slip in a link after the check."""
    with contextlib.ExitStack() as stack:
        folder = None
        for part in real.parts:
            if make:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            folder = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        assert folder is not None
        yield folder


def file_tools(home: Home) -> list[Tool]:
    async def read_file(path: str) -> str:
        return read_bytes(home, path, MAX_READ_BYTES).decode("utf-8-sig", errors="replace")

    async def write_file(path: str, content: str) -> str:
        write_bytes(home, path, content.encode())
        return f"Wrote {path}."

    async def list_files(path: str = ".") -> str:
        real = in_workspace(home, path)
        if not real.is_dir():
            raise ToolError(f"there is no folder {path}")
        top = real.relative_to(home.workspace.resolve())
        with _folder(real) as folder:
            files = [str(top / inner / name) for inner, _, names, _ in os.fwalk(dir_fd=folder) for name in names]
        return "\n".join(sorted(files)) or "No files."

    return [
        tool(read_file, "Read a workspace file, by relative path.", path=TEXT),
        tool(write_file, "Write a workspace file, by relative path.", path=TEXT, content=TEXT),
        tool(list_files, "List the workspace's files, or those of a relative folder.", optional=("path",), path=TEXT),
    ]
