"""Fills each `{{ column }}` in a task file's top-level fields from a table's row.

A cell is put in once, after the YAML has been parsed, so nothing in it is read as a placeholder or as YAML.
"""

import re
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from harness.checks.expect import KINDS
from harness.errors import unknown
from harness.suite.loaders.task_file import shell
from harness.suite.loaders.task_file.document import FieldError, Location
from harness.suite.loaders.task_file.tables import Row, Table, column_name

_PLACEHOLDER = re.compile(r"""\{\{\s*(?:(?P<braces>'\{\{'|"\{\{")|(?P<column>[^{}"'\s][^{}"\n]*?))\s*\}\}""")
_SINGLE_BRACES = re.compile(r"(?<![{$])\{([^{}]+)\}")
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")

Fill = Callable[[Row], Any]


class Template:
    """Holds the top-level fields, ready to be filled from each row. Raises `FieldError` for an unknown column."""

    def __init__(self, fields: dict[str, Any], table: Table) -> None:
        self._table = table
        self.columns: dict[str, None] = {}  # those in use, in order
        self._fields = fields
        self._in_single_braces: dict[str, Location] = {}
        self._fill = self._compile(fields, ())
        self._refuse_single_braces()
        self._optional = self._optional_expectations(fields.get("expect"))

    def fill(self, row: Row) -> dict[str, Any]:
        """Return the fields of the row's case."""
        fields = dict(self._fill(row) if self._fill else self._fields, id=row["id"])
        if left_out := self.left_out(row):
            fields["expect"] = [one for index, one in enumerate(fields["expect"]) if index not in left_out]
        return fields

    def left_out(self, row: Row) -> list[int]:
        """Return the indexes of the expectations that do not apply to a row, since their one cell is empty."""
        return [index for index, column in self._optional.items() if not row[column]]

    def _refuse_single_braces(self) -> None:
        """Refuse `{column}` for a column that nothing else uses, since each case would be sent those very words."""
        for column, location in self._in_single_braces.items():
            if column in self._table.columns and column not in self.columns and column != "id":
                fix = "Write {{ " + column + " }}, or rename the column if the braces are meant as text."
                raise FieldError(location, f"The column {column!r} is in single braces, so it is not filled in. {fix}")

    def _optional_expectations(self, expectations: Any) -> dict[int, str]:
        optional = {}
        for index, expectation in enumerate(expectations if isinstance(expectations, list) else ()):
            if isinstance(expectation, dict) and len(expectation) == 1:
                (value,) = expectation.values()
                match = _PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
                if match and match["column"]:
                    optional[index] = column_name(match["column"])
        return optional

    def _compile(self, value: Any, location: Location) -> Fill | None:
        """Return what fills the value, or None if it has no placeholder. The rows then share it."""
        if isinstance(value, str):
            return self._compile_text(value, location)
        if isinstance(value, list):
            return self._compile_list(value, location)
        if isinstance(value, dict):
            return self._compile_dict(value, location)
        return None

    def _compile_list(self, items: list[Any], location: Location) -> Fill | None:
        parts = [(item, self._compile(item, (*location, index))) for index, item in enumerate(items)]
        if not any(fill for _, fill in parts):
            return None
        return lambda row: [fill(row) if fill else item for item, fill in parts]

    def _compile_dict(self, mapping: dict[str, Any], location: Location) -> Fill | None:
        parts = []
        for key, value in mapping.items():
            fill_key = self._compile_text(key, (*location, key)) if location == ("files",) else None
            parts.append((key, fill_key, value, self._compile(value, (*location, key))))
        if not any(fill_key or fill for _, fill_key, _, fill in parts):
            return None

        def fill_dict(row: Row) -> dict[str, Any]:
            filled = {}
            for key, fill_key, value, fill in parts:
                filled[fill_key(row) if fill_key else key] = fill(row) if fill else value
            return filled

        return fill_dict

    def _compile_text(self, text: str, location: Location) -> Fill | None:
        for written in _SINGLE_BRACES.findall(text):
            self._in_single_braces.setdefault(column_name(written), location)
        pieces, columns = self._split(text, location)
        if not columns:
            return None if pieces == [text] else lambda row: pieces[0]
        # The field of an expectation, but not an argument of the same name under `with`.
        kind = KINDS.get(str(location[-1])) if location[0] == "expect" and "with" not in location else None
        syntax = kind.syntax if kind else "text"
        if location in (("setup",), ("after",)) or syntax == "shell":
            return _command(pieces, columns, location)
        if syntax == "pattern":
            return lambda row: _join(pieces, [re.escape(row[column]) for column in columns])
        if syntax == "number" and self._table.separator == ";":
            return lambda row: _unambiguous(_join(pieces, [row[column] for column in columns]), location)
        if pieces == ["", ""]:
            return itemgetter(columns[0])
        return lambda row: _join(pieces, [row[column] for column in columns])

    def _split(self, text: str, location: Location) -> tuple[list[str], list[str]]:
        """Return the literal pieces of a text, and the column that goes between each two."""
        pieces, columns, at = [""], [], 0
        for match in _PLACEHOLDER.finditer(text):
            pieces[-1] += text[at : match.start()]
            at = match.end()
            if match["braces"]:
                pieces[-1] += "{{"
                continue
            column = column_name(match["column"])
            if column not in self._table.columns:
                problem = unknown("column", column, self._table.columns)
                raise FieldError(location, f"{self._table.path} lacks a column. {problem}")
            self.columns[column] = None
            columns.append(column)
            pieces.append("")
        pieces[-1] += text[at:]
        return pieces, columns


def _join(pieces: list[str], values: list[str]) -> str:
    text = pieces[0]
    for index, value in enumerate(values, 1):
        text += value + pieces[index]
    return text


def _command(pieces: list[str], columns: list[str], location: Location) -> Fill:
    try:
        command = shell.with_variables(pieces)
    except ValueError as error:
        raise FieldError(location, f"{error}.") from None
    return lambda row: shell.assignments([row[column] for column in columns]) + command


def _unambiguous(number: str, location: Location) -> str:
    """Refuse 1.234 from a table with semicolons, which come from countries that group thousands with a point."""
    if _THOUSANDS_OR_DECIMALS.fullmatch(number):
        whole = number.replace(".", "")
        raise FieldError(location, f"{number} can be read in two ways. Write {whole}, or {number}0 for the fraction.")
    return number
