"""JSON from a cell, refused quickly if parsing it could cost the host more than its size suggests."""

from typing import Any

import pydantic_core

MAX_DEPTH = 64
MAX_VALUES = 1_000_000


def too_many_values(data: bytes) -> bool:
    return sum(map(data.count, (b",", b"[", b"{"))) > MAX_VALUES


def parse_untrusted(data: bytes) -> Any:
    """Raises `ValueError` with the reason."""
    if too_many_values(data):
        raise ValueError(f"it has more than {MAX_VALUES:,} values")
    value = pydantic_core.from_json(data, allow_inf_nan=False)
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = [item.values() if isinstance(item, dict) else item for item in level if type(item) in (dict, list)]
        if not (level := [inner for container in containers for inner in container]):
            return value
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
