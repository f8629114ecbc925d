"""Removes keys from whatever reaches a cell, the disk or the terminal."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote

from pydantic import BaseModel

from harness.gateway.sse import ServerEvent
from harness.suite.keys import MIN_KEY_LENGTH as MIN_KEY_LENGTH

T = TypeVar("T")

MARK = "[key removed]"
_HOLD_FROM = 4  # characters of a key's start that make a stream wait for its next event


class Redactor:
    """Replaces each key with a mark, as it is and as a URL, JSON or Python would spell it."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.given = list(keys)
        spellings = {one for key in self.given if len(key) >= MIN_KEY_LENGTH for one in spellings_of(key)}
        self.keys = sorted(spellings, key=len, reverse=True)
        self.marks = dict.fromkeys(self.keys, MARK)

    @cached_property
    def beginnings(self) -> re.Pattern[str]:
        """Return a pattern that finds the first characters of any key."""
        return re.compile("|".join({re.escape(key[:_HOLD_FROM]) for key in self.keys}))

    @cached_property
    def unfinished_keys(self) -> tuple[str, ...]:
        """Return each start of a key that is long enough to make a stream wait."""
        return tuple(key[:length] for key in self.keys for length in range(_HOLD_FROM, len(key)))

    def text(self, text: str) -> str:
        for key, mark in self.marks.items():
            text = text.replace(key, mark)
        return text

    def finds_any(self, text: str) -> bool:
        return any(key in text for key in self.keys)

    def hide(self, value: T) -> T:
        """Return a copy of text, bytes, parsed JSON or a model that is fit to store."""
        return each_value(value, lambda one: self.text(one) if isinstance(one, str) else one)

    def joined(self, stream: str) -> str:
        """Return a reply's stream as `hide` needs it. A key has been removed before the cell got the reply."""
        return stream

    def document(self, text: str) -> str:
        """Return a reply's body without the keys, even if its JSON spells one with needless escapes."""
        if not self.keys:
            return text
        unescaped = json.dumps(ServerEvent.parse(text).data)
        redacted = self.text(unescaped)
        return redacted if redacted != unescaped else self.text(text)

    def data(self, data: bytes) -> bytes:
        for key, mark in self.marks.items():
            data = data.replace(key.encode(), mark.encode())
        return data


def spellings_of(key: str) -> list[str]:
    """List the key and then its other spellings. A stored marker holds a place in this list, so add only at its end."""
    spellings = [key, key.replace("/", "\\/"), quote(key, safe=""), repr(key)[1:-1]]
    for _ in range(3):  # JSON in a tool's result, in a request, in the record of that
        for spelling in dict.fromkeys(spellings):
            spellings += [json.dumps(spelling)[1:-1], json.dumps(spelling, ensure_ascii=False)[1:-1]]
    return list(dict.fromkeys(spellings))


def each_value(value: T, change: Callable[[str | int], str | int]) -> T:
    """Return a copy with `change` applied to each text and whole number within."""
    result: Any = value
    if type(value) in (str, int):
        result = change(cast("str | int", value))
    elif isinstance(value, bytes):
        result = str(change(value.decode(errors="surrogateescape"))).encode(errors="surrogateescape")
    elif isinstance(value, Mapping):
        result = {each_value(name, change): each_value(inner, change) for name, inner in value.items()}
    elif type(value) in (list, tuple):
        result = type(result)(each_value(inner, change) for inner in result)
    elif isinstance(value, BaseModel):
        # A model's own numbers are counts and limits, which must stay numbers.
        fields = {name: each_value(inner, change) for name, inner in value if not isinstance(inner, int)}
        result = value.model_copy(update=fields)
    return cast("T", result)


class _Piece(NamedTuple):
    """Locates one text in an event's data, so that it can be replaced."""

    event: ServerEvent
    parent: Any
    name: str | int


class StreamRedactor:
    """Removes a key that is spread over several events, as a model's words are.

    The texts at one JSON path in successive events are read as one. While that ends like the start of a key, the
    events are held. At most the first three characters of a key can pass.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held: list[ServerEvent] = []
        self._passed: dict[str, str] = defaultdict(str)  # by path, the last characters that were let through

    def feed(self, event: ServerEvent) -> list[ServerEvent]:
        """Take the next event, and return those that may now be passed on."""
        if not self._redactor.keys:
            return [event]
        if not self._held and self._lets_through(event):
            return [event]
        self._held.append(event)
        pieces_by_path = _pieces_by_path(self._held)
        texts = {path: self._redact(self._passed[path], pieces) for path, pieces in pieces_by_path.items()}
        if any(text.endswith(self._redactor.unfinished_keys) for text in texts.values()):
            return []
        for path, text in texts.items():
            self._passed[path] = text[1 - _HOLD_FROM :]
        return self.flush()

    def flush(self) -> list[ServerEvent]:
        events, self._held = self._held, []
        return [replace(event, raw=self._redactor.text(event.raw)) for event in events]

    def _lets_through(self, event: ServerEvent) -> bool:
        """Pass an event in which no key even begins. Nearly all are such, so this is where a stream's time goes."""
        texts: dict[str, str] = {}
        _join_texts(event.data, "", texts, self._passed)
        if self._redactor.beginnings.search("\0".join([event.raw, *texts.values()])):
            return False
        for path, text in texts.items():
            self._passed[path] = text[1 - _HOLD_FROM :]
        return True

    def _redact(self, passed: str, pieces: list[_Piece]) -> str:
        """Join the pieces and return them without the keys. If there was a key, the first piece gets all the text."""
        joined = passed + "".join(piece.parent[piece.name] for piece in pieces)
        redacted = self._redactor.text(joined)
        if redacted != joined:
            _put_in_first(pieces, redacted[min(len(passed), redacted.index(MARK)) :])
        return redacted


def with_whole_keys(stream: str, keys: Iterable[str]) -> str:
    """Return a stream that says the same, but in which no key is spread over several events."""
    events = [ServerEvent.parse(raw) for raw in re.split(r"(?<=\n\n)|(?<=\n\r\n)", stream)]
    for pieces in _pieces_by_path(events).values():
        whole = "".join(piece.parent[piece.name] for piece in pieces)
        for found in re.finditer("|".join(map(re.escape, keys)), whole):
            ends = list(accumulate(len(piece.parent[piece.name]) for piece in pieces))
            spread = pieces[bisect_right(ends, found.start()) : bisect_left(ends, found.end()) + 1]
            if len(spread) > 1:
                _put_in_first(spread, "".join(piece.parent[piece.name] for piece in spread))
    return "".join(event.raw for event in events)


def _pieces_by_path(events: Iterable[ServerEvent]) -> dict[str, list[_Piece]]:
    pieces = defaultdict(list)
    for event in events:
        for path, parent, name in _texts(event.data, ""):
            pieces[path].append(_Piece(event, parent, name))
    return pieces


def _put_in_first(pieces: list[_Piece], text: str) -> None:
    for piece in pieces:
        piece.parent[piece.name], text = text, ""
        piece.event.rewrite()


def _join_texts(node: Any, path: str, texts: dict[str, str], passed: dict[str, str]) -> None:
    """Add each text in some JSON to those at its path, after the last characters that were passed there."""
    if isinstance(node, str):
        texts[path] = (texts.get(path) or passed[path]) + node
    elif isinstance(node, dict):
        for name, child in node.items():
            if child and not isinstance(child, int):
                _join_texts(child, f"{path}.{name}", texts, passed)
    elif isinstance(node, list):
        for child in node:
            _join_texts(child, path, texts, passed)


def _texts(node: Any, path: str) -> Iterator[tuple[str, Any, str | int]]:
    """Yield the path, the parent and the name of every text in some JSON. The items of a list share a path."""
    if isinstance(node, dict):
        children = [(f"{path}.{name}", name) for name in node]
    elif isinstance(node, list):
        children = [(path, index) for index in range(len(node))]
    else:
        return
    for child_path, name in children:
        if isinstance(node[name], str):
            yield child_path, node, name
        else:
            yield from _texts(node[name], child_path)
