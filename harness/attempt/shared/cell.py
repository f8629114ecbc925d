"""Makes one cell in a shared container look like a container of its own, which outlives the shared one.

A text-only cell does the same again when it is given the same replies. So the host keeps what it has sent the cell,
and can move it at any moment: the cell starts again in another container, and is sent the kept replies until it has
caught up. Its gateway notices nothing, so no reply is asked for twice, not even one that is on its way.
"""

import asyncio
import contextlib
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal

from harness.attempt.shared.container import Seat
from harness.contract.frames import STDERR, Frame, FrameError, FrameKind, FrameReader
from harness.contract.outcomes import Fault
from harness.gateway.clock import Clock
from harness.sandbox.archive import MAX_BYTES, MAX_FILES, RECORD_NAME, Volume
from harness.sandbox.backend import KILLED, Exit, StderrTail

# Parsed JSON can take thirty times its size, and a container has 1 GiB.
MAX_REPLY_BYTES = 8 << 20  # of one cell, which is then moved to a container of its own
MAX_HELD_BYTES = 64 << 20  # of the specs and replies of all the cells in one container
STALL_SECONDS = 60.0  # for a cell that has its reply to ask again or to end

Company = Literal["many", "few", "alone"]
# By how many containers a cell has lost. It may be the cause, so it has ever fewer neighbours until its attempt ends.
COMPANY: tuple[Company, ...] = ("many", "many", "few", "alone", "alone")

FindSeat = Callable[[Callable[[Frame | None], None], int, Company], AbstractAsyncContextManager[Seat]]


@dataclass
class _Request:
    digest: bytes
    sent: list[bytes] = field(default_factory=list)  # the frames that followed it
    is_open: bool = True


class PooledCell(StderrTail):
    """Implements as much of `Container` as a text-only cell needs, and is its own `Stream`.

    The cell's clock runs only while a request is open, since the rest of its time may be spent behind other cells.
    """

    def __init__(
        self, find_seat: FindSeat, variables: Mapping[str, str], spec: bytes, clock: Clock, starting: asyncio.Semaphore
    ) -> None:
        self._find_seat = find_seat
        self._variables, self._spec = dict(variables), spec
        self._clock = clock
        self._starting = starting
        self._until_first_request = contextlib.ExitStack()
        self._clock_stop = contextlib.ExitStack()
        self._seating = contextlib.AsyncExitStack()
        self._requests: list[_Request] = []
        self._reply_bytes = 0
        self._losses = 0
        self._exit: Exit | None = None
        self._from_gateway = FrameReader()
        self._deadline: asyncio.TimerHandle | None = None
        self._stall: asyncio.TimerHandle | None = None
        self._is_waited_for = False

    async def __aenter__(self) -> "PooledCell":
        await self._starting.acquire()
        self._until_first_request.callback(self._starting.release)
        try:
            await self._move(alone=len(self._spec) > MAX_HELD_BYTES // 4)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.stop(ended=False)

    @property
    def stream(self) -> "PooledCell":
        return self

    async def stop(self, *, ended: bool) -> Exit:
        self.close()
        await self._seating.aclose()
        return self._exit or Exit(KILLED, out_of_memory=False)

    def close(self) -> None:
        self._until_first_request.close()
        self._clock.on_change = lambda seconds_left: None
        self._clock_stop.close()
        for timer in filter(None, (self._deadline, self._stall)):
            timer.cancel()

    async def read_volume(self) -> Volume:
        return Volume({name: bytes(content) for name, content in self._files.items()})

    async def read_file(self, name: str) -> bytes | None:
        return (await self.read_volume()).files.get(name)

    async def read(self) -> bytes:
        """Return the next frame that is for the gateway, and meanwhile move the cell whenever it has to be."""
        while self._exit is None:
            match await self._inbox.get():
                case Frame(FrameKind.CELL, _, payload):
                    if self._is_for_gateway(Frame.decode(payload)):
                        return payload
                case Frame(FrameKind.CELL_END):
                    self.seat.container.release(self.seat, has_ended=True)
                    self._exit = Exit(0, out_of_memory=False)
                case Frame(FrameKind.CELL_STUCK) | "too-large" if not self.seat.container.is_alone:
                    await self._move(alone=True)
                case "crowded":
                    await self._move()
                case "stalled":
                    await self._after_stall()
                case None:
                    await self._after_loss()
                case _:
                    raise FrameError("a frame that is not a cell's")
        return b""

    async def write(self, data: bytes) -> None:
        for frame in self._from_gateway.feed(data):
            if frame.kind == FrameKind.CLOCK:
                self._set_deadline()
            elif frame.kind != FrameKind.SPEC:
                self._send(frame)
                if frame.kind in (FrameKind.END, FrameKind.ABORT):
                    self._close_request(frame.exchange)

    async def _move(self, *, alone: bool = False) -> None:
        """Start the cell from its beginning, in the first container or in another. Raises `Fault` if none starts."""
        if self._stall:
            self._stall.cancel()
        if alone:
            self._losses = max(self._losses, COMPANY.index("alone"))
        company = COMPANY[self._losses]
        self._repeated = 0  # how many of its requests it has made in this container
        await self._seating.aclose()
        self._inbox: asyncio.Queue[Frame | str | None] = asyncio.Queue()
        self._files: dict[str, bytearray] = defaultdict(bytearray)
        size = len(self._spec) + self._reply_bytes
        self.seat = await self._seating.enter_async_context(self._find_seat(self._inbox.put_nowait, size, company))
        container = self.seat.container
        line = json.dumps([self._variables, container.is_alone])
        self.seat.send(FrameKind.CELL_START, f"{line}\n".encode() + self._spec)
        await container.started.wait()
        # For a cell that has asked its model, a start that may work next time is only one more loss.
        fault = None if container.running else container.fault
        if fault and not (self._requests and fault.outcome.rule.retry == "cell"):
            raise Fault(*fault.outcome)
        self._expect_progress()

    async def _after_loss(self) -> None:
        container = self.seat.container
        if container.fault and container.fault.outcome.rule.retry == "stop-run":
            raise Fault(*container.fault.outcome)
        self._losses += 1
        if self._losses == len(COMPANY) or (container.is_alone and container.exit.out_of_memory):
            self._exit, self.stderr = container.exit, container.stderr
            if container.fault:
                raise Fault(*container.fault.outcome)
        else:
            await self._move()

    async def _after_stall(self) -> None:
        container = self.seat.container
        if container.is_alone:
            raise Fault("hung", f"The cell hung: it did nothing for {STALL_SECONDS:g} s after its model had answered.")
        # The whole container may be frozen, and the others lose nothing by moving.
        container.close()
        await self._move(alone=True)

    def _is_for_gateway(self, frame: Frame) -> bool:
        if frame.kind == FrameKind.FILE:
            self._store(frame)
        elif frame.kind == FrameKind.ABORT:
            return self._close_request(frame.exchange)
        elif frame.kind == FrameKind.REQUEST and frame.exchange == self._repeated + 1:
            return self._is_new(hashlib.sha256(frame.payload.partition(b"\n")[2]).digest())
        else:
            raise FrameError("a frame that is not a new request")
        return False

    def _is_new(self, digest: bytes) -> bool:
        """Take a request. One that the cell made before it was moved is sent what it was sent then."""
        self._until_first_request.close()
        self._repeated += 1
        is_new = self._repeated > len(self._requests)
        if is_new:
            self._requests.append(_Request(digest))
            self._is_waited_for = False
            self._clock_stop.close()
        request = self._requests[self._repeated - 1]
        if request.digest != digest:
            raise Fault("killed", "The cell lost its container, and asked its model something else in the next one.")
        for frame in request.sent:
            self.seat.send(FrameKind.CELL, frame)
        self._expect_progress()
        return is_new

    def _close_request(self, number: int) -> bool:
        """Note that the cell has nothing more to wait for, and say whether it had until now."""
        if not (0 < number <= len(self._requests) and self._requests[number - 1].is_open):
            return False
        self._requests[number - 1].is_open = False
        if number == len(self._requests):
            self._stop_clock()
        return True

    def _stop_clock(self) -> None:
        if not self._is_waited_for:
            self._is_waited_for = True
            self._clock_stop.enter_context(self._clock.stopped())
            if self._deadline:
                self._deadline.cancel()
            if self._repeated:
                self._expect_progress()

    def _expect_progress(self) -> None:
        """Start the time in which the cell must do something, unless it is waiting for its model."""
        if self._stall:
            self._stall.cancel()
        if self._is_waited_for or not self._requests or self._repeated < len(self._requests):
            self._stall = asyncio.get_running_loop().call_later(STALL_SECONDS, self._inbox.put_nowait, "stalled")

    def _set_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        if self._clock.is_running:
            self._deadline = asyncio.get_running_loop().call_later(self._clock.left, self._run_out_of_time)

    def _run_out_of_time(self) -> None:
        if self._requests:
            self._send(Frame(FrameKind.CLOCK, len(self._requests), b"0"))
            self._stop_clock()

    def _send(self, frame: Frame) -> None:
        data = frame.encode()
        self._requests[frame.exchange - 1].sent.append(data)
        self._reply_bytes += len(data)
        if frame.exchange > self._repeated:  # it is being moved, and will ask again
            return
        container = self.seat.container
        if container.is_alone or (
            self._reply_bytes <= MAX_REPLY_BYTES and container.held_bytes + len(data) <= MAX_HELD_BYTES
        ):
            self.seat.send(FrameKind.CELL, data)
        elif self.seat.is_held:
            container.release(self.seat)
            self._inbox.put_nowait("crowded" if self._reply_bytes <= MAX_REPLY_BYTES else "too-large")

    def _store(self, frame: Frame) -> None:
        """Write to one of the files that a cell with a container of its own would have in its volume."""
        line, _, data = frame.payload.partition(b"\n")
        name = line.decode(errors="replace")
        if name == STDERR:
            self._keep_stderr(data)
        elif RECORD_NAME.fullmatch(name):
            if not frame.exchange:
                self._files[name].clear()
            if len(self._files) > MAX_FILES or sum(map(len, self._files.values())) + len(data) > MAX_BYTES:
                raise Fault("broke-limit", f"The cell's files passed {MAX_BYTES >> 20} MiB, or {MAX_FILES:,} files.")
            self._files[name] += data
