"""Reads the rows of a CSV or JSON Lines file."""

import contextlib
import csv
import io
import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.suite.loaders.task_file.document import MAX_BYTES, MAX_DEPTH, read_limited
from harness.suite.placeholders import Digits, Row, cell, column_name
from harness.text import one_line

MAX_CASES = 20_000
MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: list[tuple[int, Row]]
    separator: str = ""
    numbered: bool = False  # it has no `id` column

    def has(self, column: str) -> bool:
        if column in self.columns:
            return True
        for _, row in self.rows:
            with contextlib.suppress(KeyError):
                cell(row, column)
                return True
        return False


def read_table(path: Path, used: Collection[str], id_prefix: str) -> Table:
    """Read a table as a spreadsheet or a program saves it. Raises `UsageError` with the file and line.

    The `used` columns tell its header from a title above it. Without an `id` column, its rows are numbered.
    """
    suffix, separator = path.suffix.lower(), ""
    if suffix not in (".csv", ".tsv", ".jsonl", ".ndjson"):
        raise UsageError(f"{path} is not a .csv, .tsv or .jsonl file. In a spreadsheet, save it as CSV UTF-8.")
    text = read_limited(path, "a table")
    if suffix in (".csv", ".tsv"):
        csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))
        separator, title_lines = _find_header(text, {"id", *used}, "\t,;|" if suffix == ".tsv" else ",;\t|")
        found = _csv_rows(path, _records(path, text, separator, title_lines), separator)
    else:
        found = _json_rows(path, text)
    rows = list(islice(found, MAX_CASES + 1))
    if len(rows) > MAX_CASES:
        raise UsageError(f"{path} has more than {MAX_CASES:,} cases. Split it.")
    if not rows:
        raise UsageError(f"{path} has no cases. Add a header row, and a row for each case.")
    columns = dict.fromkeys(name for _, row in rows for name in row)
    if "id" not in columns:
        for number, (_, row) in enumerate(rows, 1):
            row["id"] = f"{id_prefix}-{number}"
    return Table(path, list(columns | {"id": None}), list(rows), separator, "id" not in columns)


def _find_header(text: str, used: set[str], separators: str) -> tuple[str, int]:
    """Return the separator and the number of lines above the header, which is the line that names most columns."""
    best, found = (0, 0), (separators[0], 0)
    for index, line in enumerate(islice(io.StringIO(text), MAX_TITLE_ROWS + 1)):
        for separator in separators:
            names = set(map(column_name, next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])))
            # With no name to go by, it is the first line that has several cells, so that the error can list them.
            fit = len(names & used), len(names - {""}) > 1 and not line.startswith("sep=")
            if fit[0] > best[0] or (not best[0] and fit > best):
                best, found = fit, (separator, index)
    return found


def _records(path: Path, text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for record in reader:
            if any(cells := [text.strip() for text in record]):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        fix = 'Put a cell that has a quote in quotes, and write the quote twice, as in "a ""b"" c".'
        raise UsageError(f"{path}:{line}: This row cannot be read: {error}. {fix}") from None


def _csv_rows(
    path: Path, records: Iterator[tuple[int, list[str]]], separator: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    line, header = next(records, (1, []))
    columns = [column_name(name) for name in header]
    for name, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise UsageError(f"{path}:{line}: Two columns are named {one_line(name, 60)!r}. Rename one.")
    width = max((index for index, name in enumerate(columns, 1) if name), default=0)
    for line, cells in records:
        # A spreadsheet pads the header and its rows alike. Any other extra cell has pushed the rest along.
        if len(cells) > width and (any(cells[width:]) or len(cells) != len(header)):
            problem = f"This row has more cells than the header's {width}. Put a cell that has {separator!r} in quotes."
            raise UsageError(f"{path}:{line}: {problem}")
        if cells[0].lower() in ("total", "grand total") and "" in cells[:width] and "id" not in columns:
            raise UsageError(f"{path}:{line}: This looks like a row of totals. Delete it, or add an id column.")
        if cells != header:  # as where two exports were joined
            # A short row lacks its last columns, which matters only if the task file uses one.
            yield line, {name: text for name, text in zip(columns, cells, strict=False) if name}


def _json_rows(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, written in enumerate(text.split("\n"), 1):
        if not written.strip():
            continue
        try:
            value = DECODER.decode(written)
            if not isinstance(value, dict):
                raise ValueError("it is not an object")
            row = _object([(column_name(name), inner) for name, inner in value.items()])
            _require_storable(row, MAX_DEPTH)
        except (ValueError, RecursionError) as error:
            problem = "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
            fix = 'Write one object on each line, such as {"id": "a", "question": "..."}.'
            raise UsageError(f"{path}:{line}: This line cannot be read: {one_line(str(problem))}. {fix}") from None
        yield line, row


def _require_storable(value: Any, depth: int) -> None:
    if isinstance(value, str):
        value.encode()  # half of an emoji, as a cut export leaves it, cannot be stored
    elif isinstance(value, list | dict):
        if not depth:
            raise RecursionError
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            _require_storable(inner, depth - 1)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for name, inner in pairs:
        if name in value:
            raise ValueError(f"it has {one_line(name, 60)!r} twice")
        value[name] = inner
    return value


DECODER = json.JSONDecoder(parse_float=Digits, parse_int=Digits, object_pairs_hook=_object)
