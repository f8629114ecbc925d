"""Reads the assertions that a table written for promptfoo keeps in its rows, as expectations."""

import re
from collections.abc import Callable, Collection
from typing import Any

from harness.checks.expect import kind_of
from harness.suite.loaders.task_file.document import FieldError
from harness.suite.loaders.task_file.naming import named
from harness.suite.loaders.task_file.tables import Table
from harness.suite.placeholders import Row, cell, cell_text, join, split
from harness.text import one_line

_IN_A_CELL = re.compile(r"(?s)(?P<type>[a-z][a-z-]*)(?:\((?P<threshold>[\d.]+)\))?(?::(?P<value>.*))?")
_LISTS = {"contains-all": "contains", "contains-any": "contains_any", "not-contains-any": "lacks"}
_KINDS = {"equals": "equals", "contains": "contains", "not-contains": "lacks", "regex": "matches", **_LISTS}
_KINDS |= {"llm-rubric": "rubric", "grade": "rubric"}
_UNCHANGING = {"type", "value", "threshold", "metric", "weight"}  # any other field changes what is checked


def assertion_columns(table: Table, used: Collection[str]) -> list[str]:
    """Return the columns of assertions, but for those that the task file reads itself."""
    columns = [column for column in table.columns if column.startswith("__expected")]
    if any(isinstance(row.get("assert"), list) for _, row in table.rows):
        columns.append("assert")
    return [column for column in columns if not any(name.partition(".")[0] == column for name in used)]


def with_assertions(fill: Callable[[Row], dict[str, Any]], columns: list[str], row: Row) -> dict[str, Any]:
    expectations = []
    for column in columns:
        written = row.get(column) or []
        for assertion in written if isinstance(written, list) else [_parsed(cell_text(written))]:
            expectation = _expectation(assertion, row)
            if column not in ("assert", "__expected"):
                expectation["name"] = f"{kind_of(expectation)} ({column})"
            expectations.append(expectation)
    return fill(row) | {"expect": named(expectations)}


def _parsed(text: str) -> dict[str, Any]:
    match = _IN_A_CELL.fullmatch(text)
    if not match or (match["type"] == text and not text.startswith(("is-", "not-", "contains-"))):
        return {"type": "equals", "value": text}
    value = (match["value"] or "").strip()
    is_list = match["type"].replace("icontains", "contains") in _LISTS
    return match.groupdict() | {"value": [item.strip() for item in value.split(",")] if is_list else value}


def _expectation(assertion: Any, row: Row) -> dict[str, Any]:
    if not isinstance(assertion, dict) or assertion.keys() - _UNCHANGING:
        raise _no_equal(cell_text(assertion))
    kind, value = cell_text(assertion.get("type")).replace("icontains", "contains"), assertion.get("value")
    value = [_filled(item, row) for item in value] if isinstance(value, list) else _filled(value, row)
    threshold = cell_text(assertion.get("threshold"))
    if kind in _KINDS:
        return {_KINDS[kind]: value}
    if kind == "starts-with" and value:
        return {"matches": "^" + re.escape(cell_text(value))}
    if kind == "is-json":
        return {"schema": cell_text(value)} if value else {"json": {}}
    if kind in ("cost", "latency") and re.fullmatch(r"\d*\.?\d+", threshold):
        return {"max_usd": threshold} if kind == "cost" else {"max_seconds": float(threshold) / 1000}
    raise _no_equal(kind)


def _filled(value: Any, row: Row) -> Any:
    if not isinstance(value, str):
        return value
    if value.startswith(("file://", "package:")):
        raise _no_equal(value)
    pieces, names = split(value)
    variables = row["vars"] if isinstance(row.get("vars"), dict) else row
    try:
        return join(pieces, [cell_text(cell(variables, name)) for name in names])
    except KeyError as error:
        raise FieldError((), f"An assertion uses {error}, which this row lacks. Write the value itself.") from None


def _no_equal(written: str) -> FieldError:
    fix = "Rewrite it as one that has, such as `equals: TEXT`, or give the task file its own `expect`."
    return FieldError((), f"promptfoo's assertion {one_line(written, 80)!r} has no equal here. {fix}")
