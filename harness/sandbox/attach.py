"""A container's stdin, stdout and stderr, over the engine's attach socket."""

import asyncio
import contextlib
import socket
import struct
from typing import Any

from harness.contract.outcomes import Fault

MAX_STDERR_BYTES = 16 << 20
KEPT_STDERR_BYTES = 16 << 10
_HEADER = struct.Struct(">BxxxL")  # the engine's own framing: which stream, and how many bytes
_STDOUT = 1


class Attached:
    """Threads do the waiting, because the socket may be a Unix one, TCP, TLS or an SSH channel."""

    def __init__(self, connection: Any) -> None:
        self.stderr = b""  # its end
        self._connection = connection  # the socket closes when this is collected
        self._socket = getattr(connection, "_sock", connection)
        self._socket.settimeout(None)  # a quiet cell is normal; its own time limit is the deadline
        self._stderr_bytes = 0

    async def read(self) -> bytes:
        return await asyncio.to_thread(self._read)

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # the cell is gone, which `read` reports
            await asyncio.to_thread(self._socket.sendall, data)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes the threads that wait on it
        self._connection.close()
        self._socket.close()

    def _read(self) -> bytes:
        while header := self._exactly(_HEADER.size):
            stream, length = _HEADER.unpack(header)
            data = self._exactly(length)
            if stream == _STDOUT and data:
                return data
            self.stderr = (self.stderr + data)[-KEPT_STDERR_BYTES:]
            self._stderr_bytes += len(data)
            if self._stderr_bytes > MAX_STDERR_BYTES:
                raise Fault("broke-limit", f"The cell wrote more than {MAX_STDERR_BYTES >> 20} MiB to stderr.")
        return b""

    def _exactly(self, length: int) -> bytes:
        data = b""
        with contextlib.suppress(OSError):
            while len(data) < length and (part := self._socket.recv(length - len(data))):
                data += part
        return data if len(data) == length else b""
