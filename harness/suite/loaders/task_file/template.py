"""Fills each `{{ column }}` in a task file's top-level fields from a table's row.

A cell is put in once, after the YAML has been parsed, so nothing in it is read as a placeholder or as YAML.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from harness.checks.expect import KINDS, kind_of
from harness.checks.expect.expectation import ValidPattern
from harness.errors import unknown
from harness.suite.loaders.task_file import shell
from harness.suite.loaders.task_file.document import FieldError, Location
from harness.suite.loaders.task_file.tables import DECODER, Table
from harness.suite.placeholders import (
    FILE_URL,
    KEEP_BRACES,
    PLACEHOLDER,
    Row,
    cell,
    cell_text,
    column_name,
    join,
    split,
)

_OTHER_BRACES = re.compile(r"\{([^{}]+)\}")  # as in {name}, ${name} and {{ name }
_THOUSANDS_OR_DECIMALS = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9.,])")
_SENT = ("prompt", "system", "history", "user", "user_guidelines")
# Without a table, any other field may hold a template of its own, such as a workflow among the files.
_SPOKEN = (*_SENT, "functions", "response_schema", "card_answer", "expect", "always", "solution")

Fill = Callable[[Row], Any]


class Template:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.uses: Counter[str] = Counter()  # of each column
        self._places: dict[str, Location] = {}
        self._in_other_braces: dict[str, Location] = {}
        self._semicolons = False
        self._fields = fields
        self._optional: dict[tuple[str | int, ...], Fill] = {}  # by the location of an expectation, its cell
        self._fill = self._compile(fields, ())

    def use(self, table: Table) -> None:
        """Raise `FieldError` if the table lacks a column, or has one that each case would be sent by its name."""
        self._semicolons = table.separator == ";"
        for column, location in self._places.items():
            if not table.has(column):
                raise FieldError(location, f"{table.path} lacks a column. {unknown('column', column, table.columns)}")
        for column, location in self._in_other_braces.items():
            if column in table.columns and column not in self.uses and column != "id":
                fix = "Write {{ " + column + " }}, or rename the column if the braces are meant as text."
                raise FieldError(location, f"The column {column!r} is in single braces, so it is not filled in. {fix}")

    def fill(self, row: Row) -> dict[str, Any]:
        return dict(self._fill(row) if self._fill else self._fields, id=cell_text(row["id"]))

    def left_out(self, row: Row) -> list[Location]:
        """Return the locations of the expectations that do not apply to a row, since their cells are empty."""
        return [location for location, fill in self._optional.items() if not fill(row)]

    def _compile(self, value: Any, location: Location) -> Fill | None:
        """Return what fills the value, or None if it has no placeholder. The rows then share it."""
        if isinstance(value, str):
            return self._compile_text(value, location, _syntax(location))
        if isinstance(value, list):
            items = [(item, self._compile(item, (*location, index))) for index, item in enumerate(value)]
            cells = [self._optional.get((*location, index)) for index in range(len(value))]
            if any(fill for _, fill in items):
                return lambda row: [
                    fill(row) if fill else item
                    for (item, fill), its_cell in zip(items, cells, strict=True)
                    if not its_cell or its_cell(row)
                ]
        if isinstance(value, dict):
            return self._compile_dict(value, location)
        return None

    def _compile_dict(self, mapping: dict[str, Any], location: Location) -> Fill | None:
        parts = []
        for key, value in mapping.items():
            fill = self._compile(value, (*location, key))
            parts.append((key, self._compile_text(key, (*location, key), "text"), value, fill))
            is_expectation = len(within_expectations(location) or ()) == 1 and mapping.keys() <= {key, "name"}
            if fill and is_expectation and key == kind_of(mapping) and (key == "json" or _is_one_cell(value)):
                self._optional[tuple(location)] = fill
        if not any(fill_key or fill for _, fill_key, _, fill in parts):
            return None

        is_json = bool(location) and _syntax(location) == "json"

        def fill_dict(row: Row) -> dict[str, Any]:
            filled = {}
            for key, fill_key, written, fill in parts:
                value = fill(row) if fill else written
                if not (is_json and fill and value in ("", {})):
                    filled[fill_key(row) if fill_key else key] = value
            return filled

        return fill_dict

    def _compile_text(self, text: str, location: Location, syntax: str) -> Fill | None:
        for written in _OTHER_BRACES.findall(PLACEHOLDER.sub(" ", text)):
            if not (syntax == "shell" and "${" + written in text):
                self._in_other_braces.setdefault(column_name(written), location)
        pieces, columns = split(text)
        if not columns:
            return None if pieces == [text] else lambda row: pieces[0]
        self.uses.update(columns)
        for column in columns:
            self._places.setdefault(column, location)

        is_sent = location[0] in _SENT and within_expectations(location) is None
        is_sent &= "attach" not in location

        def texts(row: Row) -> list[str]:
            values = [cell_text(cell(row, column)) for column in columns]
            if is_sent and any(map(_names_a_file, values)):
                raise FieldError(location, "A cell starts with file://, but no file is read. Put its text in the cell.")
            return values

        if syntax == "shell":
            try:
                command = shell.with_variables(pieces)
            except ValueError as error:
                raise FieldError(location, f"{error}.") from None
            return lambda row: shell.assignments(texts(row)) + command
        if syntax == "pattern":
            kind = ValidPattern if _compiles_with_any_cells(pieces) else str
            return lambda row: kind(join(pieces, [re.escape(text) for text in texts(row)]))
        if syntax == "number":
            return lambda row: self._unambiguous(join(pieces, texts(row)), location)
        if syntax == "json" and pieces == ["", ""]:  # a null in JSON Lines is a value to expect, and no empty cell
            return lambda row: None if cell(row, columns[0]) is None else self._json_value(texts(row)[0], location)
        if syntax in ("list", "any") and pieces == ["", ""]:
            return _whole_cell(columns[0], location)
        return lambda row: join(pieces, texts(row))

    def _json_value(self, text: str, location: Location) -> str:
        return self._unambiguous(text, location) if _THOUSANDS_OR_DECIMALS.fullmatch(text.lstrip("-$€£")) else text

    def _unambiguous(self, number: str, location: Location) -> str:
        """Refuse 1.250 and 1,250 in a table with semicolons, which come from countries that swap the two marks."""
        if self._semicolons and (match := _THOUSANDS_OR_DECIMALS.search(number)):
            fix = f"Write {match[0].replace(match[1], '')}, or {match[0]}0 for the fraction."
            raise FieldError(location, f"{number} can be read in two ways. {fix}")
        return number


def without_a_table(value: Any, location: Location = ()) -> Any:
    """Return an inline case's fields with their escaped braces. Raises `FieldError` for a placeholder."""
    if location and (location[0] not in _SPOKEN or _syntax(location) == "shell"):
        return value
    if isinstance(value, dict):
        return {key: without_a_table(inner, (*location, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_a_table(item, (*location, index)) for index, item in enumerate(value)]
    if not isinstance(value, str) or "{{" not in value:
        return value
    pieces, columns = split(value)
    if columns:
        fix = f"Write the value itself, or name a table that has this column, as in `cases: cases.csv`. {KEEP_BRACES}"
        raise FieldError(location, f"This file has no table, so nothing fills {{{{ {columns[0]} }}}}. {fix}")
    return pieces[0]


def within_expectations(location: Location) -> Location | None:
    """Return the rest of a location that leads into a list of expectations."""
    if location and location[0] in ("expect", "always"):
        return location[1:]
    if location and location[0] == "prompt" and "expect" in location[1:3]:
        return location[location.index("expect") + 1 :]
    return None


def _syntax(location: Location) -> str:
    rest = within_expectations(location)
    if rest is None:
        return {"setup": "shell", "after": "shell", "tags": "list"}.get(str(location[0]), "text")
    first, *inner = [step for step in rest if isinstance(step, str)] or [""]
    if first == "matching":
        return "pattern"
    return KINDS[first].syntax if first in KINDS and (not inner or first == "json") else "text"


def _whole_cell(column: str, location: Location) -> Fill:
    """Return what reads a cell that is all of a field's value, and so may be its list."""
    syntax = _syntax(location)

    def fill(row: Row) -> str | list[str]:
        value = cell(row, column)
        # Text such as [1, 2] may be wanted as it stands, but it is no choice, and to forbid it would pass a leak.
        if syntax == "any" and isinstance(value, str) and value.startswith("[") and value.endswith("]"):
            try:
                value = DECODER.decode(value)
            except (ValueError, RecursionError):
                if value[1] in "'\"\u2018\u201c" or "," in value:
                    raise FieldError(location, 'A list in a cell must be JSON, such as ["a", "b"].') from None
        if syntax in ("list", "any") and isinstance(value, list):
            return [text for text in map(cell_text, value) if text.strip()]
        return cell_text(value) or ([] if syntax == "any" else "")

    return fill


def _is_one_cell(value: Any) -> bool:
    return isinstance(value, str) and split(value)[0] == ["", ""]


def _compiles_with_any_cells(pieces: list[str]) -> bool:
    """A cell is escaped, so it can break a pattern only by being empty, or inside a range, a count or an escape."""
    if re.search(r"\[[^\]]*\0|\{[^}]*\0|\(\?<", "\0".join(pieces)):
        return False
    try:
        for sample in ("", "x", "99"):
            re.compile(sample.join(pieces))
    except (re.error, RecursionError, OverflowError):
        return False
    return True


def _names_a_file(text: str) -> bool:
    return text.startswith("file://") and FILE_URL.fullmatch(text) is not None
