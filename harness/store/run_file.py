"""Reads and writes a run file an item at a time, and keeps what it has read in little memory.

At 100,000 cells the file is hundreds of megabytes, and parsing it in one piece takes several times that.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel

from harness.analysis.compact import Compactor
from harness.contract.results import Cell, Run, TaskInfo
from harness.contract.review import Finding, Review, Track
from harness.store.files import read_model
from harness.store.json_stream import JsonStream

M = TypeVar("M", bound=BaseModel)

# The lists that grow with a run, each with the type of its items.
_LONG_LISTS: dict[type[BaseModel], dict[str, type[BaseModel]]] = {
    Run: {"tasks": TaskInfo, "cells": Cell, "reruns": Cell},
    Review: {"findings": Finding, "tracks": Track},
}


def read_run(path: Path) -> Run:
    """Read a run file, or raise `UsageError` with its first problem."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            stream = JsonStream(file)
            run = _read_object(stream, Run, Compactor())
            if not stream.peek():
                return run
    except (OSError, ValueError, RecursionError):
        pass
    return read_model(path, Run, "a run file")  # which says what is wrong, and where


def _read_object(stream: JsonStream, model: type[M], compactor: Compactor) -> M:
    members = []
    streamed: dict[str, object] = {}
    for key in stream.keys():  # noqa: SIM118 (it is no dict)
        item_model = _LONG_LISTS[model].get(key)
        if item_model:
            streamed[key] = [compactor.compact(item_model.model_validate_json(item)) for item in stream.items()]
        elif model is Run and key == "review" and stream.peek() == "{":
            streamed[key] = _read_object(stream, Review, compactor)
        else:
            members.append(f"{json.dumps(key)}:{stream.value()}")
    return model.model_validate_json("{" + ",".join(members) + "}").model_copy(update=streamed)


def write_run(run: Run, file: BinaryIO) -> None:
    """Write the same JSON as `run.model_dump_json(indent=1)`, with its cells and its history an item at a time."""
    every_item = {"__all__"}
    left_out: dict[str, Any] = {"cells": every_item, "review": {"tracks": every_item}}
    rest = run.model_dump_json(indent=1, exclude=left_out)
    rest = _write_through_list(rest, "cells", run.cells, 1, file)
    if run.review:
        rest = _write_through_list(rest, "tracks", run.review.tracks, 2, file)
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
