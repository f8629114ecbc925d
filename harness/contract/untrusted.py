"""Parses JSON from a cell, and refuses it quickly if that could cost the host more than its size suggests."""

import math
from typing import Any

import pydantic_core

MAX_DEPTH = 64
MAX_VALUES = 1_000_000


def count_values(data: bytes) -> int:
    """Estimate the values in JSON without parsing it, so the punctuation inside strings counts too."""
    return sum(map(data.count, (b",", b"[", b"{")))


def parse_untrusted(data: bytes) -> Any:
    """Parse JSON within the limits on values and depth. Raises `ValueError` with the reason."""
    if count_values(data) > MAX_VALUES:
        raise ValueError(f"it has more than {MAX_VALUES:,} values")
    value = pydantic_core.from_json(data, allow_inf_nan=False)
    level = [value]
    for _ in range(MAX_DEPTH):
        if any(type(item) is float and math.isinf(item) for item in level):  # 1e999, which cannot be written back
            raise ValueError("it has a number out of range")
        next_level: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                next_level += item.values()
            elif isinstance(item, list):
                next_level += item
        if not next_level:
            return value
        level = next_level
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
