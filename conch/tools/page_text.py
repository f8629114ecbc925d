"""Turns a page into compact text, in which each element that can be acted on has a ref."""

import json
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.async_api import Page

_PASSIVE = "generic|paragraph|heading|list|listitem|table|rowgroup|row|cell|columnheader|rowheader|main|strong|code"
_PASSIVE_REF = re.compile(rf"^(\s*- '?(?:{_PASSIVE})\b.*?) \[ref=\w+\](?!.*\[cursor=pointer\])", re.MULTILINE)
_NOISE = re.compile(r" \[(?:cursor=pointer|active|level=\d)\]")
_WRAPPER = re.compile(r"- (?:generic|paragraph|rowgroup|main|list|listitem):?")


async def page_text(page: "Page") -> str:
    """Return the page's title, URL and content, with passwords masked."""
    await page.wait_for_load_state()
    snapshot = await page.aria_snapshot(mode="ai")
    for frame in page.frames:
        for password in await frame.locator("input[type=password]").evaluate_all("all => all.map(one => one.value)"):
            snapshot = masked(snapshot, password)
    return f"Page: {await page.title()}\nURL: {page.url}\n{compact(snapshot)}"


def masked(snapshot: str, password: str) -> str:
    """Hide a password in a snapshot, which shows what the field holds, in quotes if YAML needs them."""
    value = " ".join(password.split())
    spellings = "|".join(map(re.escape, (value, json.dumps(value, ensure_ascii=False))))
    return re.sub(f": (?:{spellings})$", ": ••••", snapshot, flags=re.MULTILINE) if value else snapshot


def compact(snapshot: str) -> str:
    """Drop the wrappers that say nothing, and the labels that their field's name repeats."""
    lines = _NOISE.sub("", _PASSIVE_REF.sub(r"\1", snapshot)).split("\n")
    kept: list[str] = []
    parents: list[int] = []  # the indents of the kept lines that enclose this one
    for number, line in enumerate(lines):
        text = line.lstrip()
        indent = len(line) - len(text)
        parents = [outer for outer in parents if outer < indent]
        beside = lines[max(0, number - 1) : number + 2]
        repeated = text.startswith("- text: ") and any(f'"{text[8:]}" [' in other for other in beside)
        if not repeated and not _WRAPPER.fullmatch(text):
            kept.append("  " * len(parents) + text)
            parents.append(indent)
    return "\n".join(kept)


def changes(before: str, after: str) -> str:
    """Say what filling in a field did. The whole page after each would soon fill a small model's context."""
    old, new = before.split("\n"), after.split("\n")
    if old[:2] != new[:2] or len(new) < len(old):  # another page, or part of this one has gone
        return after
    return "Done. The page is as before, but for:\n" + ("\n".join(line for line in new if line not in old) or "nothing")
