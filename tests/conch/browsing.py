"""One real Chromium that many tests share, with a site and a second listener on loopback."""

import asyncio
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from conch.context import MAX_RESULT_BYTES
from conch.events import Refused
from conch.history import Call
from conch.home import Home
from conch.toolbox import Toolbox
from conch.tools.browser import Browser
from conch.tools.chromium import Chromium
from harness.cell.approver import DenyByDefault
from harness.suite.solving import Seen


@dataclass
class Reply:
    body: str = ""
    headers: dict = field(default_factory=dict)
    status: int = 200
    seconds: float = 0


class Site:
    """Serves `pages`, by path, and keeps each request's path and headers."""

    def __init__(self):
        self.pages, self.requests = {}, {}
        self.guarded = True  # as a site is when it shares its cell with an agent
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers["content-length"] or 0))
                site.requests[self.path] = self.headers
                reply = site.pages.get(self.path.partition("?")[0], Reply(status=404))
                reply = Reply(f"<!doctype html>{reply}") if isinstance(reply, str) else reply
                if site.guarded and self.headers["X-Site-Key"] != "key":
                    reply = Reply(status=403)
                time.sleep(reply.seconds)
                self.send_response(reply.status)
                for name, value in ({"Content-Type": "text/html; charset=utf-8"} | reply.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body.encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None  # the browser may hang up
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"


class Browsing:
    """Calls the browser's tools as a model does: through the toolbox and the cell's approver."""

    def __init__(self, folder):
        self.site, self.other, self.events = Site(), Site(), []
        self.home = Home(folder)
        self.home.workspace.mkdir()
        self.home.headers_file.write_text('{"X-Site-Key": "key"}')
        self._runner = asyncio.Runner()
        self._chromium = Chromium([self.site.url], self.events.append, self.home.headers)
        self.browser = Browser(self._chromium, self.home, None)
        self._toolbox = Toolbox(self.browser.tools(), DenyByDefault(self.home), self.events.append)

    def open(self, front, **others):
        """Serves `front` at `/` and each other page at its name, and opens the first."""
        self.site.pages = {"/": front} | {f"/{name}": page for name, page in others.items()}
        return self.visit("/")

    def visit(self, path):
        return Seen(self._runner.run(self.browser.browser_open(self.site.url + path)))

    def call(self, tool, **arguments):
        return self._runner.run(self._toolbox.run(Call("1", f"browser_{tool}", arguments)))

    def do(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.failed, result.text
        return Seen(result.text)

    def fails(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.failed, result.text
        return result.text

    @property
    def refusals(self):
        return [event.reason for event in self.events if isinstance(event, Refused)]

    def reset(self):
        async def close_tabs():
            if dialog := self._chromium.take_dialog():
                await dialog.dismiss()
            for page in (await self._chromium.newest_tab()).context.pages:
                await page.close()

        self._runner.run(close_tabs())
        for kept in (self.events, self.site.requests, self.other.requests, self._chromium.notices):
            kept.clear()
        self.browser.result_bytes = MAX_RESULT_BYTES

    def close(self):
        self._runner.run(self._chromium.close())
        self._runner.close()
        for site in (self.site, self.other):
            site.server.shutdown()
            site.server.server_close()
