"""Holds what the controls' wire formats share."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from harness.gateway.wires.shapes import Json
from harness.suite.solving import Chat, ToolCall

THOUGHT = "I will work from what is on the wire."
CHARACTERS_PER_TOKEN = 4


class RejectedRequest(Exception):
    """The real provider would reject this request, with this status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class ControlReply:
    text: str
    calls: list[ToolCall]
    input_tokens: int

    @property
    def output_tokens(self) -> int:
        return len(self.text + json.dumps(self.calls)) // CHARACTERS_PER_TOKEN + 1


class ControlFormat(Protocol):
    """What each format's control.py has."""

    def read_request(self, body: Json, provider: str) -> Chat:
        """Return the chat that a request holds, or raise `RejectedRequest` as the provider would."""

    def whole_reply(self, reply: ControlReply, body: Json, provider: str) -> Json: ...


def require(condition: object, message: str, status: int = 400) -> None:
    if not condition:
        raise RejectedRequest(message, status)


def require_valid_tool(name: str, schema: Json, *, name_pattern: str = r"[\w-]{1,64}") -> None:
    require(re.fullmatch(name_pattern, name, re.ASCII), f"Invalid tool name {name!r}.")
    require(schema.get("type") == "object", f"The schema of {name} must be of type object.")
    require(not {"anyOf", "oneOf", "allOf"} & schema.keys(), f"The schema of {name} has a combiner at its top level.")


def require_array_items(name: str, schema: Json) -> None:
    """Reject a tool with an array parameter that does not say what its items are, as OpenAI does."""
    for node in subschemas(schema):
        kind = node.get("type")
        is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
        require(not is_array or "items" in node, f"Invalid schema for function {name!r}: array schema missing items.")


def require_valid_format(output_format: Json) -> None:
    """Reject a response schema that OpenAI's strict mode does not take."""
    for node in subschemas(output_format.get("schema") if output_format.get("strict") else None):
        if node.get("type") == "object":
            require(node.get("additionalProperties") is False, "'additionalProperties' must be supplied and be false.")
            fields = set(node.get("properties", ()))
            require(fields == set(node.get("required", ())), "'required' must include every key in properties.")


def subschemas(node: Any) -> Iterator[Json]:
    """Yield every object in a JSON value, the outermost first."""
    if isinstance(node, dict):
        yield node
        for inner in node.values():
            yield from subschemas(inner)
    elif isinstance(node, list):
        for inner in node:
            yield from subschemas(inner)


def digest(*values: Any) -> str:
    """Make a signature or an id from these values, so that it can be checked later with no state kept."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def image_bytes(data_url: str) -> bytes:
    return base64.urlsafe_b64decode(data_url.rpartition(",")[2])
