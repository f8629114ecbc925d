"""Gives the browser's tools. Each action answers with the page as it then is, or with what changed on it."""

import mimetypes
import re
from pathlib import Path
from typing import TYPE_CHECKING

from conch.history import Image, Result
from conch.home import Home
from conch.person import Person
from conch.tools.base import TEXT, Tool, ToolError, tool
from conch.tools.chromium import Chromium
from conch.tools.files import read_bytes
from conch.tools.page_text import changes, page_text

if TYPE_CHECKING:
    from playwright.async_api import Locator, Page

MAX_UPLOAD_BYTES = 32 << 20


class Browser:
    """Acts on the newest tab of one Chromium."""

    def __init__(self, chromium: Chromium, home: Home, person: Person) -> None:
        self._chromium = chromium
        self._home = home
        self._person = person
        self._last_read = ""

    def tools(self) -> list[Tool]:
        """Return the browser's tools."""
        return [
            tool(self.browser_open, "Open a URL in the browser and read the page.", url=TEXT),
            tool(self.browser_read, "Read the current page again."),
            tool(self.browser_click, "Click a link, button or tick box.", ref=TEXT),
            tool(self.browser_type, "Replace the text in a field.", ref=TEXT, text=TEXT),
            tool(self.browser_select, "Choose an option in a list.", ref=TEXT, option=TEXT),
            tool(self.browser_upload, "Put a workspace file in a file input.", ref=TEXT, path=TEXT),
            tool(self.browser_screenshot, "See the page as an image, for what its text does not show."),
            tool(self.browser_handoff, "Let the user take over the open page, such as to sign in.", reason=TEXT),
        ]

    async def browser_open(self, url: str) -> str:
        """Open a URL, and return the page's text."""
        async with self._chromium.page() as page:
            await page.goto(url)
        return await self.browser_read()

    async def browser_read(self) -> str:
        """Return the open page's text."""
        async with self._chromium.page() as page:
            self._last_read = await page_text(_opened(page))
        return self._last_read

    async def browser_click(self, ref: str) -> str:
        """Click an element, and return the text of the page that results."""
        async with self._chromium.page() as page:
            element = await _element(page, ref)
            # A click waits for the navigation that it starts, but not for a new tab.
            if await element.evaluate("element => !!element.closest('a[href][target=_blank]')"):
                async with page.context.expect_page():
                    await element.click()
            else:
                await element.click()
        return await self.browser_read()

    async def browser_type(self, ref: str, text: str) -> str:
        """Replace a field's text, and return what changed."""
        async with self._chromium.page() as page:
            await (await _element(page, ref)).fill(text)
        return changes(self._last_read, await self.browser_read())

    async def browser_select(self, ref: str, option: str) -> str:
        """Choose an option by its label or value, and return what changed."""
        async with self._chromium.page() as page:
            element = await _element(page, ref)
            options = await element.evaluate("list => [...list.options ?? []].map(one => [one.label, one.value])")
            wanted = option.strip().casefold()
            found = [index for index, names in enumerate(options) if wanted in map(str.casefold, names)]
            if not found:
                labels = ", ".join(label for label, _ in options)
                raise ToolError(f"{ref} has no option {option!r}; it has: {labels}" if labels else f"{ref} is no list")
            await element.select_option(index=found[0])
        return changes(self._last_read, await self.browser_read())

    async def browser_upload(self, ref: str, path: str) -> str:
        """Put a workspace file in a file input, and return the page's text."""
        name, data = Path(path).name, read_bytes(self._home, path, MAX_UPLOAD_BYTES)
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        async with self._chromium.page() as page:
            await (await _element(page, ref)).set_input_files({"name": name, "mimeType": kind, "buffer": data})
        return f"Chose {name}.\n{await self.browser_read()}"

    async def browser_screenshot(self) -> Result:
        """Return the open page as an image."""
        async with self._chromium.page() as page:
            return Result(f"A screenshot of {page.url}", (Image(await _opened(page).screenshot()),))

    async def browser_handoff(self, reason: str) -> str:
        """Let the person use the page, and return what they said and the page's text."""
        async with self._chromium.page() as page:
            self._home.add("handoffs", {"reason": reason, "url": _opened(page).url})
            said = await self._person.take_over(page, reason)
        return f"The user handed the browser back: {said}\n{await self.browser_read()}"


def _opened(page: "Page") -> "Page":
    if page.url == "about:blank":
        raise ToolError("no page is open; use browser_open first")
    return page


async def _element(page: "Page", ref: str) -> "Locator":
    # The ref becomes part of a selector, so nothing else may pass.
    if match := re.fullmatch(r"\W*(?:ref=)?((?:f\d+)?e\d+)\W*", ref):
        element = _opened(page).locator(f"aria-ref={match[1]}")
        if await element.count():
            return element
    raise ToolError(f"the page has no element with the ref {ref!r}; use one from the latest page text, such as e5")
