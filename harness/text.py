"""Makes text from a model, a page or a provider safe to show."""

import re

# Control characters drive a terminal, direction marks reorder a line, and lone surrogates cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Replace every character that could drive a terminal or a CI log."""
    # GitHub Actions obeys `##[command]` anywhere in a line of the log.
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n")).replace("##[", "## [")


def last_lines(output: str) -> str:
    return "Its last lines: " + (one_line(" | ".join(output.strip().splitlines()[-3:])[-400:], 400) or "none")


def one_line(text: str, limit: int = 300) -> str:
    """Return the text as one printable line of at most `limit` characters."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"
