"""JSON from a cell, refused quickly if parsing it could cost the host more than its size suggests."""

import math
from typing import Any

import pydantic_core

MAX_DEPTH = 64
MAX_VALUES = 1_000_000


def count_values(data: bytes) -> int:
    """Without parsing, so the punctuation inside strings counts too."""
    return sum(map(data.count, (b",", b"[", b"{")))


def parse_untrusted(data: bytes) -> Any:
    """Raises `ValueError` with the reason."""
    if count_values(data) > MAX_VALUES:
        raise ValueError(f"it has more than {MAX_VALUES:,} values")
    value = pydantic_core.from_json(data, allow_inf_nan=False)
    level = [value]
    for _ in range(MAX_DEPTH):
        if any(type(item) is float and math.isinf(item) for item in level):  # 1e999, which cannot be written back
            raise ValueError("it has a number out of range")
        containers = [item.values() if isinstance(item, dict) else item for item in level if type(item) in (dict, list)]
        if not (level := [inner for container in containers for inner in container]):
            return value
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
