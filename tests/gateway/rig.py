"""Both ends of a cell's stream in one process, and listeners on loopback for them to reach."""

import asyncio
import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.cell.link import Link
from harness.contract.frames import FrameReader
from harness.gateway.clock import Clock
from harness.gateway.relay_server import RelayServer


class JoinedLink(Link):
    """The cell's real `Link`, which is also the `Stream` and the gateway of the host's real `RelayServer`."""

    def _open_stream(self):
        self.clock, self.requests = Clock(60), []
        self._to_host, self._from_host = asyncio.Queue(), FrameReader()

    def send(self, frame):
        self._to_host.put_nowait(frame.encode())

    async def read(self):
        return await self._to_host.get()

    async def write(self, data):
        for frame in self._from_host.feed(data):
            self._deliver(frame)

    async def handle(self, head, body, to):
        self.requests.append(head)
        to.head(200, "text/plain")
        to.end()


@contextlib.asynccontextmanager
async def joined(handlers):
    """Yields a cell's link, whose tunnels these handlers serve."""
    link = JoinedLink()
    link.serving = asyncio.create_task(RelayServer(link, link, handlers).serve(b"{}"))
    try:
        async with asyncio.timeout(120):
            yield link
    finally:
        link._to_host.put_nowait(b"")
        await link.serving


class WebListener:
    """A web server on loopback. It answers a GET with `page`, and a POST with the body that it got."""

    def __init__(self, page=b"Hello", tls=None, port=0):
        self.requests, self.connections = [], 0
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def setup(self):
                outer.connections += 1
                super().setup()

            def do_GET(self):
                outer.requests.append((self.path, self.headers))
                body = self.rfile.read(int(self.headers["content-length"] or 0)) or page
                self.send_response(200)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                with contextlib.suppress(OSError):
                    self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"

    def close(self):
        self._server.shutdown()
        self._server.server_close()
