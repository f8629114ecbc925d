"""Splits a long page's text into parts that each fit one result."""

from conch.tools.base import ToolError

_RESERVED_BYTES = 600  # for the line that names the part, and for notices such as a download's path
_MIN_PART_BYTES = 500


class PageParts:
    """Holds a page's text in parts, numbered from 1. Each repeats the page's title and URL."""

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
        """Return the number of the first part that has a text, in any letter case."""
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
