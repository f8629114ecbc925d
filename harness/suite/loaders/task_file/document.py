"""Reads a YAML file within limits, keeping each value's line and the text that its author typed.

PyYAML's own loaders turn `no` into False, `007` into 7 and `1.10` into 1.1, and let the second of two equal keys win.
So this builds the values from the composed nodes. A value is a number only if it would be written back the same.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UsageError
from harness.store.files import read_text
from harness.text import one_line

MAX_BYTES = 16 << 20
MAX_DEPTH = 32
MAX_VALUES = 2_000_000
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 64 << 20

_CONSTANTS = {"true": True, "false": False, "null": None, "~": None}
_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,17})|(?P<decimal>-?[0-9]{1,15}\.[0-9]{1,15})")
_TOO_DEEP = f"This is nested more than {MAX_DEPTH} deep. Flatten it."
_QUOTE_PLACEHOLDER = 'Put a value that starts with {{ in quotes, as in "{{ column }}".'
_QUOTE_STAR = "Put text that starts with * in quotes."

Location = Sequence[str | int]  # the keys and indexes that lead to a value

_TAGS = {"tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map"}
_HASH = re.compile(r"[ \t]+#[^\s#]|\s+#[0-9]|(?<=[^\W\d]) # [0-9]+\b")
_ESCAPE = re.compile(r"\b[C-E]:\\[nrt][a-z]|\\.", re.DOTALL)  # the first is a path on Windows
_RARE_ESCAPES = "0abefvLNP_"
_CURLY = re.compile("\u201c[^\u201c\u201d]*\u201d|\u2018[^\u2018]*\u2019")
_COLON = re.compile(r"\s*:")
_THOUSANDS = re.compile(r"(?<=[0-9]),[0-9]{3}\b")


class FieldError(Exception):
    """Says what is wrong with the value at a location in a case. The loader adds the file and line."""

    def __init__(self, location: Location, problem: str) -> None:
        super().__init__(problem)
        self.location = location


class LinedDict(dict[str, Any]):
    lines: dict[str, int]


class LinedList(list[Any]):
    lines: list[int]


def read_limited(path: Path, what: str) -> str:
    """Return a file's text. Raises `UsageError` without reading it if it is too large."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it.")
    return read_text(path, what)


def read_document(path: Path) -> Any:
    """Return the file's one document, or None if it is empty. Raises `UsageError` with the file and line."""
    text = read_limited(path, "a task file")
    try:
        builder, document = _Builder(text), None
        for node in yaml.compose_all(text, Loader=_LimitedLoader):
            value = builder.value(node, ())
            if document and value:
                line = text.count("\n", 0, text.rfind("\n---", 0, node.start_mark.index)) + 2
                raise UsageError(f"{path}:{line}: A second document starts here. Give it a file of its own.")
            document = document or value
        return document
    except _Mistake as mistake:
        raise UsageError(f"{path}:{mistake.line}: {mistake}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{path}:{line}: This is not YAML: {error.problem}. {_advice(text, line, error)}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise UsageError(f"{path}:{line}: YAML does not allow a control character. Remove it.") from None


def line_of(value: Any, location: Location, line: int = 1) -> int:
    """Return the line of the value at that location, or of the nearest one around it that the file has."""
    for step in location:
        is_key = isinstance(value, LinedDict) and step in value
        is_index = isinstance(value, LinedList) and isinstance(step, int) and step < len(value)
        if is_key or is_index:
            line, value = value.lines[step], value[step]
    return line


def _advice(text: str, line: int, error: yaml.MarkedYAMLError) -> str:
    written = "".join(text.split("\n")[line - 1 : line])
    if re.search(r"[:-] +\{\{", written):
        return _QUOTE_PLACEHOLDER
    if re.match(r" *\t", written):
        return "Indent with spaces, not tabs."
    if written.startswith("```"):
        return "Remove the Markdown fence."
    if pasted := re.search(r"^(?: *|.*[:-])\xa0", text, re.MULTILINE):
        pasted_line = text.count("\n", 0, pasted.start()) + 1
        return f"Line {pasted_line} has a no-break space. Type a plain one."
    for word, advice in {
        "nesting": _TOO_DEEP,  # the parser reads ahead, so it can meet its own limit before ours
        "escape": "Put text that has a backslash in 'single quotes'.",
        "alias": _QUOTE_STAR,
        "duplicate anchor": "Give each anchor a name of its own.",
    }.items():
        if word in f"{error.context} {error.problem}":
            return advice
    since = ""
    if error.context_mark and error.context_mark.line + 1 != line:
        since = f" from line {error.context_mark.line + 1} on"
    return f"Check the indentation and the quotes{since}, and put text that has ': ' in quotes."


class _Mistake(Exception):
    def __init__(self, node: Any, problem: str) -> None:
        super().__init__(problem)
        self.line = node.start_mark.line + 1


class _LimitedLoader(yaml.CBaseLoader):
    """Stops the composer, which recurses in C and would overflow the stack. It calls these around each node."""

    depth = values = 0

    def descend_resolver(self, current_node: Any, current_index: Any) -> None:
        self.depth += 1
        self.values += 1
        if self.depth > MAX_DEPTH + 1:
            raise _Mistake(current_node, _TOO_DEEP)
        if self.values > MAX_VALUES:
            raise _Mistake(current_node, f"The file has more than {MAX_VALUES:,} values. Split it.")

    def ascend_resolver(self) -> None:
        self.depth -= 1


class _Builder:
    """Builds values from nodes, and counts what aliases add so that a small file cannot become a huge one."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._seen: set[Any] = set()  # an alias is the very node of its anchor
        self._aliased_values = self._aliased_characters = 0

    def value(self, node: Any, parents: tuple[Any, ...], key: str = "") -> Any:
        if node in self._seen:
            self._count_alias(node, parents)
        elif problem := misreading(node, self._text, key):
            raise _Mistake(node, problem)
        self._seen.add(node)
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, key)
        if len(parents) == MAX_DEPTH:
            raise _Mistake(node, _TOO_DEEP)
        if isinstance(node, yaml.MappingNode):
            return self._dict(node, (*parents, node))
        items = LinedList([self.value(item, (*parents, node), key) for item in node.value])
        items.lines = [item.start_mark.line + 1 for item in node.value]
        return items

    def _scalar(self, node: Any, key: str) -> Any:
        text = node.value
        if node.style in ("|", ">") and key in ("matches", "contains"):
            return text.rstrip("\n")  # the block's own last line break, which nobody means to look for
        if node.style or self._text.startswith("!", node.start_mark.index):
            return text
        if text in _CONSTANTS:
            return _CONSTANTS[text]
        if not (match := _NUMBER.fullmatch(text)):
            return text
        number = float(text) if match["decimal"] else int(text)
        return number if str(number) == text else text

    def _dict(self, node: Any, parents: tuple[Any, ...]) -> LinedDict:
        mapping = LinedDict()
        mapping.lines = {}
        for key_node, value_node in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise _Mistake(key_node, f"A key must be text. {_QUOTE_PLACEHOLDER}")
            if key in mapping:
                problem = f"{one_line(key, 60)!r} is already given on line {mapping.lines[key]}. Keep one of them."
                raise _Mistake(key_node, problem)
            self.value(key_node, parents)  # for the limits
            mapping.lines[key] = key_node.start_mark.line + 1
            mapping[key] = self.value(value_node, parents, key)
        merged = mapping.pop("<<", [])
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, LinedDict):
                raise _Mistake(node, "<< takes a mapping, such as *defaults.")
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = source[key], source.lines[key]
        return mapping

    def _count_alias(self, node: Any, parents: tuple[Any, ...]) -> None:
        if node in parents:
            anchor = self._text[node.start_mark.index : node.end_mark.index].split()[0]
            raise _Mistake(node, f"No complete value above has the anchor {anchor}. {_QUOTE_STAR}")
        self._aliased_values += 1
        self._aliased_characters += len(node.value)
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS >> 20} MiB"
            user = max(parents, key=lambda parent: parent.start_mark.index)
            raise _Mistake(user, f"Aliases add more than {limit}. Put what the cases share at the top level.")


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
    if key == "prompt" and sum(isinstance(item, yaml.ScalarNode) and not item.style for item in node.value) > 1:
        return "YAML starts a new turn at each comma. Put each turn in quotes."
    for item in node.value:
        if isinstance(node, yaml.MappingNode):
            name, value = item
            if isinstance(name.value, str) and value.value == "" and not _COLON.match(text, name.end_mark.index):
                return f"YAML reads {one_line(name.value, 60)!r} as a key. Put text that has a comma or {{ in quotes."
        elif key in ("prompt", "contains", "contains_any", "one_of", "lacks") and _THOUSANDS.match(
            text, item.end_mark.index
        ):
            return "YAML cuts this number at its comma. Put it in quotes, or put a space between two items."
    return None
