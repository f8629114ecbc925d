"""Carries one command's stdin, stdout, stderr and exit status over an `exec` stream."""

import asyncio
import contextlib
import io
import json
from collections.abc import Awaitable, Callable
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from harness.sandbox.backend import KILLED, StderrTail
from harness.text import one_line

_STDIN, _STDOUT, _STDERR, _STATUS = (bytes([channel]) for channel in range(4))  # a message's first byte
_MESSAGE_BYTES = 256 << 10


class ExecStream(StderrTail):
    """Implements `Stream` and `Process` on an `exec`.

    A command that was killed, or whose stream broke, may have gone with its container. `check_end` is then awaited
    before the end is reported, and raises the `Fault` that says so.
    """

    def __init__(
        self, connection: ClientConnection, check_end: Callable[["ExecStream"], Awaitable[None]] | None = None
    ) -> None:
        self.status: int | None = None
        self.problem = "it closed with no exit status"  # why there is no status
        self._connection = connection
        self._check_end = check_end
        self._closed = False

    @property
    def stream(self) -> "ExecStream":
        return self

    async def read(self) -> bytes:
        """Return the next bytes of stdout, or none at its end. Raises `Fault` if it or its container is lost."""
        with contextlib.suppress(ConnectionClosed):
            while self.status is None and not self._closed:
                message = await self._connection.recv(decode=False)
                channel, data = message[:1], message[1:]
                if channel == _STDOUT and data:
                    return data
                if channel == _STDERR:
                    self._keep_stderr(data)
                elif channel == _STATUS and data:
                    self._keep_status(data)
                    break
        if self._check_end and self.status in (None, KILLED) and not self._closed:
            await self._check_end(self)
            self._check_end = None
        return b""

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionClosed):  # the command is gone, which `read` reports
            for start in range(0, len(data), _MESSAGE_BYTES):
                await self._connection.send(_STDIN + data[start : start + _MESSAGE_BYTES])

    async def wait(self) -> int:
        while await self.read():
            pass
        return KILLED if self.status is None else self.status

    def close(self) -> None:
        self._closed = True
        self._connection.transport.abort()

    def _keep_status(self, data: bytes) -> None:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            report = json.loads(data)
            if report["status"] == "Success":
                self.status = 0
                return
            self.problem = one_line(report.get("message") or self.problem).rstrip(".")
            for cause in report["details"]["causes"]:
                if cause.get("reason") == "ExitCode":
                    self.status = int(cause["message"])


class BlockingReader(io.RawIOBase):
    """Lets a thread read a stream's stdout as a file, for `tarfile`."""

    def __init__(self, stream: ExecStream) -> None:
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = asyncio.run_coroutine_threadsafe(self._stream.read(), self._loop).result()
        part, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)
