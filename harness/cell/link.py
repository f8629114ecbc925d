"""Holds the cell's end of the stream to the host, its only connection to anything."""

import asyncio
import contextlib
import itertools
import json
import os
import threading
from collections.abc import Callable, Iterator

from harness.contract.frames import TUNNEL_FRAMES, Frame, FrameKind, FrameReader
from harness.contract.tunnel import SocketDuplex, Tunnel, join


class Link:
    """Sends and receives frames on stdout and stdin. The process exits when stdin closes."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.spec: asyncio.Future[bytes] = self._loop.create_future()
        self.agent_end: asyncio.Future[str] = self._loop.create_future()
        self.on_clock: Callable[[float | None], None] = lambda seconds_left: None
        self.exchanges: dict[int, asyncio.Queue[Frame]] = {}
        self._tunnels: dict[int, Tunnel] = {}
        self._tunnel_numbers = itertools.count(1)
        self._open_stream()

    def _open_stream(self) -> None:
        """Apart from `__init__`, so that a subclass can join both ends of the stream in one process."""
        # Take the real stdin and stdout for ourselves, so that no library or child can read or write a frame.
        self._output = os.fdopen(os.dup(1), "wb")
        stdin = os.dup(0)
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # A thread, so that the cell ends with its controller even if the event loop is stuck.
        threading.Thread(target=self._listen, args=(stdin,), daemon=True).start()

    def send(self, frame: Frame) -> None:
        self._output.write(frame.encode())
        self._output.flush()

    @contextlib.contextmanager
    def tunnel(self, kind: FrameKind, target: str) -> Iterator[Tunnel]:
        """Ask the host for a tunnel to `target`, and close it when the block ends."""
        number = next(self._tunnel_numbers)
        tunnel = self._tunnels[number] = Tunnel(number, self.send)
        self.send(Frame(kind, number, target.encode()))
        try:
            yield tunnel
        finally:
            del self._tunnels[number]
            tunnel.close()

    def _listen(self, stdin: int) -> None:
        reader = FrameReader()
        try:
            while data := os.read(stdin, 1 << 20):
                for frame in reader.feed(data):
                    self._loop.call_soon_threadsafe(self._deliver, frame)
        finally:
            os._exit(1)

    def _deliver(self, frame: Frame) -> None:
        if frame.kind == FrameKind.SPEC:
            self.spec.set_result(frame.payload)
        elif frame.kind == FrameKind.CLOCK:
            self.on_clock(json.loads(frame.payload))
        elif frame.kind == FrameKind.AGENT_END:
            self.agent_end.set_result(frame.payload.decode())
        elif frame.kind in TUNNEL_FRAMES:
            if frame.exchange in self._tunnels:
                self._tunnels[frame.exchange].deliver(frame)
        elif frame.exchange in self.exchanges:
            self.exchanges[frame.exchange].put_nowait(frame)


async def listen_for_bridges(
    path: str, open_tunnel: Callable[[str], contextlib.AbstractContextManager[Tunnel]]
) -> asyncio.Server:
    """Each connection names its server in a line of JSON, and is then one session."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ValueError, OSError):
            name = str(json.loads(await reader.readline()))
            with open_tunnel(name) as tunnel:
                await join(SocketDuplex(reader, writer), tunnel)

    return await asyncio.start_unix_server(serve, path)
