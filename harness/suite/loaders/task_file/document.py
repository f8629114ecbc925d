"""Reads a YAML file within limits, keeping each value's line and the text that its author typed.

PyYAML's own loaders turn `no` into False, `007` into 7 and `1.10` into 1.1, and let the second of two equal keys win.
So this builds the values from the parser's events. A value is a number only if it would be written back the same.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UsageError
from harness.store.files import read_text
from harness.text import one_line

MAX_BYTES = 16 << 20
MAX_DEPTH = 32
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 64 << 20

_CONSTANTS = {"true": True, "false": False, "null": None, "~": None}
_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,17})|(?P<decimal>-?[0-9]{1,15}\.[0-9]{1,15})")
_TOO_DEEP = f"This is nested more than {MAX_DEPTH} deep. Flatten it."
_QUOTE_PLACEHOLDER = 'Put a value that starts with {{ in quotes, as in "{{ column }}".'

Location = Sequence[str | int]  # the keys and indexes that lead to a value


class FieldError(Exception):
    """Says what is wrong with the value at a location in a case. The loader adds the file and line."""

    def __init__(self, location: Location, problem: str) -> None:
        super().__init__(problem)
        self.location = location


class LinedDict(dict[str, Any]):
    """Holds a mapping, and the line of each of its keys."""

    lines: dict[str, int]


class LinedList(list[Any]):
    """Holds a list, and the line of each of its items."""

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
        return _Builder(path, yaml.parse(text, Loader=yaml.CSafeLoader)).document()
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
    if "nesting" in str(error.problem):  # the parser reads ahead, so it can meet its own limit before ours
        return _TOO_DEEP
    if "escape" in str(error.problem):
        return "Put text that has a backslash in 'single quotes'."
    since = ""
    if error.context_mark and error.context_mark.line + 1 != line:
        since = f" from line {error.context_mark.line + 1} on"
    return f"Check the indentation and the quotes{since}, and put text that has ': ' in quotes."


class _Builder:
    """Builds values from parser events, and counts what aliases add so that a small file cannot become a huge one."""

    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}  # the value, its values, its characters, its depth
        self._values = self._characters = self._deepest = 0
        self._aliased_values = self._aliased_characters = 0

    def document(self) -> Any:
        """Build the stream's one document."""
        document = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if document and value:
                    raise self._error(event, "A second document starts here. Give it a file of its own.")
                document = document or value
        return document

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"The tag {one_line(event.tag, 60)} is not supported. Put the text in quotes.")
        if event.anchor is None:
            return self._build(event, depth)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        value = self._build(event, depth)
        self._anchors[event.anchor] = (
            value,
            self._values - values,
            self._characters - characters,
            self._deepest - depth,
        )
        self._deepest = max(deepest, self._deepest)
        return value

    def _build(self, event: Any, depth: int) -> Any:
        self._values += 1
        if isinstance(event, yaml.ScalarEvent):
            self._characters += len(event.value)
            return event.value if event.style or event.tag else _plain(event.value)
        self._reach(depth + 1, event)
        if isinstance(event, yaml.SequenceStartEvent):
            return self._list(depth + 1)
        return self._dict(depth + 1)

    def _list(self, depth: int) -> LinedList:
        items = LinedList()
        items.lines = []
        for event in self._events:
            if isinstance(event, yaml.SequenceEndEvent):
                break
            items.lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth))
        return items

    def _dict(self, depth: int) -> LinedDict:
        mapping = LinedDict()
        mapping.lines = {}
        for event in self._events:
            if isinstance(event, yaml.MappingEndEvent):
                break
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, f"A key must be text. {_QUOTE_PLACEHOLDER}")
            key = event.value
            if key in mapping:
                problem = f"{one_line(key, 60)!r} is already given on line {mapping.lines[key]}. Keep one of them."
                raise self._error(event, problem)
            self._characters += len(key)
            mapping.lines[key] = _line(event)
            mapping[key] = self._value(next(self._events), depth)
        if "<<" in mapping:
            self._merge(mapping)
        return mapping

    def _merge(self, mapping: LinedDict) -> None:
        merged = mapping.pop("<<")
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, LinedDict):
                raise UsageError(f"{self._path}:{mapping.lines['<<']}: << takes a mapping, such as *defaults.")
            for key, value in source.items():
                if key not in mapping:
                    mapping[key], mapping.lines[key] = value, source.lines[key]

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            problem = f"No complete value above has the anchor &{event.anchor}. Put text that starts with * in quotes."
            raise self._error(event, problem)
        value, values, characters, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._values += values
        self._characters += characters
        self._aliased_values += values
        self._aliased_characters += characters
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS >> 20} MiB"
            raise self._error(event, f"Aliases add more than {limit}. Put what the cases share at the top level.")
        return value

    def _reach(self, depth: int, event: Any) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)

    def _error(self, event: Any, problem: str) -> UsageError:
        return UsageError(f"{self._path}:{_line(event)}: {problem}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _plain(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    match = _NUMBER.fullmatch(text)
    if not match:
        return text
    number = float(text) if match["decimal"] else int(text)
    return number if str(number) == text else text
