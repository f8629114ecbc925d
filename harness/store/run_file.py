"""Reads and writes a run file an item at a time, and keeps what it has read in little memory.

At 100,000 cells the file is hundreds of megabytes, and parsing it in one piece takes several times that.
"""

import json
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from pydantic import BaseModel

from harness.analysis.compact import Compactor
from harness.contract.results import Cell, Run, TaskInfo
from harness.contract.review import Finding, Review, Track
from harness.store.files import M, read_model

# The lists that grow with a run, each with the type of its items.
_LONG_LISTS: dict[type[BaseModel], dict[str, type[BaseModel]]] = {
    Run: {"tasks": TaskInfo, "cells": Cell, "reruns": Cell},
    Review: {"findings": Finding, "tracks": Track},
}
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


def read_streamed(path: Path, model: type[M], what: str) -> M:
    """Read a run file or a suite's history, or raise `UsageError` with its first problem."""
    with suppress(OSError, ValueError, RecursionError), path.open(encoding="utf-8-sig") as file:
        stream = JsonStream(file)
        whole = _read_object(stream, model, Compactor())
        if not stream.peek():
            return whole
    return read_model(path, model, what)  # which says what is wrong, and where


def read_head(path: Path, model: type[M], body: Container[str]) -> M | None:
    """Read only the fields that come before any of those in `body`, if they are valid."""
    with suppress(OSError, ValueError, RecursionError), path.open(encoding="utf-8-sig") as file:
        return _read_object(JsonStream(file), model, Compactor(), body)
    return None


def _read_object(stream: JsonStream, model: type[M], compactor: Compactor, stop_at: Container[str] = ()) -> M:
    members = []
    streamed: dict[str, object] = {}
    for key in stream.keys():  # noqa: SIM118 (it is no dict)
        if key in stop_at:
            break
        if item_model := _LONG_LISTS.get(model, {}).get(key):
            streamed[key] = [compactor.compact(item_model.model_validate_json(item)) for item in stream.items()]
        elif model is not Review and key == "review" and stream.peek() == "{":
            streamed[key] = _read_object(stream, Review, compactor)
        else:
            members.append(f"{json.dumps(key)}:{stream.value()}")
    return model.model_validate_json("{" + ",".join(members) + "}").model_copy(update=streamed)


def write_streamed(stored: BaseModel, file: BinaryIO) -> None:
    """Write the same JSON as `model_dump_json(indent=1)`, with any cells and history an item at a time."""
    every_item = {"__all__"}
    left_out: dict[str, Any] = {"cells": every_item, "review": {"tracks": every_item}}
    rest = stored.model_dump_json(indent=1, exclude=left_out)
    rest = _write_through_list(rest, "cells", getattr(stored, "cells", []), 1, file)
    if review := getattr(stored, "review", None):
        rest = _write_through_list(rest, "tracks", review.tracks, 2, file)
    file.write(f"{rest}\n".encode())


def _write_through_list(outline: str, name: str, items: Sequence[BaseModel], depth: int, file: BinaryIO) -> str:
    """Write the outline as far as its empty list of that name, filled with `items`, and return the rest."""
    if not items:
        return outline
    new_line = "\n" + " " * depth  # no JSON string holds a line break, so no text can pass for the list
    opening = f'{new_line}"{name}": ['
    before, after = outline.split(opening, 1)
    file.write((before + opening).encode())
    for index, item in enumerate(items):
        text = ("," if index else "") + "\n" + item.model_dump_json(indent=1)
        file.write(text.replace("\n", f"{new_line} ").encode())
    return new_line + after
