"""Turns a page into compact text, with a ref for each element that can be acted on, in parts that fit one result."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from conch.tools.base import ToolError
from conch.tools.page_activity import loaded_frames

if TYPE_CHECKING:
    from playwright.async_api import Page

_PASSIVE = "generic|paragraph|heading|list|listitem|table|rowgroup|row|cell|columnheader|rowheader|main|strong|code"
_PASSIVE_REF = re.compile(rf"^(\s*- '?(?:{_PASSIVE})\b.*?) \[ref=\w+\](?!.*\[cursor=pointer\])", re.MULTILINE)
_NOISE = re.compile(r" \[(?:cursor=pointer|active|level=\d)\]")
_WRAPPER = re.compile(r"- (?:generic|paragraph|rowgroup|main|list|listitem):?")
_BOX = re.compile(r" \[box=(-?\d+,-?\d+,\d+,\d+)\]")
_REF = re.compile(r"\[ref=(\w+)\]")
_MARKS = Path(__file__).with_name("page_marks.js").read_text(encoding="utf-8")
_DESCRIBE = """element => {
    if (element.matches("canvas")) return { note: "canvas: browser_screenshot shows it" };
    const names = [...element.files ?? []].map(file => file.name);
    if (element.files) return { note: "file input: " + (names.join(", ") || "empty") };
    return element.isContentEditable ? { text: element.innerText } : {};
}"""
_MARKUP = re.compile(r"^(?:Page:|URL:.*|This is a new tab.*|\s*- (?:/url:.*|'?\w+))| \[[^]\n]*\]", re.MULTILINE)
# A snapshot would join the lines of a text file.
_PLAIN_TEXT = "document.contentType === 'text/plain' && document.body.textContent.trimEnd()"
_READ_TRIES = 3
_RESERVED_BYTES = 600  # for the line that names the part, and for notices such as a download's path
_MIN_PART_BYTES = 500


async def page_text(page: "Page") -> str:
    from playwright.async_api import Error, TimeoutError

    for tries_left in reversed(range(_READ_TRIES)):
        try:
            await page.wait_for_load_state("domcontentloaded")
            content = await page.evaluate(_PLAIN_TEXT) or compact(await _snapshot(page))
            break
        except Error as error:  # a document or a frame may be replaced while it is read
            if isinstance(error, TimeoutError) or not tries_left:
                raise
    is_new_tab = len(page.context.pages) > 1
    tab = "This is a new tab. browser_back leads to the one before.\n" if is_new_tab else ""
    return f"Page: {await page.title()}\nURL: {page.url}\n{tab}{content}"


async def shows_text(page: "Page", text: str) -> bool:
    """Say whether a text is on the page, in any letter case, even if tags divide it."""
    from playwright.async_api import Error

    try:
        for frame in loaded_frames(page):
            if await frame.get_by_text(text).filter(visible=True).count():
                return True
        # A title, a field's value and a button's label are not in the document's text.
        wanted = " ".join(text.split()).casefold()
        words = _MARKUP.sub("", await page_text(page))
        return wanted in words.casefold()
    except Error as error:
        if "crashed" in error.message:
            raise
        return False


async def _snapshot(page: "Page") -> str:
    """Take Playwright's snapshot of all frames, with what page_marks.js finds that it would leave out."""
    described: set[str] = set()
    targets: set[str] = set()
    for frame in loaded_frames(page):
        boxes = await frame.evaluate(_MARKS, "mark")
        described.update(boxes["described"])
        targets.update(boxes["targets"])
    snapshot = await page.aria_snapshot(mode="ai", boxes=bool(described or targets))
    passwords = []
    for frame in loaded_frames(page):
        passwords += await frame.evaluate(_MARKS, "restore")
    if described or targets:
        snapshot = await _annotated(page, snapshot, described, targets)
    for password in passwords:
        snapshot = masked(snapshot, password)
    return snapshot


async def _annotated(page: "Page", snapshot: str, described: set[str], targets: set[str]) -> str:
    """Replace each line's box, by which a marked element is known, with what there is to say of that element."""
    lines = []
    editor_indent = None  # set while the lines are an editor's children, whose text its own line has
    for line in snapshot.split("\n"):
        indent = len(line) - len(line.lstrip())
        if editor_indent is not None and indent > editor_indent:
            continue
        editor_indent = None
        box = _BOX.search(line)
        if box is None:
            lines.append(line)
            continue
        start, end = line[: box.start()], line[box.end() :]
        refs = _REF.findall(start)
        details = {}
        if refs and box[1] in described:
            for element in await page.locator(f"aria-ref={refs[-1]}").all():
                details = await element.evaluate(_DESCRIBE)
        if "note" in details:
            start += f" [{' '.join(details['note'].split())}]"
        elif "text" in details:
            editor_indent = indent
            text = " ".join(details["text"].split())
            end = ("'" if end.startswith("'") else "") + (f": {text}" if text else "")
        if details or box[1] in targets:
            start += " [cursor=pointer]"  # which keeps its ref
        lines.append(start + end)
    return "\n".join(lines)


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
    known = set(old)
    changed = [line for line in new if line not in known]
    return "Done. The page is as before, but for:\n" + ("\n".join(changed) or "nothing")


class PageParts:
    """A page's text in parts, numbered from 1. Each repeats the page's title and URL."""

    def __init__(self, text: str, limit: int) -> None:
        self._text = text
        lines = text.split("\n")
        self._head = "\n".join(line[:300] for line in lines[:2])
        if _size(text) <= limit:
            self._parts = [lines[2:]]
        else:
            self._parts = _split(lines[2:], max(limit - _size(self._head) - _RESERVED_BYTES, _MIN_PART_BYTES))

    def __len__(self) -> int:
        return len(self._parts)

    def show(self, number: int) -> str:
        """Return one part, which says how to read the next. Raises `ToolError` if there is no such part."""
        count = len(self._parts)
        if count == 1 and number <= 1:
            return self._text
        number = max(number, 1)  # a model may count from 0
        if number > count:
            raise ToolError(f"the page has no part {number}; its last is part {count}")
        onward = f"For more, call browser_read with part={number + 1}." if number < count else "This is the end."
        footer = f"[Part {number} of {count} of a long page. {onward}]"
        return "\n".join([self._head, *self._parts[number - 1], footer])

    def first_with(self, wanted: str) -> int | None:
        wanted = " ".join(wanted.split()).casefold()
        for number, lines in enumerate(self._parts, 1):
            if wanted and wanted in "\n".join(lines).casefold():
                return number
        return None

    def first_changed(self, before: str) -> int | None:
        """Return the number of the first part with a line that an earlier text lacks. Another page starts at 1."""
        old = before.split("\n")
        if _address(old) != _address(self._text.split("\n", 2)):
            return 1
        known = set(old)
        for number, lines in enumerate(self._parts, 1):
            # The pieces of a line that was cut are not among the old lines.
            if any(line not in known and line not in before for line in lines):
                return number
        return None


def _address(lines: list[str]) -> str:
    return "".join(lines[1:2]).partition("#")[0]


def _split(lines: list[str], limit: int) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    used = 0
    for line in lines:
        for piece in _pieces(line, limit):
            if parts[-1] and used + _size(piece) > limit:
                parts.append([])
                used = 0
            parts[-1].append(piece)
            used += _size(piece) + 1
    return parts


def _pieces(line: str, limit: int) -> list[str]:
    """Cut a line that is longer than a part, at a space where there is one."""
    pieces = []
    while _size(line[: limit + 1]) > limit:
        fitting = line[:limit].encode(errors="replace")[:limit].decode(errors="ignore")
        space = fitting.rfind(" ", len(fitting) // 2)
        end = space + 1 if space > 0 else len(fitting)
        pieces.append(line[:end])
        line = line[end:]
    return [*pieces, line]


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
