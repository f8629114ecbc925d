"""Turns the frames that a cell writes into requests to its gateway. This is the host's end of the relay."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass
from typing import Protocol

from pydantic import ValidationError

from harness.contract.frames import MAX_HEAD_BYTES, Frame, FrameError, FrameKind, FrameReader, RequestHead, ResponseHead
from harness.contract.outcomes import Fault
from harness.gateway.gateway import Gateway

MAX_REQUESTS = 1000
MAX_OPEN_REQUESTS = 4
_DATA_FRAME_BYTES = 1 << 20


class Stream(Protocol):
    """Reads a cell's stdout and writes to its stdin."""

    async def read(self) -> bytes:
        """Return the next bytes that the cell wrote, or none at the end."""

    async def write(self, data: bytes) -> None:
        """Send bytes to the cell."""


class RelayServer:
    """Serves one cell's requests. It trusts no frame, and limits their number and size."""

    def __init__(self, stream: Stream, gateway: Gateway) -> None:
        self.ready = asyncio.Event()  # set once the cell can take an agent's requests
        self._stream = stream
        self._gateway = gateway
        self._outbox: asyncio.Queue[Frame] = asyncio.Queue()
        self._open: dict[int, asyncio.Task[None]] = {}
        self._taken: Counter[FrameKind] = Counter()

    async def serve(self, spec: bytes) -> None:
        """Send the cell its spec, and serve it until it closes its stdout.

        Raises `Fault` if the cell breaks the protocol or a limit.
        """
        self._outbox.put_nowait(Frame(FrameKind.SPEC, 0, spec))
        self._gateway.clock.on_change = self._tell_time
        reader = FrameReader()
        try:
            async with asyncio.TaskGroup() as tasks:
                writing = tasks.create_task(self._write())
                while data := await self._stream.read():
                    for frame in reader.feed(data):
                        self._take(frame, tasks)
                for task in (writing, *self._open.values()):
                    task.cancel()
        except ExceptionGroup as group:
            error = group.exceptions[0]
            if isinstance(error, FrameError):
                raise Fault("broke-limit", f"The cell sent {error} on the attach stream.") from None
            raise error from None

    def tell_agent_end(self, reason: str) -> None:
        """Tell the cell that its agent's container has ended, and why."""
        self._outbox.put_nowait(Frame(FrameKind.AGENT_END, 0, reason.encode()))

    def _take(self, frame: Frame, tasks: asyncio.TaskGroup) -> None:
        self._taken[frame.kind] += 1
        if self._taken[frame.kind] > MAX_REQUESTS:  # each may be followed by an abort
            raise FrameError(f"more than {MAX_REQUESTS:,} requests")
        if frame.kind == FrameKind.READY:
            self.ready.set()
            return
        if frame.kind == FrameKind.SETUP_DONE and self._taken[frame.kind] == 1:
            self._gateway.clock.start()
            return
        if frame.kind == FrameKind.ABORT:
            if task := self._open.pop(frame.exchange, None):
                task.cancel()
            return
        if frame.kind != FrameKind.REQUEST or frame.exchange in self._open:
            raise FrameError("a frame that is not a new request")
        self._open = {number: task for number, task in self._open.items() if not task.done()}
        if len(self._open) >= MAX_OPEN_REQUESTS:
            raise FrameError(f"more than {MAX_OPEN_REQUESTS} requests at once")
        line, _, body = frame.payload.partition(b"\n")
        try:
            head = RequestHead.model_validate_json(line[:MAX_HEAD_BYTES])
        except ValidationError:
            raise FrameError("a request with a broken head") from None
        responder = _Responder(frame.exchange, self._outbox)
        self._open[frame.exchange] = tasks.create_task(self._gateway.handle(head, body, responder))

    def _tell_time(self, seconds_left: float | None) -> None:
        self._outbox.put_nowait(Frame(FrameKind.CLOCK, 0, json.dumps(seconds_left).encode()))

    async def _write(self) -> None:
        while True:
            frames = [await self._outbox.get()]
            while not self._outbox.empty():
                frames.append(self._outbox.get_nowait())
            await self._stream.write(b"".join(frame.encode() for frame in frames))


@dataclass
class _Responder:
    """Sends the reply to one request back to the cell, as frames."""

    exchange: int
    outbox: asyncio.Queue[Frame]

    def head(self, status: int, content_type: str) -> None:
        self._send(FrameKind.HEAD, ResponseHead(status=status, content_type=content_type).model_dump_json().encode())

    def data(self, text: str) -> None:
        data = text.encode()
        for start in range(0, len(data), _DATA_FRAME_BYTES):
            self._send(FrameKind.DATA, data[start : start + _DATA_FRAME_BYTES])

    def end(self) -> None:
        self._send(FrameKind.END)

    def abort(self) -> None:
        self._send(FrameKind.ABORT)

    def _send(self, kind: FrameKind, payload: bytes = b"") -> None:
        self.outbox.put_nowait(Frame(kind, self.exchange, payload))
