"""Turns the frames that a cell writes into requests to its gateway. This is the host's end of the relay."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from harness.contract.frames import (
    MAX_HEAD_BYTES,
    TUNNEL_FRAMES,
    Frame,
    FrameError,
    FrameKind,
    FrameReader,
    RequestHead,
    ResponseHead,
)
from harness.contract.outcomes import Fault
from harness.contract.tunnel import MAX_OPEN_TUNNELS, WINDOW, Tunnel
from harness.gateway.model.gateway import Gateway
from harness.sandbox.backend import Stream

MAX_REQUESTS = 1000
MAX_OPEN_REQUESTS = 4
_DATA_FRAME_BYTES = 1 << 20
_MAX_UNSENT_TUNNEL_FRAMES = 8 * MAX_OPEN_TUNNELS * WINDOW  # more than a cell that reads its stdin can cause

# By the frame that opens a tunnel, what serves it. That is given the tunnel's target.
TunnelHandlers = Mapping[FrameKind, Callable[[str, Tunnel], Awaitable[None]]]


class RelayServer:
    """Serves one cell's requests. It trusts no frame, and limits their number and size."""

    def __init__(self, stream: Stream, gateway: Gateway, handlers: TunnelHandlers | None = None) -> None:
        self.ready = asyncio.Event()  # set once the cell can take an agent's requests
        self._stream = stream
        self._gateway = gateway
        self._outbox: asyncio.Queue[Frame] = asyncio.Queue()
        self._open: dict[int, asyncio.Task[None]] = {}
        self._taken: Counter[FrameKind] = Counter()
        self._handlers = handlers or {}
        self._tunnels: dict[int, _OpenTunnel] = {}
        self._unsent_tunnel_frames = 0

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
                for task in (writing, *self._open.values(), *(one.task for one in self._tunnels.values())):
                    task.cancel()
        except ExceptionGroup as group:
            error = group.exceptions[0]
            if isinstance(error, FrameError):
                raise Fault("broke-limit", f"The cell sent {error} on the attach stream.") from None
            raise error from None

    def tell_agent_end(self, reason: str) -> None:
        self._outbox.put_nowait(Frame(FrameKind.AGENT_END, 0, reason.encode()))

    def _take(self, frame: Frame, tasks: asyncio.TaskGroup) -> None:
        if frame.kind in self._handlers or (self._handlers and frame.kind in TUNNEL_FRAMES):
            self._take_for_tunnel(frame, tasks)
            return
        self._taken[frame.kind] += 1
        if self._taken[frame.kind] > MAX_REQUESTS:  # each may be followed by an abort
            raise FrameError(f"more than {MAX_REQUESTS:,} requests")
        if frame.kind == FrameKind.READY:
            self.ready.set()
            return
        if frame.kind == FrameKind.FIRST_TURN and {charge.role for charge in self._gateway.charges} == {"user"}:
            self._gateway.clock.in_turn = False  # the user spoke first, and the agent has only now started
        if frame.kind in (FrameKind.FIRST_TURN, FrameKind.REQUEST):
            self._gateway.clock.start_first_turn()
        if frame.kind == FrameKind.FIRST_TURN:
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

    def _take_for_tunnel(self, frame: Frame, tasks: asyncio.TaskGroup) -> None:
        if self._unsent_tunnel_frames > _MAX_UNSENT_TUNNEL_FRAMES:
            raise FrameError("frames without reading their answers")
        if frame.kind in self._handlers:
            of_its_kind = sum(one.kind == frame.kind for one in self._tunnels.values())
            if frame.exchange in self._tunnels or of_its_kind >= MAX_OPEN_TUNNELS:
                raise FrameError(f"more than {MAX_OPEN_TUNNELS} tunnels at once, or one twice")
            tunnel = Tunnel(frame.exchange, self._send_for_tunnel)
            task = tasks.create_task(self._serve_tunnel(frame, tunnel))
            self._tunnels[frame.exchange] = _OpenTunnel(frame.kind, tunnel, task)
        elif frame.exchange not in self._tunnels:
            raise FrameError("a frame for a tunnel that is not open")
        elif frame.kind == FrameKind.CLOSE:
            self._tunnels.pop(frame.exchange).task.cancel()
        else:
            self._tunnels[frame.exchange].tunnel.deliver(frame)

    async def _serve_tunnel(self, opening: Frame, tunnel: Tunnel) -> None:
        await self._handlers[opening.kind](opening.payload[:MAX_HEAD_BYTES].decode(errors="replace"), tunnel)
        tunnel.close()

    def _send_for_tunnel(self, frame: Frame) -> None:
        self._unsent_tunnel_frames += 1
        self._outbox.put_nowait(frame)

    def _tell_time(self, seconds_left: float | None) -> None:
        self._outbox.put_nowait(Frame(FrameKind.CLOCK, 0, json.dumps(seconds_left).encode()))

    async def _write(self) -> None:
        while True:
            frames = [await self._outbox.get()]
            while not self._outbox.empty():
                frames.append(self._outbox.get_nowait())
            self._unsent_tunnel_frames = 0
            await self._stream.write(b"".join(map(Frame.encode, frames)))


@dataclass
class _OpenTunnel:
    kind: FrameKind
    tunnel: Tunnel
    task: asyncio.Task[None]


@dataclass
class _Responder:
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
