"""A page as compact text, in which each element that can be acted on has a ref."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.async_api import Page

_PASSIVE = "generic|paragraph|heading|list|listitem|table|rowgroup|row|cell|columnheader|rowheader|main|strong|code"
_PASSIVE_REF = re.compile(rf"^(\s*- '?(?:{_PASSIVE})\b.*?) \[ref=\w+\](?!.*\[cursor=pointer\])", re.MULTILINE)
_NOISE = re.compile(r" \[(?:cursor=pointer|active|level=\d)\]")
_EMPTY_WRAPPER = re.compile(r"^\s*- (?:generic|paragraph|rowgroup|main):?\n", re.MULTILINE)


async def page_text(page: "Page") -> str:
    await page.wait_for_load_state()
    snapshot = await page.aria_snapshot(mode="ai")
    # The snapshot shows what a password field holds.
    for frame in page.frames:
        for password in await frame.locator("input[type=password]").evaluate_all("all => all.map(one => one.value)"):
            snapshot = snapshot.replace(password, "••••") if password else snapshot
    return f"Page: {await page.title()}\nURL: {page.url}\n{compact(snapshot)}"


def compact(snapshot: str) -> str:
    text = _NOISE.sub("", _PASSIVE_REF.sub(r"\1", snapshot))
    return _EMPTY_WRAPPER.sub("", text + "\n").rstrip()
