"""Gives the browser's tools. Each action answers with the page as it then is, or with what changed on it."""

import asyncio
import mimetypes
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from conch.context import MAX_RESULT_BYTES
from conch.history import Image, Result
from conch.home import Home
from conch.person import Person
from conch.tools import page_actions
from conch.tools.base import TEXT, Tool, ToolError, tool
from conch.tools.chromium import ASKS_FOR_FILE, Chromium, DialogOpened
from conch.tools.downloads import save_download
from conch.tools.files import read_bytes
from conch.tools.page_actions import find_element
from conch.tools.page_text import PageParts, changes, page_text, shows_text

if TYPE_CHECKING:
    from playwright.async_api import Page

MAX_UPLOAD_BYTES = 32 << 20
WAIT_SECONDS = 30.0
_STILL_LOADING = "The page is still loading. Use browser_wait if something is missing."

PageAction = Callable[["Page"], Awaitable[object]]


class Browser:
    def __init__(self, chromium: Chromium, home: Home, person: Person) -> None:
        self.result_bytes = MAX_RESULT_BYTES  # the most that the model takes in one result
        self._chromium = chromium
        self._home = home
        self._person = person
        self._last_read = ""
        self._last_part = 1

    def tools(self) -> list[Tool]:
        """Return the browser's tools. A small model reads all of these words with each request, so they are few."""
        number, flag = {"type": "integer"}, {"type": "boolean"}
        return [
            tool(self.browser_open, "Open a URL in the browser and read the page.", url=TEXT),
            tool(self.browser_read, "Read the current page again.", optional=("part",), part=number),
            tool(self.browser_click, "Click a link, button or tick box.", ref=TEXT),
            tool(self.browser_type, "Replace the text in a field.", ref=TEXT, text=TEXT),
            tool(self.browser_select, "Choose an option in a list.", ref=TEXT, option=TEXT),
            tool(self.browser_upload, "Put a workspace file in a file input.", ref=TEXT, path=TEXT),
            tool(self.browser_press, "Press a key, such as Enter.", key=TEXT),
            tool(self.browser_back, "Go back a page."),
            tool(self.browser_hover, "Hover over an element.", ref=TEXT),
            tool(self.browser_wait, "Wait for text to appear.", text=TEXT),
            tool(self.browser_dialog, "Answer an open dialog.", optional=("text",), accept=flag, text=TEXT),
            tool(self.browser_screenshot, "See the page as an image, for what its text does not show."),
            tool(self.browser_handoff, "Let the user take over the open page, such as to sign in.", reason=TEXT),
        ]

    async def browser_open(self, url: str) -> str:
        """Open a URL, and return the page's text. A file that the browser does not show is downloaded."""
        from playwright.async_api import Error

        async def go(page: "Page") -> None:
            try:
                await page.goto(url, wait_until="domcontentloaded")
            except Error as error:
                await self._chromium.activity.settle(page.context)  # an error page would interrupt the next action
                if "Download is starting" not in error.message:
                    raise

        return await self._act(go, part=1, needs_page=False)

    async def browser_read(self, part: int = 1) -> str:
        if self._chromium.dialog:
            return self._answer(self._chromium.dialog_notice())
        return await self._act(None, part=part)

    async def browser_click(self, ref: str) -> str:
        async def click(page: "Page") -> None:
            element = await find_element(page, ref)
            if await page_actions.is_file_input(element):
                self._chromium.tell(ASKS_FOR_FILE)
            else:
                await page_actions.click(element)

        return await self._act(click)

    async def browser_type(self, ref: str, text: str) -> str:
        async def replace(page: "Page") -> None:
            await page_actions.replace_text(await find_element(page, ref), text)

        return await self._act(replace, only_changes=True)

    async def browser_select(self, ref: str, option: str) -> str:
        async def choose(page: "Page") -> None:
            await page_actions.choose(await find_element(page, ref), ref, option)

        return await self._act(choose, only_changes=True)

    async def browser_upload(self, ref: str, path: str) -> str:
        name, data = Path(path).name, read_bytes(self._home, path, MAX_UPLOAD_BYTES)
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"

        async def attach(page: "Page") -> None:
            element = await find_element(page, ref)
            await page_actions.attach(element, ref, {"name": name, "mimeType": kind, "buffer": data})
            others = [notice for notice in self._chromium.notices if notice != ASKS_FOR_FILE]
            self._chromium.notices = [f"Chose {name}.", *others]

        return await self._act(attach)

    async def browser_press(self, key: str) -> str:
        combination = page_actions.key_combination(key)
        return await self._act(lambda page: page.keyboard.press(combination))

    async def browser_back(self) -> str:
        """Go back a page, or close a new tab that has no earlier page, and return the page's text."""

        async def back(page: "Page") -> None:
            if await _has_earlier_page(page):
                await page.go_back(wait_until="commit")
            elif len(page.context.pages) > 1:
                await page.close()
            else:
                raise ToolError("there is no earlier page")

        return await self._act(back)

    async def browser_hover(self, ref: str) -> str:
        async def hover(page: "Page") -> None:
            await (await find_element(page, ref)).hover()

        return await self._act(hover)

    async def browser_wait(self, text: str) -> Result:
        """Wait until the page shows a text, and return the part of the page that has it."""
        missing = False

        async def wait(_: "Page") -> None:
            nonlocal missing
            deadline = time.monotonic() + WAIT_SECONDS
            while not await shows_text(await self._chromium.newest_tab(), text):
                if time.monotonic() > deadline:
                    missing = True
                    self._chromium.notices.append(f"That text did not appear within {WAIT_SECONDS:g} s.")
                    return
                await asyncio.sleep(0.25)

        answer = await self._act(wait, wanted=text)
        return Result(answer, failed=missing)

    async def browser_dialog(self, accept: bool, text: str | None = None) -> str:
        """Accept or cancel the open dialog, and return the page's text. `text` answers one that asks for some."""
        dialog = self._chromium.take_dialog()
        if dialog is None:
            if self._chromium.closed_an_alert:  # a model that was told of an alert may well try to close it
                return await self._act(None)
            raise ToolError("no dialog is open")
        answer = dialog.default_value if text is None else text
        return await self._act(lambda _: dialog.accept(answer) if accept else dialog.dismiss(), needs_page=False)

    async def browser_screenshot(self) -> Result:
        async def shoot(page: "Page") -> Result:
            _require_open(page)
            return Result(f"A screenshot of {page.url}", (Image(await page.screenshot()),))

        try:
            return await self._chromium.run(shoot)
        except DialogOpened:
            return Result(self._answer(self._chromium.dialog_notice()))

    async def browser_handoff(self, reason: str) -> str:
        async def hand_over(page: "Page") -> None:
            self._home.add("handoffs", {"reason": reason, "url": page.url})
            said = await self._person.take_over(page, reason)
            self._chromium.notices.insert(0, f"The user handed the browser back: {said}")

        return await self._act(hand_over, timed=False)

    async def _act(
        self,
        action: PageAction | None,
        *,
        part: int | None = None,
        wanted: str = "",
        only_changes: bool = False,
        needs_page: bool = True,
        timed: bool = True,
    ) -> str:
        """Do an action, wait for what it starts, and return what the model is told.

        Of a long page, that is `part`, or else the part that has `wanted`, or else the first that changed.
        """

        async def act_and_read(page: "Page") -> str:
            if needs_page:
                _require_open(page)
            await self._do_and_settle(page, action)
            page = await self._chromium.newest_tab()
            return "" if _is_unused(page) else await page_text(page)

        try:
            text = await self._chromium.run(act_and_read, timed=timed)
        except DialogOpened:
            return self._answer(self._chromium.dialog_notice())

        before, self._last_read = self._last_read, text
        if only_changes:
            changed = changes(before, text)
            if len(changed.encode(errors="replace")) <= self.result_bytes:
                return self._answer(changed)
        parts = PageParts(text, self.result_bytes)
        if part is None:
            part = parts.first_with(wanted) or parts.first_changed(before) or min(self._last_part, len(parts))
        shown = parts.show(part)
        self._last_part = part
        return self._answer(shown)

    async def _do_and_settle(self, page: "Page", action: PageAction | None) -> None:
        from playwright.async_api import Error

        chromium = self._chromium
        chromium.activity.begin_action()
        try:
            if action:
                await action(page)
        except Error:
            if not page.is_closed() or not page.context.pages:  # a button may close its own window
                raise
        if not await chromium.activity.settle(page.context):
            chromium.notices.append(_STILL_LOADING)
        await chromium.close_empty_tab()
        while chromium.downloads:
            chromium.notices.append(await save_download(chromium.downloads[0], self._home))
            del chromium.downloads[0]

    def _answer(self, text: str) -> str:
        """Put what the model has yet to be told before a result's text."""
        notices, self._chromium.notices = self._chromium.notices, []
        return "\n".join([*notices, text]).strip()


def _is_unused(page: "Page") -> bool:
    """A new window may be blank too, and written by the page that opened it."""
    return page.url == "about:blank" and len(page.context.pages) == 1


def _require_open(page: "Page") -> None:
    if _is_unused(page):
        raise ToolError("no page is open; use browser_open first")


async def _has_earlier_page(page: "Page") -> bool:
    session = await page.context.new_cdp_session(page)
    history = await session.send("Page.getNavigationHistory")
    await session.detach()
    return any(entry["url"] != "about:blank" for entry in history["entries"][: history["currentIndex"]])
