"""Holds the rule by which `contains` and `lacks` find a text in what a model said."""

import re
import unicodedata

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2012\u2013\u2212", "''\"\"-----")


def has_text(answer: str, wanted: str) -> bool:
    without_markdown = re.sub(r"[*`]|\\(?=[\W_])", "", answer)  # emphasis, and the backslash of `AB\_12`
    return _folded(wanted) in _folded(answer) or _folded(wanted) in _folded(without_markdown)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().split())
