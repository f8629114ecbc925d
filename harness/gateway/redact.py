"""Removes keys from whatever reaches a cell, the disk or the terminal."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

from harness.gateway.sse import ServerEvent
from harness.suite.keys import MIN_KEY_LENGTH as MIN_KEY_LENGTH
from harness.suite.keys import MIN_TOKEN_LENGTH as MIN_TOKEN_LENGTH

MARK = "[key removed]"
_HOLD_FROM = 4  # characters of a key's start that make a stream wait for its next event


class Redactor:
    """Replaces each key with a mark, as it is and as a URL, JSON or Python would spell it."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._given = list(keys)
        spellings: set[str] = set()
        for key in self._given:
            if len(key) >= MIN_KEY_LENGTH:
                spellings |= _spellings(key)
        self.keys = sorted(spellings, key=len, reverse=True)

    @cached_property
    def beginnings(self) -> re.Pattern[str]:
        """Return a pattern that finds the first characters of any key."""
        return re.compile("|".join({re.escape(key[:_HOLD_FROM]) for key in self.keys}))

    @cached_property
    def unfinished_keys(self) -> tuple[str, ...]:
        """Return each start of a key that is long enough to make a stream wait."""
        return tuple(key[:length] for key in self.keys for length in range(_HOLD_FROM, len(key)))

    def including(self, keys: Sequence[str]) -> "Redactor":
        """Return a redactor that removes these keys too."""
        return Redactor([*self._given, *keys]) if keys else self

    def text(self, text: str) -> str:
        """Return the text without the keys."""
        for key in self.keys:
            text = text.replace(key, MARK)
        return text

    def document(self, text: str) -> str:
        """Return a reply's body without the keys, even if its JSON spells one with needless escapes."""
        if not self.keys:
            return text
        unescaped = json.dumps(ServerEvent.parse(text).data)
        redacted = self.text(unescaped)
        return redacted if redacted != unescaped else self.text(text)

    def data(self, data: bytes) -> bytes:
        """Return the bytes without the keys."""
        for key in self.keys:
            data = data.replace(key.encode(), MARK.encode())
        return data


def _spellings(key: str) -> set[str]:
    spellings = {key, key.replace("/", "\\/"), quote(key, safe=""), repr(key)[1:-1]}
    for _ in range(3):  # JSON in a tool's result, in a request, in the record of that
        for spelling in list(spellings):
            spellings.add(json.dumps(spelling)[1:-1])
            spellings.add(json.dumps(spelling, ensure_ascii=False)[1:-1])
    return spellings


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
        pieces_by_path = defaultdict(list)
        for held in self._held:
            for path, parent, name in _texts(held.data, ""):
                pieces_by_path[path].append(_Piece(held, parent, name))
        texts = {path: self._redact(self._passed[path], pieces) for path, pieces in pieces_by_path.items()}
        if any(text.endswith(self._redactor.unfinished_keys) for text in texts.values()):
            return []
        for path, text in texts.items():
            self._passed[path] = text[1 - _HOLD_FROM :]
        return self.flush()

    def flush(self) -> list[ServerEvent]:
        """Return the events that are still held."""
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
            rest = redacted[min(len(passed), redacted.index(MARK)) :]
            for piece in pieces:
                piece.parent[piece.name] = rest
                piece.event.rewrite()
                rest = ""
        return redacted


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
