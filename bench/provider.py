"""Serves a Chat Completions provider on the host's loopback, for the measures that need a real connection."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from harness.gateway.model.control import Control
from harness.suite.solving import Solve

PAUSE_SECONDS = 1.0


@contextmanager
def loopback_provider(solve: Solve) -> Iterator[str]:
    """Play `solve` as a provider, and yield its base URL. The reply to the message "pause" pauses once it has begun."""
    control = Control("compatible", solve)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self._reply("application/json", b'{"data": [{"id": "bench"}]}', pause=False)

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            stream = control(httpx.Request("POST", self.path, content=body)).content
            self._reply("text/event-stream", stream, pause=b'"pause"' in body)

        def _reply(self, content_type: str, body: bytes, pause: bool) -> None:
            self.send_response(200)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            if pause:
                # The pause is after two events: the first holds no words, and the gateway waits for some.
                first, second, body = body.split(b"\n\n", 2)
                self.wfile.write(first + b"\n\n" + second + b"\n\n")
                time.sleep(PAUSE_SECONDS)
            self.wfile.write(body)

        def log_message(self, *_: object, **__: object) -> None: ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
