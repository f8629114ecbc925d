"""Finds valid YAML that does not say what its author typed, so that it is refused and not sent."""

import re
from functools import lru_cache
from typing import Any

import yaml

from harness.text import one_line

_TAGS = {"tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map"}
_HASH = re.compile(r"[ \t]+#[^\s#]|\s+#[0-9]|(?<=[^\W\d]) # [0-9]+\b")
_ESCAPE = re.compile(r"\b[C-E]:\\[nrt][a-z]|\\.", re.DOTALL)  # the first is a path on Windows
_RARE_ESCAPES = "0abefvLNP_"
_CURLY = re.compile("\u201c[^\u201c\u201d]*\u201d|\u2018[^\u2018]*\u2019")
_COLON = re.compile(r"\s*:")
_THOUSANDS = re.compile(r"(?<=[0-9]),[0-9]{3}\b")


def misreading(node: Any, text: str, key: str) -> str | None:
    """Say what YAML made of a node of `text` that its author did not mean, and how to write it."""
    if node.tag not in _TAGS or text.startswith("! ", node.start_mark.index):
        return f"The tag {one_line(node.tag, 60)} is not supported. Put text that starts with ! in quotes."
    if not isinstance(node, yaml.ScalarNode):
        return _comma(node, text, key) if node.flow_style else None
    if node.style == '"':
        return _backslash(text[node.start_mark.index : node.end_mark.index])
    return None if node.style else _unquoted(node, text)


def _unquoted(node: Any, text: str) -> str | None:
    start, end = node.start_mark.index, node.end_mark.index
    if _HASH.match(text, end) and not re.fullmatch(r"true|false|null|-?[0-9.]+", node.value):
        return "YAML drops the text from # on. Put the value in quotes, or start a comment with two spaces and '# '."
    if text.startswith("&", start) and " " in node.value:
        anchor = text[start:end].split()[0]
        if anchor[1:] not in _aliases(text):
            return f"YAML drops {one_line(anchor, 60)} as an anchor. Put text that starts with & in quotes."
    if node.end_mark.line > node.start_mark.line and re.search(r"\n\s*- ", text[start:end]):
        return "YAML joins the next lines to this one, dashes and all. Line up a list's dashes, or start text with |."
    if _CURLY.fullmatch(node.value):
        return "YAML keeps curly quotes as part of the text. Type straight ones."
    return None


@lru_cache(maxsize=1)
def _aliases(text: str) -> set[str]:
    return set(re.findall(r"\*([\w-]+)", text))


def _backslash(written: str) -> str | None:
    for escape in _ESCAPE.findall(written):
        if len(escape) > 2 or escape[1] in _RARE_ESCAPES:
            return f"In double quotes, YAML reads {escape} as a control character. Put the text in 'single quotes'."
    return None


def _comma(node: Any, text: str, key: str) -> str | None:
    """Find text that a comma has cut in two, inside { } or [ ]."""
    for item in node.value:
        if isinstance(node, yaml.MappingNode):
            name, value = item
            if isinstance(name.value, str) and value.value == "" and not _COLON.match(text, name.end_mark.index):
                return f"YAML reads {one_line(name.value, 60)!r} as a key. Put text that has a comma or {{ in quotes."
        elif key in ("prompt", "contains", "lacks") and _THOUSANDS.match(text, item.end_mark.index):
            return "YAML cuts this number at its comma. Put it in quotes, or put a space between two items."
    return None
