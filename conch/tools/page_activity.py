"""Waits, within a bound, until a page has finished what an action started."""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Frame, Page, Request, Response, WebSocket

LOADING_SECONDS = 10.0  # for requests, and for a page that says that it is loading
DRAWING_SECONDS = 3.0  # of those, for a page that keeps changing, which a clock or a ticker does for ever
_POLL_SECONDS = 0.02
_SOCKET_QUIET_SECONDS = 0.5
_SOCKET_ANSWER_SECONDS = 2.0
_BODY_SECONDS = 1.0
_USE_SECONDS = 0.15  # for the page to do something with an answer
_STATE = "window[Symbol.for('conch')]?.state() ?? {}"
_STOP_WAITING = "window[Symbol.for('conch')]?.stopWaiting()"


class PageActivity:
    def __init__(self) -> None:
        self._requests: dict[Request, float] = {}  # each with the time until which it is worth waiting for
        self._endless: set[str] = set()  # the addresses that outlasted a wait, as a long poll does
        self._socket_busy_until = 0.0
        self._arrived = False  # whether a document, a tab or a download has come of this action

    async def watch(self, context: "BrowserContext") -> None:
        """Start following a context that has no tab yet."""
        await context.add_init_script(path=Path(__file__).with_suffix(".js"))
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_request_end)
        context.on("requestfailed", self._on_request_end)
        context.on("page", self._on_page)

    def begin_action(self) -> None:
        """Forget the requests from before the action, but for those of code that the page has yet to run."""
        self._requests = {
            request: until
            for request, until in self._requests.items()
            if request.resource_type == "script" and until > time.monotonic()
        }
        self._arrived = False

    async def settle(self, context: "BrowserContext") -> bool:
        """Wait until the newest tab is at rest. Return false if it is still loading at the bound."""
        deadline = time.monotonic() + LOADING_SECONDS
        drawing_left = DRAWING_SECONDS
        departing = False
        while context.pages and (started := time.monotonic()) < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            if self._awaits_a_request() or not context.pages:
                continue
            page = context.pages[-1]
            for opener in context.pages[:-1]:
                await _state_of(opener)  # or it would report its new tab when it is next the open one
            state = await _state_of(page)
            departing = departing or "departing" in state
            if "loading" in state or self._awaits_a_request() or (departing and not self._arrived):
                continue
            if context.pages[-1:] != [page]:
                continue
            drawing = "drawing" in state or time.monotonic() < self._socket_busy_until
            drawing_left -= time.monotonic() - started
            if not drawing or drawing_left <= 0:
                return True
        if not context.pages:
            return True
        await self._stop_waiting(context.pages[-1])
        return False

    async def _stop_waiting(self, page: "Page") -> None:
        """Keep what never ends from holding up every later action too."""
        from playwright.async_api import Error

        for request, until in self._requests.items():
            if until > time.monotonic() and not request.is_navigation_request():
                self._endless.add(_address(request))
        self._requests.clear()
        for frame in loaded_frames(page):
            with contextlib.suppress(Error):
                await frame.evaluate(_STOP_WAITING)

    def _awaits_a_request(self) -> bool:
        return any(until > time.monotonic() for until in self._requests.values())

    def _on_request(self, request: "Request") -> None:
        if request.resource_type in ("eventsource", "media", "ping") or _address(request) in self._endless:
            return
        if request.is_navigation_request() and (frame := frame_of(request)):
            self._arrived = True
            # The requests of a document that is left may never be reported as ended.
            self._requests = {other: until for other, until in self._requests.items() if frame_of(other) != frame}
        self._requests[request] = float("inf")

    def _on_response(self, response: "Response") -> None:
        # A body that is a stream, or that the page never reads, has no end.
        if response.request in self._requests and response.request.resource_type == "fetch":
            self._requests[response.request] = time.monotonic() + _BODY_SECONDS

    def _on_request_end(self, request: "Request") -> None:
        if request not in self._requests:
            return
        if request.is_navigation_request() and request.failure:
            self._requests[request] = time.monotonic() + _BODY_SECONDS / 2  # a download or an error page comes next
        elif request.is_navigation_request():
            del self._requests[request]
        else:
            self._requests[request] = time.monotonic() + _USE_SECONDS

    def _on_page(self, page: "Page") -> None:
        self._on_arrival(page)
        page.on("download", self._on_arrival)
        page.on("websocket", self._on_socket)
        page.on("close", self._on_close)

    def _on_arrival(self, _: object) -> None:
        self._arrived = True

    def _on_close(self, page: "Page") -> None:
        for request in list(self._requests):
            frame = frame_of(request)
            if frame is None or frame.page == page:
                del self._requests[request]

    def _on_socket(self, socket: "WebSocket") -> None:
        def stay_busy(seconds: float) -> None:
            self._socket_busy_until = time.monotonic() + seconds

        stay_busy(_SOCKET_ANSWER_SECONDS)
        socket.on("framesent", lambda _: stay_busy(_SOCKET_ANSWER_SECONDS))
        socket.on("framereceived", lambda _: stay_busy(_SOCKET_QUIET_SECONDS))
        socket.on("close", lambda _: stay_busy(0))


def loaded_frames(page: "Page") -> list["Frame"]:
    """Return the frames that can run a script. One that loads lazily has no document, and would never answer."""
    return [frame for frame in page.frames if frame.url or frame == page.main_frame]


def frame_of(request: "Request") -> "Frame | None":
    """Return a request's frame. A new tab's first request comes before its frame, and a service worker's has none."""
    from playwright.async_api import Error

    try:
        return request.frame
    except Error:
        return None


async def _state_of(page: "Page") -> set[str]:
    """Return which of `departing`, `drawing` and `loading` hold in any of a page's frames."""
    from playwright.async_api import Error

    state: set[str] = set()
    for frame in loaded_frames(page):
        try:
            flags = await frame.evaluate(_STATE)
        except Error as error:
            if "crashed" in error.message:
                raise
            flags = {"drawing": True}  # its document is being replaced
        state.update(name for name, holds in flags.items() if holds)
    return state


def _address(request: "Request") -> str:
    return request.url.partition("?")[0]
