"""Plays many text-only cells at once in one container, each with the ordinary driver. This is its entry point."""

import asyncio
import contextlib
import gc
import io
import itertools
import json
import signal
import sys
import tempfile
import traceback
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NoReturn

import httpx2

from conch.home import Home
from conch.model import EngineModel
from harness.cell.driver import Driver
from harness.cell.link import Link
from harness.cell.tap import Tap
from harness.contract.frames import MAX_REQUEST_BYTES, STDERR, Frame, FrameKind, RequestHead, ResponseHead
from harness.contract.spec import OUT, CellModel, Spec

SAMPLE_SECONDS = 0.25  # of CPU time
STUCK_SECONDS = 2.0  # of CPU time, for which one cell may keep the others waiting
# An HTTP response is in a cycle with its bytes, and the collector counts only objects.
_BYTES_BETWEEN_COLLECTIONS = 32 << 20
_FILE_FRAME_BYTES = 1 << 20

_running: ContextVar["SharedCell | None"] = ContextVar("cell", default=None)


class SharedLink(Link):
    """Starts a cell for each `CELL_START`, and gives every other frame to the cell whose number it has."""

    def __init__(self) -> None:
        self.cells: dict[int, SharedCell] = {}
        self._unsent: list[bytes] = []
        self._uncollected_bytes = 0
        super().__init__()

    def send(self, frame: Frame) -> None:
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(frame.encode())

    def _flush(self) -> None:
        data, self._unsent = b"".join(self._unsent), []
        self._uncollected_bytes += len(data)
        self._output.write(data)
        self._output.flush()

    def _deliver(self, frame: Frame) -> None:
        self._uncollected_bytes += len(frame.payload)
        if self._uncollected_bytes > _BYTES_BETWEEN_COLLECTIONS:
            self._uncollected_bytes = 0
            gc.collect()
        if frame.kind == FrameKind.CELL_START:
            self.cells[frame.exchange] = SharedCell(self, frame.exchange, frame.payload)
        elif (cell := self.cells.get(frame.exchange)) and frame.kind == FrameKind.CELL_END:
            cell.task.cancel()
        elif cell:
            cell.deliver(Frame.decode(frame.payload))


class SharedCell(httpx2.AsyncBaseTransport):
    """Runs one cell. Its SDK's requests go straight into frames, so the container listens on no port."""

    def __init__(self, link: SharedLink, number: int, start: bytes) -> None:
        self.link = link
        self.is_alone = False
        self.replies: dict[int, asyncio.Queue[Frame]] = {}
        self._number = number
        self._exchanges = itertools.count(1)
        self._tap = _TapToHost(self)
        self._driver: _SharedDriver | None = None
        self.task = asyncio.create_task(self._run(start))
        self.task.add_done_callback(lambda _: self.leave(FrameKind.CELL_END))

    def send(self, frame: Frame) -> None:
        if self._number in self.link.cells:
            self.link.send(Frame(FrameKind.CELL, self._number, frame.encode()))

    def store(self, name: str, data: bytes, *, anew: bool = False) -> None:
        for start in range(0, len(data), _FILE_FRAME_BYTES):
            part = data[start : start + _FILE_FRAME_BYTES]
            self.send(Frame(FrameKind.FILE, int(start > 0 or not anew), f"{name}\n".encode() + part))

    def leave(self, kind: FrameKind) -> None:
        if self.link.cells.pop(self._number, None):
            self.link.send(Frame(kind, self._number))

    def deliver(self, frame: Frame) -> None:
        if frame.kind == FrameKind.CLOCK and self._driver:
            self._driver.run_out_of_time()
        elif frame.exchange in self.replies:
            self.replies[frame.exchange].put_nowait(frame)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread()
        head = RequestHead(
            method=request.method,
            target=request.url.raw_path.decode(),
            headers=dict(request.headers),
            length=len(body),
            after_events=self._tap.written,
        )
        reply = _ReplyStream(self, next(self._exchanges))
        payload = head.model_dump_json().encode() + b"\n" + (body if len(body) <= MAX_REQUEST_BYTES else b"")
        self.send(Frame(FrameKind.REQUEST, reply.number, payload))
        try:
            answer = ResponseHead.model_validate_json(await reply.next_part() or b"")
        except BaseException:
            await reply.aclose()
            raise
        return httpx2.Response(answer.status, headers=answer.headers, stream=reply)

    async def _run(self, start: bytes) -> None:
        _running.set(self)
        line, _, spec = start.partition(b"\n")
        variables, self.is_alone = json.loads(line)
        try:
            self._driver = _SharedDriver(Spec.model_validate_json(spec), self._tap, self, variables)
            await self._driver.run()
        except (Exception, _Stuck):
            traceback.print_exc()
        finally:
            self._driver = None


class _ReplyStream(httpx2.AsyncByteStream):
    def __init__(self, cell: SharedCell, number: int) -> None:
        self.number = number
        self._cell = cell
        self._frames = cell.replies[number] = asyncio.Queue[Frame]()
        self._ended = False

    async def next_part(self) -> bytes | None:
        frame = await self._frames.get()
        self._ended = frame.kind in (FrameKind.END, FrameKind.ABORT)
        if frame.kind == FrameKind.ABORT:
            raise httpx2.RemoteProtocolError("The gateway broke off the reply.")
        return None if self._ended else frame.payload

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (part := await self.next_part()) is not None:
            yield part
            await asyncio.sleep(0)  # the rest of a long reply may be here already, and other cells need their turn

    async def aclose(self) -> None:
        """Tell the gateway if the client gave up, so that nobody pays for an unread reply."""
        if self._cell.replies.pop(self.number, None) and not self._ended:
            self._cell.send(Frame(FrameKind.ABORT, self.number))


class _TapToHost(Tap):
    def __init__(self, cell: SharedCell) -> None:
        super().__init__(Path(OUT))
        self._cell = cell

    def store(self, name: str, data: bytes, *, anew: bool = False) -> None:
        self._cell.store(name, data, anew=anew)


class _SharedDriver(Driver):
    """Has no deadline of its own, which could pass while another cell has the CPU. The host says when time is up."""

    def __init__(self, spec: Spec, tap: Tap, cell: SharedCell, variables: dict[str, str]) -> None:
        super().__init__(spec, tap, cell.link, variables)
        self._client = httpx2.AsyncClient(transport=cell, trust_env=False, timeout=None)
        super().set_time_left(None)

    def set_time_left(self, seconds: float | None) -> None:
        pass

    def run_out_of_time(self) -> None:
        super().set_time_left(0)

    def _new_home(self) -> Home:
        return _empty_home()

    async def _prepare(self, home: Home) -> None:
        """A text-only cell has no workspace, site or app."""

    def _engine_model(self, model: CellModel) -> EngineModel:
        return replace(super()._engine_model(model), http_client=self._client)

    def _exit(self, status: int) -> NoReturn:
        raise asyncio.CancelledError


@cache
def _empty_home() -> Home:
    """Return the home of all the cells. They have no tool that writes there, and it is read-only to keep it so."""
    home = Home(Path(tempfile.mkdtemp(prefix="conch-home-")))
    home.workspace.mkdir(mode=0o500)
    home.root.chmod(0o500)
    return home


class _Stuck(BaseException):
    """Takes the CPU away from a cell. It is no `Exception`, so that nothing takes it for the cell's ending."""


class _Watchdog:
    """Stops a cell that keeps the event loop to itself, as a reply that is slow to parse can make it do.

    The host then plays it again in a container of its own. Only CPU time counts, so a busy machine stops nobody.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._cell: SharedCell | None = None
        self._seconds = 0.0  # that it has run since the loop last came round
        signal.signal(signal.SIGPROF, self._sample)
        signal.setitimer(signal.ITIMER_PROF, SAMPLE_SECONDS, SAMPLE_SECONDS)

    def _sample(self, number: int, frame: FrameType | None) -> None:
        cell = _running.get()
        if cell is None or cell.is_alone or _is_importing(frame):
            return
        if cell is not self._cell:
            self._cell, self._seconds = cell, 0.0
            self._loop.call_soon_threadsafe(self._forget)
        self._seconds += SAMPLE_SECONDS
        if self._seconds > STUCK_SECONDS:
            cell.leave(FrameKind.CELL_STUCK)
            cell.task.cancel()
            raise _Stuck

    def _forget(self) -> None:
        self._cell = None


def _is_importing(frame: FrameType | None) -> bool:
    """An SDK is imported by whichever cell needs it first, for them all."""
    return any(one.f_code.co_filename.startswith("<frozen importlib") for one, _ in traceback.walk_stack(frame))


class _StderrByCell(io.TextIOBase):
    def write(self, text: str) -> int:
        if cell := _running.get():
            cell.store(STDERR, text.encode(errors="replace"))
        elif sys.__stderr__:
            sys.__stderr__.write(text)
        return len(text)


async def main() -> None:
    SharedLink()
    _Watchdog()
    with contextlib.redirect_stderr(_StderrByCell()):
        await asyncio.Future()  # the link ends the process when stdin closes


if __name__ == "__main__":
    gc.disable()  # until the first cell has imported its SDK
    asyncio.run(main())
