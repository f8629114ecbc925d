"""Gives `shell` and the file tools on another computer, which Conch reaches only by running commands on it."""

import shlex
from dataclasses import dataclass
from typing import Protocol

from conch.history import Result
from conch.tools.base import TEXT, Tool, ToolError, tool
from conch.tools.files import MAX_READ_BYTES

MAX_OUTPUT_BYTES = 16_000
MAX_LISTED_FILES = 500
SHOWN_BINARY_BYTES = 200
_KILLED = 137  # the exit status after SIGKILL


@dataclass(frozen=True)
class CommandOutput:
    """Says how a command ended, and holds the start and the end of its stdout and stderr."""

    status: int
    start: bytes = b""
    left_out: int = 0  # how many bytes came between `start` and `end`
    end: bytes = b""
    timed_out: bool = False


class Terminal(Protocol):
    """Runs shell commands on another computer, each in a new shell that starts in the working directory."""

    seconds: float  # a command's time limit
    memory_mb: int

    async def run(self, command: str, max_bytes: int, stdin: bytes = b"") -> CommandOutput:
        """Run a command, and keep `max_bytes` of its output. Raises `ToolError` if it cannot be sent."""


def terminal_shell_tool(terminal: Terminal) -> Tool:
    async def shell(command: str) -> Result:
        output = await terminal.run(command, MAX_OUTPUT_BYTES)
        if output.timed_out:
            ending = f"stopped at the time limit of {terminal.seconds:g} s"
        elif output.status == _KILLED:
            ending = f"exit status {_KILLED}: killed, as when the {terminal.memory_mb:,} MiB of memory run out"
        else:
            ending = f"exit status {output.status}"
        return Result(f"{_as_text(output)}[{ending}]", failed=output.status != 0)

    description = (
        "Run a shell command, and get its output and exit status. Each call is a new shell in the working directory, "
        f"with no input and a time limit of {terminal.seconds:g} s. End a command with & to leave it running."
    )
    return tool(shell, description, command=TEXT)


def terminal_file_tools(terminal: Terminal) -> list[Tool]:
    """Make `read_file`, `write_file` and `list_files`. They have the rights of the shell's user."""

    async def run(command: str, stdin: bytes = b"") -> CommandOutput:
        output = await terminal.run(command, MAX_READ_BYTES, stdin)
        if output.timed_out:
            raise ToolError(f"it took more than {terminal.seconds:g} s")
        if output.status != 0:
            raise ToolError(_as_text(output).strip() or f"it ended with status {output.status}")
        return output

    async def read_file(path: str) -> str:
        file = _as_word(path)
        missing = shlex.quote(f"there is no file {path}; list_files shows what there is")
        output = await run(f"[ -f {file} ] || {{ printf %s {missing}; exit 1; }}; head -c {MAX_READ_BYTES + 1} {file}")
        if output.left_out:
            raise ToolError(f"{path} is over {MAX_READ_BYTES >> 20} MiB; read a part of it with shell")
        return _as_text(output).removeprefix("\ufeff")

    async def write_file(path: str, content: str) -> str:
        file = _as_word(path)
        await run(f'mkdir -p "$(dirname {file})" && cat > {file}', content.encode())
        return f"Wrote {path}."

    async def list_files(path: str = ".") -> str:
        folder = _as_word(path)
        missing = shlex.quote(f"there is no folder {path}")
        find = f"find -H {folder} -xdev -name .git -prune -o ! -type d -print 2>/dev/null"
        output = await run(
            f"[ -d {folder} ] || {{ printf %s {missing}; exit 1; }}; {find} | head -n {MAX_LISTED_FILES + 1}"
        )
        names = sorted(name.removeprefix("./") for name in _as_text(output).splitlines())
        if len(names) > MAX_LISTED_FILES:
            names[MAX_LISTED_FILES:] = [
                f"[There are more than {MAX_LISTED_FILES} files. List a folder within this one.]"
            ]
        return "\n".join(names) or "No files."

    where = "The path is absolute, or starts from the working directory."
    return [
        tool(read_file, f"Read a file. {where}", path=TEXT),
        tool(write_file, f"Write a file. {where}", path=TEXT, content=TEXT),
        tool(list_files, "List the files below the working directory, or a folder.", optional=("path",), path=TEXT),
    ]


def _as_word(path: str) -> str:
    """Quote a path so that no program takes it for an option, and so that `~` is the home."""
    if path == "~" or path.startswith("~/"):
        return '"$HOME"' + shlex.quote(path[1:])
    return shlex.quote(path if path.startswith(("/", "./")) or path == "." else f"./{path}")


def _as_text(output: CommandOutput) -> str:
    kept = output.start + output.end
    if b"\0" in kept:
        size = len(kept) + output.left_out
        shown = repr(kept[:SHOWN_BINARY_BYTES])[1:]
        return f"[{size:,} bytes of binary output, which start with {shown}]\n"
    mark = f"\n[{output.left_out:,} bytes are left out]\n" if output.left_out else ""
    return (output.start + mark.encode() + output.end).decode(errors="replace")
