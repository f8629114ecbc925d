"""Holds the rule of `with`, by which a function finds its result in the cell and `called` finds a call on the host."""

import contextlib
import json
from decimal import Decimal, InvalidOperation
from typing import Any


def as_text(value: Any) -> Any:
    """Turn a number or a truth value back into the text that was typed."""
    return json.dumps(value) if isinstance(value, (int, float)) else value


def has_values(got: Any, wanted: Any) -> bool:
    """Say whether an argument has the wanted value. A mapping may have more keys, and 3 equals the text "3"."""
    if isinstance(wanted, str) and isinstance(got, dict | list):  # a table's cell is text
        with contextlib.suppress(ValueError, RecursionError):
            wanted = json.loads(wanted)
    if isinstance(wanted, dict):
        return isinstance(got, dict) and all(key in got and has_values(got[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(got, list) and len(got) == len(wanted) and all(map(has_values, got, wanted))
    if wanted is None or got is None:
        return got is wanted
    if isinstance(got, bool):
        return bool(as_text(got) == as_text(wanted).lower())
    if isinstance(got, int | float):
        try:
            return Decimal(str(got)) == Decimal(as_text(wanted))
        except InvalidOperation:
            return False
    return as_text(wanted) in (got, f"{got}\n")  # a YAML block adds a last line break
