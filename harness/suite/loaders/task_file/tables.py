"""Reads the rows of a CSV or JSON Lines file. Every cell is text."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.suite.loaders.task_file.document import read_limited
from harness.text import one_line

MAX_CASES = 20_000
MAX_TITLE_ROWS = 20
_SEPARATORS = ",;\t|"

Row = dict[str, str]


@dataclass(frozen=True)
class Table:
    """Holds a table's rows by column name, each with the line that it starts on."""

    path: Path
    columns: list[str]
    rows: list[tuple[int, Row]]
    separator: str = ""


def column_name(written: str) -> str:
    """Return the name by which a column is found, whatever its letter case and spacing."""
    return " ".join(written.lower().split())


def read_table(path: Path) -> Table:
    """Read a table as a spreadsheet or a program saves it. Raises `UsageError` with the file and line."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _read_csv(path, read_limited(path, "a table"))
    if suffix in (".jsonl", ".ndjson"):
        rows = _limited(path, _json_rows(path, read_limited(path, "a table")))
        columns = dict.fromkeys(name for _, row in rows for name in row)
        return Table(path, list(columns), rows)
    raise UsageError(f"{path} is not a .csv, .tsv or .jsonl file. In a spreadsheet, save it as CSV UTF-8.")


def _limited(path: Path, rows: Iterator[tuple[int, Row]]) -> list[tuple[int, Row]]:
    taken = list(islice(rows, MAX_CASES + 1))
    if len(taken) > MAX_CASES:
        raise UsageError(f"{path} has more than {MAX_CASES:,} cases. Split it.")
    if not taken:
        raise UsageError(f"{path} has no cases. Add a row for each.")
    return taken


def _read_csv(path: Path, text: str) -> Table:
    separator, title_lines = _find_header(path, text)
    records = _records(path, text, separator, title_lines)
    header_line, header = next(records)
    columns = [column_name(cell) for cell in header]
    seen: set[str] = set()
    for name in filter(None, columns):
        if name in seen:
            raise UsageError(f"{path}:{header_line}: Two columns are named {one_line(name, 60)!r}. Rename one.")
        seen.add(name)
    rows = _limited(path, _csv_rows(path, records, columns, separator))
    return Table(path, [name for name in columns if name], rows, separator)


def _find_header(path: Path, text: str) -> tuple[str, int]:
    """Return the separator and the number of lines above the header, which is the first line with an `id` cell."""
    for index, line in enumerate(islice(io.StringIO(text), MAX_TITLE_ROWS + 1)):
        for separator in _SEPARATORS:
            cells = [column_name(cell.strip().strip('"')) for cell in line.split(separator)]
            if "id" in cells:
                return separator, index
    raise UsageError(f"{path}:1: No column is named 'id'. Add a header row, with an id column that names each case.")


def _records(path: Path, text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for record in reader:
            yield line, [cell.strip() for cell in record]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        fix = 'Put a cell that has a quote in quotes, and write the quote twice, as in "a ""b"" c".'
        raise UsageError(f"{path}:{line}: This row cannot be read: {error}. {fix}") from None


def _csv_rows(
    path: Path, records: Iterator[tuple[int, list[str]]], columns: list[str], separator: str
) -> Iterator[tuple[int, Row]]:
    width = max(index for index, name in enumerate(columns, 1) if name)
    for line, cells in records:
        if any(cells[width:]):
            problem = f"This row has more cells than the header's {width}. Put a cell that has {separator!r} in quotes."
            raise UsageError(f"{path}:{line}: {problem}")
        if any(cells):
            # A short row lacks its last columns, which matters only if the task file uses one.
            yield line, dict(zip(columns, cells, strict=False))


def _json_rows(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    decoder = json.JSONDecoder(parse_float=_Digits, parse_int=_Digits, object_pairs_hook=_object)
    for line, written in enumerate(text.split("\n"), 1):
        if not written.strip():
            continue
        try:
            value = decoder.decode(written)
            if not isinstance(value, dict):
                raise ValueError("it is not an object")
            row = _object([(column_name(name), _cell(cell)) for name, cell in value.items()])
            "".join(row.values()).encode()  # half of an emoji, as a cut export leaves it, cannot be stored
        except (ValueError, RecursionError) as error:
            problem = "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
            fix = 'Write one object on each line, such as {"id": "a", "question": "..."}.'
            raise UsageError(f"{path}:{line}: This line cannot be read: {one_line(str(problem))}. {fix}") from None
        yield line, row


class _Digits(str):
    """Keeps a JSON number as it was written, so that 1.10 stays 1.10."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for name, inner in pairs:
        if name in value:
            raise ValueError(f"it has {name!r} twice")
        value[name] = inner
    return value


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, str) else _json_text(value)


def _json_text(value: Any) -> str:
    if isinstance(value, _Digits):
        return str(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json_text(name)}: {_json_text(inner)}" for name, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
