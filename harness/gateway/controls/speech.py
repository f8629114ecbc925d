"""What the controls' wire formats share."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.gateway.wires.wire import Json
from harness.suite.solving import ToolCall

THOUGHT = "I will work from what is on the wire."


class Rejected(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Said:
    text: str
    calls: list[ToolCall]
    input_tokens: int

    @property
    def output_tokens(self) -> int:
        return len(self.text + json.dumps(self.calls)) // 4 + 1


def require(condition: object, message: str, status: int = 400) -> None:
    if not condition:
        raise Rejected(message, status)


def require_tool(name: str, schema: Json, *, pattern: str = r"[\w-]{1,64}") -> None:
    require(re.fullmatch(pattern, name, re.ASCII), f"Invalid tool name {name!r}.")
    require(schema.get("type") == "object", f"The schema of {name} must be of type object.")
    require(not {"anyOf", "oneOf", "allOf"} & schema.keys(), f"The schema of {name} has a combiner at its top level.")


def require_items(name: str, schema: Json) -> None:
    for node in subschemas(schema):
        kind = node.get("type")
        is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
        require(not is_array or "items" in node, f"Invalid schema for function {name!r}: array schema missing items.")


def subschemas(node: Any) -> Iterator[Json]:
    if isinstance(node, dict):
        yield node
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from subschemas(inner)


def seal(*bound_to: Any) -> str:
    """A signature or an id that can be checked later with no state kept."""
    return hashlib.sha256(json.dumps(bound_to, sort_keys=True).encode()).hexdigest()[:24]


def halves(text: str) -> tuple[str, str]:
    """Real streams split text and arguments anywhere."""
    return text[: len(text) // 2], text[len(text) // 2 :]


def image_bytes(data_url: str) -> bytes:
    return base64.urlsafe_b64decode(data_url.rpartition(",")[2])


def named_events(events: list[Json]) -> str:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
