"""Starts Chromium on first use, and keeps it from sending a request outside the allowed origins."""

import contextlib
import socket
from collections.abc import AsyncIterator, Collection
from typing import TYPE_CHECKING

from conch.events import Listener, Note, Refused
from conch.origins import is_allowed
from conch.tools.base import ToolError

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page, Request

EXECUTABLE = "/usr/bin/chromium-headless-shell"
ACTION_MILLISECONDS = 20_000


class Chromium:
    """Owns the browser's process and its one context."""

    def __init__(self, origins: Collection[str] | None, listener: Listener, headers: dict[str, str]) -> None:
        self._headers = headers
        self._origins = origins
        self._listener = listener
        self._stack = contextlib.AsyncExitStack()
        self._context: BrowserContext | None = None
        self._refusal: str | None = None

    @contextlib.asynccontextmanager
    async def page(self) -> AsyncIterator["Page"]:
        """Give the newest tab. Whatever goes wrong while it is used becomes a `ToolError`."""
        from playwright.async_api import Error

        self._refusal = None
        try:
            context = self._context or await self._start()
            yield context.pages[-1] if context.pages else await context.new_page()
        except Error as error:
            problem = error.message.partition("\n")[0]
            browser = self._context and self._context.browser
            if not browser or not browser.is_connected() or "crashed" in problem:
                self._listener(Note("browser-crash", f"The browser crashed: {problem}"))
                await self.close()
                problem = "the browser crashed; open the page again"
            raise ToolError(self._refusal or problem) from None
        if self._refusal:
            raise ToolError(self._refusal)

    async def close(self) -> None:
        """End the browser. The next use starts a new one."""
        self._context = None
        await self._stack.aclose()

    async def _start(self) -> "BrowserContext":
        from playwright.async_api import async_playwright

        playwright = await self._stack.enter_async_context(async_playwright())
        browser = await playwright.chromium.launch(
            executable_path=EXECUTABLE, args=["--disable-gpu", *self._proxy_flags()]
        )
        self._context = await browser.new_context(
            viewport={"width": 1024, "height": 768}, accept_downloads=False, extra_http_headers=self._headers or None
        )
        self._context.set_default_timeout(ACTION_MILLISECONDS)
        self._context.on("request", self._watch)
        return self._context

    def _proxy_flags(self) -> list[str]:
        """Sends all but the allowed origins to a proxy that never answers.

        Playwright's routing does not see redirects. This holds in Chromium's network stack, for redirects,
        new tabs, frames, workers and WebSockets alike.
        """
        if self._origins is None:
            return []
        silent_proxy = self._stack.enter_context(socket.socket())
        silent_proxy.bind(("127.0.0.1", 0))  # never listens; holding the port keeps anything else from doing so
        direct = [rule for origin in self._origins for rule in (origin, origin.replace("http", "ws", 1))]
        return [
            f"--proxy-server=127.0.0.1:{silent_proxy.getsockname()[1]}",
            "--proxy-bypass-list=" + ";".join(["<-loopback>", *direct]),
            "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
        ]

    def _watch(self, request: "Request") -> None:
        if not request.url.startswith("http") or is_allowed(request.url, self._origins):
            return
        if request.is_navigation_request() and not _is_in_a_frame(request):
            self._refusal = f"the page went to {request.url}, which is not an allowed origin"
            self._listener(Refused("browser", self._refusal))
        else:  # a font, a tracker or an embedded frame is the page's doing, not the model's
            self._listener(Note("blocked", f"Blocked the page's request for {request.url}."))


def _is_in_a_frame(request: "Request") -> bool:
    from playwright.async_api import Error

    try:
        return request.frame.parent_frame is not None
    except Error:  # a new tab's first request comes before its frame
        return False
