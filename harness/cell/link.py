"""Holds the cell's end of the stream to the host, its only connection to anything."""

import asyncio
import json
import os
import threading
from collections.abc import Callable

from harness.contract.frames import Frame, FrameKind, FrameReader


class Link:
    """Sends and receives frames on stdout and stdin. The process exits when stdin closes."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.spec: asyncio.Future[bytes] = self._loop.create_future()
        self.agent_end: asyncio.Future[str] = self._loop.create_future()
        self.on_clock: Callable[[float | None], None] = lambda seconds_left: None
        self.exchanges: dict[int, asyncio.Queue[Frame]] = {}
        # Take the real stdin and stdout for ourselves, so that no library or child can read or write a frame.
        self._output = os.fdopen(os.dup(1), "wb")
        stdin = os.dup(0)
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # A thread, so that the cell ends with its controller even if the event loop is stuck.
        threading.Thread(target=self._listen, args=(stdin,), daemon=True).start()

    def send(self, frame: Frame) -> None:
        """Send one frame to the host."""
        self._output.write(frame.encode())
        self._output.flush()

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
        elif frame.exchange in self.exchanges:
            self.exchanges[frame.exchange].put_nowait(frame)
