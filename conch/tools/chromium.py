"""Starts Chromium on first use, keeps it within the allowed origins, and hears of its dialogs and downloads."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import TYPE_CHECKING, TypeVar

from conch.events import Listener, Note, Refused
from conch.origins import is_allowed
from conch.tools.base import ToolError
from conch.tools.downloads import is_shown_table
from conch.tools.page_activity import PageActivity, frame_of

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Dialog, Download, Page, Request, Response

EXECUTABLE = "/usr/bin/chromium-headless-shell"
ACTION_MILLISECONDS = 20_000
FROZEN_SECONDS = 120.0  # longer than all of one tool's own waits together
ASKS_FOR_FILE = "That asks for a file. Use browser_upload with the same ref."
_MAX_NOTICES = 10
_MAX_DIALOG_CHARACTERS = 500
# What Playwright's log says while it waits for an element, and what the model is told instead of "Timeout".
_OBSTACLES = {
    "intercepts pointer events": "something else covers that element; close it first",
    "element is not enabled": "that element is disabled",
    "element is not editable": "that field cannot be changed",
    "element is not visible": "that element is hidden now; use browser_read",
}

T = TypeVar("T")


class DialogOpened(Exception):
    """The page opened a dialog, and can do nothing more until that is answered."""


class Chromium:
    def __init__(self, origins: Collection[str] | None, listener: Listener, headers: dict[str, str]) -> None:
        self._headers = headers
        self._origins = origins
        self._listener = listener
        self._stack = contextlib.AsyncExitStack()
        self._context: BrowserContext | None = None
        self._refusal: str | None = None
        self._dialog_opened = asyncio.Event()
        self.activity = PageActivity()
        self.dialog: Dialog | None = None  # one that waits for the model's answer
        self.closed_an_alert = False  # during the last action
        self.downloads: list[Download | Response] = []  # those that have yet to be saved
        self.notices: list[str] = []  # what the model has yet to be told

    async def run(self, action: Callable[["Page"], Awaitable[T]], *, timed: bool = True) -> T:
        """Run an action on the newest tab. Raises `DialogOpened` if a dialog holds it up, and else `ToolError`."""
        if self.dialog:
            raise ToolError(self.dialog_notice())
        self.closed_an_alert = False

        async def on_newest_tab() -> T:
            async with self.page() as page:
                return await action(page)

        work = asyncio.create_task(on_newest_tab())
        dialog = asyncio.create_task(self._dialog_opened.wait())
        try:
            seconds = FROZEN_SECONDS if timed else None
            done, _ = await asyncio.wait([work, dialog], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            dialog.cancel()
        if work in done:
            return work.result()
        if dialog in done:
            raise DialogOpened
        await self.close()
        raise ToolError("the page stopped responding, so the browser was closed; open the page again")

    @contextlib.asynccontextmanager
    async def page(self) -> AsyncIterator["Page"]:
        """Give the newest tab. Whatever goes wrong while it is used becomes a `ToolError`."""
        from playwright.async_api import Error

        self._refusal = None
        try:
            yield await self.newest_tab()
        except Error as error:
            problem = _problem_in(error.message)
            browser = self._context and self._context.browser
            if not browser or not browser.is_connected() or "crashed" in problem:
                self._listener(Note("browser-crash", f"The browser crashed: {problem}"))
                await self.close()
                problem = "the browser crashed; open the page again"
            raise ToolError(self._refusal or problem) from None
        if self._refusal:
            raise ToolError(self._refusal)

    async def newest_tab(self) -> "Page":
        """Return the tab that the tools act on, starting the browser or opening a tab if need be."""
        context = self._context or await self._start()
        return context.pages[-1] if context.pages else await context.new_page()

    async def close_empty_tab(self) -> None:
        """Close a new tab that was refused or led only to a download, so that its opener is the open one again."""
        tabs = self._context.pages if self._context else []
        if len(tabs) < 2:
            return
        was_refused = self._refusal and tabs[-1].url.startswith("chrome-error:")
        never_loaded = tabs[-1].url in ("", ":") or (self.downloads and tabs[-1].url == "about:blank")
        if was_refused or never_loaded:
            await tabs[-1].close()

    def tell(self, notice: str) -> None:
        """Keep a line for the model's next result. A page that repeats itself cannot fill that result."""
        if notice not in self.notices and len(self.notices) < _MAX_NOTICES:
            self.notices.append(notice)

    def dialog_notice(self) -> str:
        assert self.dialog is not None
        fields = "accept and text" if self.dialog.type == "prompt" else "accept true or false"
        return f"A {self.dialog.type} dialog is open: {_message_of(self.dialog)}\nCall browser_dialog with {fields}."

    def take_dialog(self) -> "Dialog | None":
        """Return the open dialog, which the caller must then answer."""
        dialog, self.dialog = self.dialog, None
        self._dialog_opened.clear()
        return dialog

    async def close(self) -> None:
        """End the browser. The next use starts a new one."""
        self._context = None
        self.take_dialog()
        self.downloads.clear()
        await self._stack.aclose()

    async def _start(self) -> "BrowserContext":
        from playwright.async_api import async_playwright

        playwright = await self._stack.enter_async_context(async_playwright())
        browser = await playwright.chromium.launch(
            executable_path=EXECUTABLE, args=["--disable-gpu", *self._proxy_flags()]
        )
        self._context = await browser.new_context(
            viewport={"width": 1024, "height": 768}, accept_downloads=True, extra_http_headers=self._headers or None
        )
        self._context.set_default_timeout(ACTION_MILLISECONDS)
        self._context.on("request", self._watch)
        self._context.on("response", self._on_response)
        self._context.on("dialog", self._on_dialog)
        self._context.on("page", self._on_tab)
        await self.activity.watch(self._context)
        return self._context

    def _on_tab(self, page: "Page") -> None:
        page.on("download", self._on_download)
        page.on("filechooser", lambda _: self.tell(ASKS_FOR_FILE))

    async def _on_dialog(self, dialog: "Dialog") -> None:
        from playwright.async_api import Error

        if dialog.type in ("confirm", "prompt") and self.dialog is None:
            self.dialog = dialog
            self._dialog_opened.set()
            return
        with contextlib.suppress(Error):  # its tab may have closed
            if dialog.type == "alert":  # it has only one answer, which is not worth a step
                self.closed_an_alert = True
                self.tell(f"The page showed an alert, now closed: {_message_of(dialog)}")
                await dialog.accept()
            elif dialog.type == "beforeunload":
                self.tell("The page that you left warned that changes may not be saved.")
                await dialog.accept()
            else:
                self.tell(f"Another tab's dialog was cancelled: {_message_of(dialog)}")
                await dialog.dismiss()

    async def _on_download(self, download: "Download") -> None:
        if download.url.startswith("http") and not is_allowed(download.url, self._origins):
            self._refuse(download.url)
            await download.cancel()
        else:
            self.downloads.append(download)

    def _on_response(self, response: "Response") -> None:
        if is_shown_table(response):
            self.downloads.append(response)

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
        frame = frame_of(request)
        if request.is_navigation_request() and not (frame and frame.parent_frame):
            self._refuse(request.url)
        else:  # a font, a tracker or an embedded frame is the page's doing, not the model's
            self._listener(Note("blocked", f"Blocked the page's request for {request.url}."))

    def _refuse(self, url: str) -> None:
        self._refusal = f"the page went to {url}, which is not an allowed origin"
        self._listener(Refused("browser", self._refusal))


def _message_of(dialog: "Dialog") -> str:
    return " ".join(dialog.message.split())[:_MAX_DIALOG_CHARACTERS]


def _problem_in(message: str) -> str:
    first_line, _, log = message.partition("\n")
    if "Timeout" in first_line:
        for words, obstacle in _OBSTACLES.items():
            if words in log:
                return obstacle
    return first_line
