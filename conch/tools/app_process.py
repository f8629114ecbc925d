"""Runs an app's process, and explains why it failed."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
import mcp

from conch.events import Stopped
from conch.process_log import ProcessLog

_INHERITED = ("HOME", "LANG", "PATH")  # never a model's key
# What the C library, and the HTTP clients of Python, Node, Go, Rust and Java, say when there is no network.
_NO_NETWORK_PHRASES = (
    "network is unreachable",
    "network unreachable",
    "no route to host",
    "connection refused",  # the cell's loopback is not the host's
    "name resolution",
    "name or service not known",
    "no address associated with hostname",
    "no such host",
    "could not resolve host",
    "failed to resolve '",
    "failed to lookup address",
    "dns error",
    "all connection attempts failed",
    "failed to establish a new connection",
    "cannot connect to host",
    "fetch failed",
)
_NO_NETWORK_CODES = (
    "ENOTFOUND",
    "EAI_AGAIN",
    "ECONNREFUSED",
    "ENETUNREACH",
    "EHOSTUNREACH",
    "gaierror",
    "NameResolutionError",
    "ConnectError",
    "APIConnectionError",
    "EndpointConnectionError",
    "UnknownHostException",
)
_NO_NETWORK = re.compile(rf"(?i:{'|'.join(_NO_NETWORK_PHRASES)})|\b(?:{'|'.join(_NO_NETWORK_CODES)})\b")


def network_failure(text: str) -> str | None:
    """Return the words in an error or a log that show a program found no network, if there are any."""
    unwrapped = " ".join(text.split())  # a logger may wrap its lines
    found = _NO_NETWORK.search(unwrapped)
    return found[0] if found else None


class AppProcess:
    """Runs one stdio server. It reads the pipes itself, so that it can name a line that is not MCP."""

    def __init__(self, name: str, entry: dict[str, Any], workspace: Path) -> None:
        self.name = name
        self.log = ProcessLog()
        self._entry = entry
        self._workspace = workspace
        self._stray_line: str | None = None

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        """Start a process for one session, give the streams that an MCP client needs, and end it with the block."""
        if "url" in self._entry:
            async with self._over_http() as streams:
                yield streams
            return
        process = self._start()
        assert process.stdin and process.stdout
        lines: Any = self._messages(anyio.wrap_file(process.stdout))
        # The framing is the same at both ends, and only the server's end takes pipes that are already open.
        async with mcp.stdio_server(lines, anyio.wrap_file(process.stdin)) as streams:
            try:
                yield streams
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # which also wakes the thread that reads it
                process.wait()
                await streams[1].aclose()

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        """Connect to a server that is already running."""
        import httpx2
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        url, headers = self._entry["url"], self._entry.get("headers", {})
        if self._entry.get("transport") == "sse":
            async with sse_client(url, headers, sse_read_timeout=24 * 3600) as streams:
                yield streams
            return
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, follow_redirects=True) as client,  # a call has its own
            streamable_http_client(url, http_client=client) as streams,
        ):
            yield streams

    def explain(self, what: str, problem: BaseException | str) -> str:
        while isinstance(problem, BaseExceptionGroup):
            problem = problem.exceptions[0]
        last_lines = self.log.last_lines()
        if self._stray_line:
            problem = f"it printed {self._stray_line!r} to stdout, which is for MCP's messages alone; print to stderr"
        elif network_failure(f"{problem} {last_lines}"):
            problem = f"it needs the network, and has none ({str(problem)[:100]})"
        reason = f"The app {self.name} {what}: {problem}."
        return f"{reason} Its last lines: {last_lines}" if last_lines else reason

    def _start(self) -> subprocess.Popen[str]:
        inherited = {variable: os.environ[variable] for variable in _INHERITED if variable in os.environ}
        try:
            return subprocess.Popen(
                [self._entry["command"], *self._entry.get("args", ())],
                cwd=self._entry.get("cwd") or self._workspace,
                env=inherited | self._entry.get("env", {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log.file,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise Stopped("app-failed", self.explain("did not start", f"{error.filename}: {error.strerror}")) from None
        except ValueError as error:  # such as a null character in an argument
            raise Stopped("app-failed", self.explain("did not start", error)) from None

    async def _messages(self, lines: Any) -> AsyncIterator[str]:
        async for line in lines:
            if line.lstrip().startswith("{") and '"jsonrpc"' in line:
                yield line
            elif line.strip():
                self._stray_line = line.strip()[:100]
                return
