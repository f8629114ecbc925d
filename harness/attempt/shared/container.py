"""Takes one shared container through its life, and carries its cells' frames over its one stream."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.contract.frames import Frame, FrameError, FrameKind, FrameReader
from harness.contract.outcomes import Fault
from harness.sandbox.backend import KILLED, Backend, Container, ContainerSpec, Exit

IDLE_SECONDS = 60.0  # after which one with no cell is removed, since a cluster's quota may have no room for another


@dataclass
class Seat:
    """One cell's place in a shared container."""

    container: "SharedContainer"
    number: int
    take: Callable[[Frame | None], None]  # is given each frame for it, and `None` if the container is lost
    held_bytes: int = 0  # that it has been sent

    @property
    def is_held(self) -> bool:
        return self.number in self.container.seats

    def send(self, kind: FrameKind, payload: bytes) -> None:
        if self.is_held:
            self.held_bytes += len(payload)
            self.container.held_bytes += len(payload)
            self.container.outbox.put_nowait(Frame(kind, self.number, payload))


@dataclass(eq=False)
class SharedContainer:
    """Starts at once, and takes cells and their frames while it does. With `is_alone`, it is for one cell only."""

    backend: Backend
    described: ContainerSpec
    is_alone: bool
    seats: dict[int, Seat] = field(default_factory=dict)
    held_bytes: int = 0
    outbox: asyncio.Queue[Frame] = field(default_factory=asyncio.Queue)
    started: asyncio.Event = field(default_factory=asyncio.Event)  # or has failed to
    running: Container | None = None
    is_open: bool = True
    # How it was lost.
    fault: Fault | None = None
    exit: Exit = Exit(KILLED, out_of_memory=False)  # noqa: RUF009
    stderr: bytes = b""

    def __post_init__(self) -> None:
        self._numbers = itertools.count(1)
        self._idle: asyncio.TimerHandle | None = None
        self.life = asyncio.create_task(self._live())

    def seat(self, take: Callable[[Frame | None], None]) -> Seat:
        if self._idle:
            self._idle.cancel()
        seat = Seat(self, next(self._numbers), take)
        self.seats[seat.number] = seat
        return seat

    def release(self, seat: Seat, *, has_ended: bool = False) -> None:
        if self.seats.pop(seat.number, None) is None:
            return
        self.held_bytes -= seat.held_bytes
        if not has_ended:
            self.outbox.put_nowait(Frame(FrameKind.CELL_END, seat.number))
        if self.is_alone:
            self.close()
        elif not self.seats:
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.close)

    def close(self) -> None:
        """Remove the container. Its cells, if it has any, are told that it is lost."""
        if self.is_open:
            self._tell_of_loss()
            self.life.cancel()

    async def _live(self) -> None:
        try:
            async with self.backend.start(self.described) as self.running:
                self.started.set()
                try:
                    await self._serve(self.running)
                except Fault as fault:
                    self.fault = fault
                finally:
                    self.stderr = self.running.stream.stderr
                    self.running.stream.close()
                if not self.fault:
                    self.exit = await self.running.stop(ended=True)
                self._tell_of_loss()  # before the removal, which is slow and must not be cancelled
        except Fault as fault:
            self.fault = fault
        except Exception as error:  # nobody awaits this task, so its cells have to report that
            self.fault = Fault("harness-crash", f"A shared container failed: {type(error).__name__}: {error}")
        finally:
            self._tell_of_loss()

    def _tell_of_loss(self) -> None:
        self.is_open = False
        self.started.set()
        seats, self.seats = self.seats, {}
        for seat in seats.values():
            seat.take(None)

    async def _serve(self, container: Container) -> None:
        writing = asyncio.create_task(self._write(container))
        reader = FrameReader()
        try:
            while data := await container.stream.read():
                for frame in reader.feed(data):
                    if seat := self.seats.get(frame.exchange):  # a cell that has left has no say
                        seat.take(frame)
        except FrameError as error:
            raise Fault("broke-limit", f"The cell sent {error} on the attach stream.") from None
        finally:
            writing.cancel()

    async def _write(self, container: Container) -> None:
        with contextlib.suppress(Fault):  # the reading meets it too
            while True:
                frames = [await self.outbox.get()]
                while not self.outbox.empty():
                    frames.append(self.outbox.get_nowait())
                await container.stream.write(b"".join(map(Frame.encode, frames)))
