"""Serves HTTP on the cell's loopback, and passes each request to the gateway."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Collection

import h11

from harness.cell.link import Link
from harness.contract.frames import MAX_REQUEST_BYTES, Frame, FrameKind, RequestHead, ResponseHead
from harness.contract.spec import RELAY_PORT

_NO_KEY = b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class Relay:
    def __init__(self, link: Link, keys: Collection[str] = (), count_events: Callable[[], int] = lambda: 0) -> None:
        """With `keys`, a request that has none of them ends here, so it uses up no limit and changes no verdict."""
        self._link = link
        self._keys = keys
        self._count_events = count_events
        self._numbers = itertools.count(1)

    async def start(self, port: int = RELAY_PORT) -> asyncio.Server:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", port)
        return self._server

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER, max_incomplete_event_size=16 << 10)
        number = next(self._numbers)
        frames = self._link.exchanges[number] = asyncio.Queue()
        with contextlib.closing(writer), contextlib.suppress(h11.ProtocolError, ConnectionError):
            request = await _read_request(http, reader, writer, self._keys)
            if request:
                head, body = request
                head.after_events = self._count_events()
                self._link.send(Frame(FrameKind.REQUEST, number, head.model_dump_json().encode() + b"\n" + body))
                hung_up = asyncio.create_task(self._abort_on_close(number, reader))
                try:
                    await _write_response(http, writer, frames)
                finally:
                    hung_up.cancel()
        del self._link.exchanges[number]

    async def _abort_on_close(self, number: int, reader: asyncio.StreamReader) -> None:
        """Tells the gateway when the client gives up, so that nobody pays for an unread reply."""
        with contextlib.suppress(ConnectionError):
            await reader.read(1)
        abort = Frame(FrameKind.ABORT, number)
        self._link.send(abort)
        self._link.exchanges[number].put_nowait(abort)


async def _read_request(
    http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, keys: Collection[str]
) -> tuple[RequestHead, bytes] | None:
    head, body = None, bytearray()
    while True:
        event = http.next_event()
        if event is h11.NEED_DATA:
            http.receive_data(await reader.read(1 << 20))
        elif isinstance(event, h11.Request):
            headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
            head = RequestHead(method=event.method.decode(), target=event.target.decode(), headers=headers, length=0)
            if keys and not any(map(head.carries, keys)):
                writer.write(_NO_KEY)
                return None
        elif isinstance(event, h11.Data) and head:
            head.length += len(event.data)
            body += event.data if head.length <= MAX_REQUEST_BYTES else b""
        elif isinstance(event, h11.EndOfMessage) and head:
            return head, bytes(body) if head.length <= MAX_REQUEST_BYTES else b""
        else:
            return None


async def _write_response(http: h11.Connection, writer: asyncio.StreamWriter, frames: asyncio.Queue[Frame]) -> None:
    # After an abort the chunked body has no end, which every client reports as a broken transfer.
    while (frame := await frames.get()).kind != FrameKind.ABORT:
        if frame.kind == FrameKind.HEAD:
            head = ResponseHead.model_validate_json(frame.payload)
            writer.write(http.send(h11.Response(status_code=head.status, headers=head.headers)))
        elif frame.kind == FrameKind.DATA:
            writer.write(http.send(h11.Data(frame.payload)))
        else:
            writer.write(http.send(h11.EndOfMessage()))
            return
