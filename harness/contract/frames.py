"""Defines the relay's protocol: frames on the cell's stdin and stdout.

An image names the version that it speaks in its `conch-eval.protocol` label. The host speaks only its own, so
any change to the frames or to the spec takes a new number.
"""

import secrets
import struct
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from pydantic import BaseModel

PROTOCOL = 3
MAX_REQUEST_BYTES = 32 << 20
MAX_HEAD_BYTES = 64 << 10
MAX_FRAME_BYTES = MAX_HEAD_BYTES + MAX_REQUEST_BYTES
STDERR = "stderr.txt"
_HEADER = struct.Struct(">BII")


class FrameKind(IntEnum):
    """What a frame holds, and which way it goes."""

    SPEC = 1  # to the cell: the `Spec`, once, first
    CLOCK = 2  # to the cell: the seconds left, or `null` while the clock is stopped
    REQUEST = 3  # to the host: a `RequestHead`, a newline, the body
    HEAD = 4  # to the cell: a `ResponseHead`
    DATA = 5  # to the cell: part of the response's body
    END = 6  # to the cell: the response is whole
    ABORT = 7  # either way: this exchange is given up
    READY = 8  # to the host: the agent may be started
    AGENT_END = 9  # to the cell: the agent has exited, and why
    FIRST_TURN = 10  # to the host: an agent has taken a turn. The clock starts with this, or with the first request.
    # A tunnel's frames. Its number is apart from those of requests.
    CONNECT = 20  # to the host: open a tunnel to this `host:port`, for this user of the proxy
    BYTES = 21  # either way: a chunk, or with no payload the end of this direction
    TAKEN = 22  # either way: one chunk has been read
    CLOSE = 23  # either way: this end of the tunnel is gone
    SESSION = 24  # to the host: open a tunnel to the remote MCP server of this name, for a message to a line
    ENVIRONMENT = 30  # to the host: open a tunnel for this `EnvironmentRequest`
    # A shared container's frames, whose number is a cell's.
    CELL_START = 40  # to the container: a line with its variables and whether it is alone there, then its `Spec`
    CELL = 41  # either way: one frame of that cell's own stream
    CELL_END = 42  # either way: it has ended, or must
    CELL_STUCK = 43  # to the host: it was stopped, since it kept the other cells waiting
    FILE = 44  # to the host, within a `CELL`: a file's name, a newline, and its bytes. Number 1 adds to the file.


TUNNEL_FRAMES = (FrameKind.BYTES, FrameKind.TAKEN, FrameKind.CLOSE)


class Frame(NamedTuple):
    kind: FrameKind
    exchange: int = 0
    payload: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(self.kind, self.exchange, len(self.payload)) + self.payload

    @staticmethod
    def decode(data: bytes) -> "Frame":
        """Raises `FrameError` unless the bytes are exactly one frame."""
        frame = next(FrameReader().feed(data), None)
        if frame is None or _HEADER.size + len(frame.payload) != len(data):
            raise FrameError("a broken frame")
        return frame


class RequestHead(BaseModel):
    method: str
    target: str
    headers: dict[str, str]
    length: int  # as declared; the relay leaves out a body that is over the limit
    after_events: int = 0  # how many events the cell had recorded

    def carries(self, key: str, names: Collection[str] | None = None) -> bool:
        """Say whether one of these headers has the key. The cell, which knows no format, looks in all of them."""
        for name in self.headers if names is None else names:
            offered = self.headers.get(name, "").removeprefix("Bearer ")
            if secrets.compare_digest(offered.encode(), key.encode()):
                return True
        return False


class ResponseHead(BaseModel):
    status: int
    content_type: str

    @property
    def headers(self) -> list[tuple[str, str]]:
        return [("content-type", self.content_type), ("connection", "close"), ("x-should-retry", "false")]


class FrameError(ValueError):
    """Says that the bytes are not this protocol."""


class FrameReader:
    """Turns bytes, however they were split, into frames. It never holds more than one."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        """Take more bytes, and yield each frame that they complete. Raises `FrameError` for a bad one."""
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            number, exchange, length = _HEADER.unpack_from(self._buffer)
            try:
                kind = FrameKind(number)
            except ValueError:
                raise FrameError(f"a frame of unknown kind {number}") from None
            if length > MAX_FRAME_BYTES:
                raise FrameError(f"a frame of {length:,} bytes, over the {MAX_REQUEST_BYTES >> 20} MiB limit")
            end = _HEADER.size + length
            if len(self._buffer) < end:
                return
            payload = bytes(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            yield Frame(kind, exchange, payload)
