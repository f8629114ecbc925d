"""Reads a JSON file one value at a time, so that a large file is never held whole."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

CHUNK = 1 << 18  # characters
_SPACE = re.compile(r"[ \t\n\r]*")
_AFTER_VALUE = re.compile(r"[ \t\n\r]*[,:\]}]")
_DECODER = json.JSONDecoder()


class JsonStream:
    """Walks through the objects and arrays of a file. Each method raises `ValueError` if it meets anything else."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """Return the next character that is not white space, or nothing at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def keys(self) -> Iterator[str]:
        """Yield each key of the object that comes next. The caller reads the key's value before it asks for another."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise ValueError("expected a key")
            key = json.loads(self.value())
            self._take(":")
            yield key

    def items(self) -> Iterator[str]:
        """Yield the JSON of each item of the array that comes next."""
        for _ in self._members("[", "]"):
            yield self.value()

    def value(self) -> str:
        """Return the JSON of the next value inside an object or an array."""
        self.peek()
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                end = len(self._text)
            # Only what follows a number shows that it is whole, and was not cut by the end of a chunk.
            if _AFTER_VALUE.match(self._text, end):
                start, self._at = self._at, end
                return self._text[start:end]
            if not self._read_more():
                raise ValueError("expected a value")

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._take(",")
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise ValueError(f"expected {character}")
        self._at += 1

    def _read_more(self) -> bool:
        unread = self._text[self._at :]
        more = self._file.read(max(CHUNK, len(unread)))  # doubling, so that a long value is not parsed many times
        self._text, self._at = unread + more, 0
        return bool(more)
