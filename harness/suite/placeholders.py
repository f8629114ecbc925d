"""Reads `{{ column }}` in a text, and the cell of a row that it names."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

PLACEHOLDER = re.compile(r"""\{\{\s*(?:(?P<braces>'\{\{'|"\{\{")|(?P<column>[^{}"'\s][^{}"\n]*?))\s*\}\}""")
KEEP_BRACES = "To send the braces themselves, write {{ '{{' }}."
FILE_URL = re.compile(r"\s*file://(?P<path>[^\n]+?\.\w{1,8})\s*")  # how other tools name a prompt's file
TEXT_FILE = re.compile(r"(?P<path>[\w.-]+(?:/[\w.-]+)*\.(?:txt|md))")  # as in `system: prompts/v1.txt`

Row = Mapping[str, Any]  # a cell is text, or a list or mapping of cells


class Digits(str):
    """Keeps a JSON number as it was written, so that 1.10 stays 1.10."""


def column_name(written: str) -> str:
    """Return the name by which a column is found, whatever its letter case and spacing."""
    return " ".join(written.lower().split())


def split(text: str) -> tuple[list[str], list[str]]:
    """Return the literal pieces of a text, and the column that goes between each two."""
    pieces, columns, at = [""], [], 0
    for match in PLACEHOLDER.finditer(text):
        pieces[-1] += text[at : match.start()]
        at = match.end()
        if match["braces"]:
            pieces[-1] += "{{"
        else:
            columns.append(column_name(match["column"]))
            pieces.append("")
    pieces[-1] += text[at:]
    return pieces, columns


def join(pieces: Sequence[str], values: Sequence[str]) -> str:
    text = pieces[0]
    for index, value in enumerate(values, 1):
        text += value + pieces[index]
    return text


def cell(row: Row, column: str) -> Any:
    """Return a row's cell, where `a.b` is a nested field and `a.0` a list's first item. Raises `KeyError`."""
    if column in row:
        return row[column]
    value: Any = row
    for step in column.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if value is None:
            break
        if not isinstance(value, Mapping):
            raise KeyError(column)
        found = [inner for name, inner in value.items() if column_name(str(name)) == step]
        if len(found) != 1:
            raise KeyError(column)
        value = found[0]
    return value


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, str) else _json_text(value)


def _json_text(value: Any) -> str:
    if isinstance(value, Digits):
        return str(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json_text(name)}: {_json_text(inner)}" for name, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)
