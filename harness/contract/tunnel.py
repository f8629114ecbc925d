"""Carries a two-way stream of bytes between a cell and the host, as frames. Both ends use this code."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from pydantic import BaseModel

from harness.contract.frames import Frame, FrameError, FrameKind

MAX_OPEN_TUNNELS = 64  # of each kind
CHUNK_BYTES = 64 << 10
WINDOW = 8  # chunks that may be unread at the other end, so that a slow reader slows its writer and no one else


class TunnelAnswer(BaseModel):
    """Whether the host made a connection. It is the first chunk that the cell reads."""

    status: int = 200  # as in HTTP
    reason: str = ""


class Duplex(Protocol):
    """Reads and writes one end of a connection. Each method raises `OSError` once that is broken."""

    async def read(self) -> bytes:
        """Return the next bytes, or none at the end."""

    async def write(self, data: bytes) -> None:
        """Send bytes, and wait while the other end is behind."""

    async def write_eof(self) -> None:
        """Say that nothing more will be sent."""

    def close(self) -> None:
        """End both directions."""


class Tunnel:
    """Implements `Duplex` on the frames that have one exchange number."""

    def __init__(self, number: int, send: Callable[[Frame], None]) -> None:
        self._number = number
        self._send = send
        self._chunks: asyncio.Queue[bytes | None] = asyncio.Queue()  # `None` once the other end has closed
        self._unread = 0  # of the chunks that were sent
        self._changed = asyncio.Event()
        self._broken = False

    def deliver(self, frame: Frame) -> None:
        """Take a frame from the other end. Raises `FrameError` for one that breaks the window."""
        if frame.kind == FrameKind.BYTES:
            if self._chunks.qsize() >= WINDOW or len(frame.payload) > CHUNK_BYTES:
                raise FrameError("more bytes than a tunnel may hold")
            self._chunks.put_nowait(frame.payload)
        elif frame.kind == FrameKind.TAKEN:
            self._unread = max(0, self._unread - 1)
        else:
            self._broken = True
            self._chunks.put_nowait(None)
        self._changed.set()

    async def read(self) -> bytes:
        chunk = await self._chunks.get()
        if chunk is None:
            self._chunks.put_nowait(None)
            raise ConnectionResetError("the tunnel was closed")
        self._send(Frame(FrameKind.TAKEN, self._number))
        return chunk

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            await self._send_chunk(data[start : start + CHUNK_BYTES])

    async def write_eof(self) -> None:
        """Send the end, and wait until it has been read, so that closing then loses nothing."""
        await self._send_chunk(b"")
        await self._wait_until_unread_is_below(1)

    def close(self) -> None:
        self._send(Frame(FrameKind.CLOSE, self._number))

    async def _send_chunk(self, chunk: bytes) -> None:
        await self._wait_until_unread_is_below(WINDOW)
        if self._broken:
            raise ConnectionResetError("the tunnel was closed")
        self._unread += 1
        self._send(Frame(FrameKind.BYTES, self._number, chunk))

    async def _wait_until_unread_is_below(self, count: int) -> None:
        while self._unread >= count and not self._broken:
            self._changed.clear()
            await self._changed.wait()


class SocketDuplex:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def read(self) -> bytes:
        return await self._reader.read(CHUNK_BYTES)

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    async def write_eof(self) -> None:
        self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


async def join(one: Duplex, other: Duplex) -> None:
    """Copy bytes both ways, until both directions have ended or the connection breaks."""

    async def copy(source: Duplex, target: Duplex) -> None:
        while data := await source.read():
            try:
                await target.write(data)
            except OSError:
                return  # what the target said before it left may still be on its way
        await target.write_eof()

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(copy(one, other))
            tasks.create_task(copy(other, one))
    except* OSError:
        pass
