"""Carries the stdin, stdout and stderr of a container, or of an exec, over the engine's attach socket."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Awaitable, Callable
from typing import Any

from harness.sandbox.backend import StderrTail

_HEADER = struct.Struct(">BxxxL")  # the engine's own framing: which stream, and how many bytes
_STDOUT = 1
# The HTTP client may swallow output that arrives together with the reply's head, so the command waits for a line.
AFTER_A_LINE = ["/bin/sh", "-c", 'read -r _ && exec "$@"', "sh"]
_POLL_SECONDS = 0.02


class AttachStream(StderrTail):
    def __init__(self, connection: Any) -> None:
        self._connection = connection  # the socket closes when this is collected
        self._socket = getattr(connection, "_sock", connection)
        # The event loop cannot wait on TLS, an SSH channel or a named pipe, so for those a thread does.
        self._plain = type(self._socket) is socket.socket
        self._socket.settimeout(0 if self._plain else None)  # a quiet cell is normal; its time limit is the deadline

    async def read(self) -> bytes:
        """Return the next bytes of stdout, or none at its end. Raises `Fault` on a flood of stderr."""
        while header := await self._exactly(_HEADER.size):
            stream, length = _HEADER.unpack(header)
            data = await self._exactly(length)
            await asyncio.sleep(0)  # a flood never makes the reads above wait, and other cells need their turn
            if stream == _STDOUT and data:
                return data
            self._keep_stderr(data)
        return b""

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # the cell is gone, which `read` reports
            if self._plain:
                await asyncio.get_running_loop().sock_sendall(self._socket, data)
            else:
                await asyncio.to_thread(self._socket.sendall, data)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes the threads that wait on it
        self._connection.close()
        self._socket.close()

    async def _exactly(self, length: int) -> bytes:
        data = b""
        with contextlib.suppress(OSError):
            while len(data) < length and (part := await self._receive(length - len(data))):
                data += part
        return data if len(data) == length else b""

    def _receive(self, most: int) -> Awaitable[bytes]:
        if self._plain:
            return asyncio.get_running_loop().sock_recv(self._socket, most)
        return asyncio.to_thread(self._socket.recv, most)


class DockerProcess:
    def __init__(self, stream: AttachStream, inspect: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        self.stream = stream
        self._inspect = inspect

    async def wait(self) -> int:
        """Return its exit status. The engine may close the stream a moment before it knows that."""
        while (state := await self._inspect())["ExitCode"] is None or state["Running"]:
            await asyncio.sleep(_POLL_SECONDS)
        return int(state["ExitCode"])
