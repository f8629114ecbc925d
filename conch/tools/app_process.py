"""An app's process. It is started before the SDK is imported, so that both take their second side by side."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Any

from conch.events import Stopped

_INHERITED = ("HOME", "LANG", "PATH")  # never a model's key
# What C, Python, Node and Go say when there is no network. It only adds to a reason.
_OFFLINE = re.compile(
    "(?i:network is unreachable|name resolution|name or service not known|no such host)|ENOTFOUND|EAI_AGAIN|ENETUNREACH"
)


def needs_network(text: str) -> bool:
    return bool(_OFFLINE.search(text))


def last_lines(log: IO[str]) -> str:
    log.seek(0)
    return " | ".join(log.read().strip().splitlines()[-3:])[-400:]


class AppProcess:
    def __init__(self, name: str, entry: dict[str, Any], workspace: Path) -> None:
        self.name = name
        self._stray: str | None = None  # a line on stdout that was not a message
        self._stderr = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 - read after the app has ended
        try:
            self._process = subprocess.Popen(
                [entry["command"], *entry.get("args", ())],
                cwd=entry.get("cwd") or workspace,
                env={name: os.environ[name] for name in _INHERITED if name in os.environ} | entry.get("env", {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise Stopped("app-failed", self.explain("did not start", f"{error.filename}: {error.strerror}")) from None

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        import anyio
        import mcp

        assert self._process.stdin and self._process.stdout
        lines: Any = self._messages(anyio.wrap_file(self._process.stdout))
        # The framing is the same at both ends, and only the server's end takes pipes that are already open.
        async with mcp.stdio_server(lines, anyio.wrap_file(self._process.stdin)) as streams:
            try:
                yield streams
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)  # which also wakes the thread that reads it
                self._process.wait()
                await streams[1].aclose()

    async def _messages(self, lines: Any) -> AsyncIterator[str]:
        async for line in lines:
            if line.lstrip().startswith("{") and '"jsonrpc"' in line:
                yield line
            elif line.strip():
                self._stray = line.strip()[:100]
                return

    def last_lines(self) -> str:
        return last_lines(self._stderr)

    def explain(self, what: str, problem: BaseException | str) -> str:
        while isinstance(problem, BaseExceptionGroup):
            problem = problem.exceptions[0]
        said = self.last_lines()
        if self._stray:
            problem = f"it printed {self._stray!r} to stdout, which is for MCP's messages alone; print to stderr"
        elif needs_network(f"{problem} {said}"):
            problem = f"it needs the network, and has none ({str(problem)[:100]})"
        return f"The app {self.name} {what}: {problem}." + (f" Its last lines: {said}" if said else "")
