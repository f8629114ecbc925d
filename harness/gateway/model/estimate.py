"""Estimates the tokens that a provider did not report, so that the budget holds without them."""

import json
import math
from typing import Any

from harness.gateway.wires.wire import Json, Usage

# English has about four characters in a token, and JSON and code have fewer. Too high is the safer way to be wrong.
BYTES_PER_TOKEN = 3
IMAGE_TOKENS = 1600
_MAX_BYTES_PER_TOKEN = 24  # more than any text has, even when a stream carries it twice
_MEDIA_TYPE_FIELDS = {"media_type", "mime_type", "mimeType"}
# The fields that hold what a model wrote, in any of the formats.
_WRITTEN_TEXT = {"content", "text", "thinking", "reasoning", "reasoning_content", "refusal", "delta", "partial_json"}
_WRITTEN_CALLS = {"arguments", "args", "input"}


class OutputCounter:
    """Counts the bytes that a model has written in a reply."""

    def __init__(self) -> None:
        self._streamed = 0
        self._repeated = 0

    def add(self, event: Any) -> None:
        """Count one event, or a whole reply."""
        if not isinstance(event, dict):
            return
        # Responses sends each text again when it is done, and once more with the whole response.
        if isinstance(event.get("response"), dict):
            self._repeated = _written_bytes(event["response"].get("output"))
        elif event.get("object") == "response":
            self._repeated = _written_bytes(event.get("output"))
        elif not str(event.get("type")).endswith(".done"):
            self._streamed += _written_bytes(event)

    @property
    def size(self) -> int:
        """Return the bytes that were counted."""
        return max(self._streamed, self._repeated)


def estimated_usage(reported: Usage, request: Json, written: OutputCounter, *, whole: bool) -> Usage:
    """Fill in the counts that are missing, or that cover only the start of the reply."""
    input_tokens = reported.input or _request_tokens(request)
    output = reported.output
    if not whole or output * _MAX_BYTES_PER_TOKEN < written.size:
        output = max(output, math.ceil(written.size / BYTES_PER_TOKEN))
    return reported._replace(input=input_tokens, output=output)


def _request_tokens(request: Json) -> int:
    size = len(json.dumps(request, ensure_ascii=False).encode())
    images = _image_sizes(request)
    return math.ceil((size - sum(images)) / BYTES_PER_TOKEN) + len(images) * IMAGE_TOKENS


def _image_sizes(node: Any) -> list[int]:
    """Return the length of each inline image, which is priced by its pixels and not by its base64."""
    if isinstance(node, str):
        return [len(node)] if node.startswith("data:image/") else []
    if isinstance(node, dict):
        if node.keys() & _MEDIA_TYPE_FIELDS and isinstance(node.get("data"), str):
            return [len(node["data"])]
        node = list(node.values())
    sizes = []
    if isinstance(node, list):
        for child in node:
            sizes += _image_sizes(child)
    return sizes


def _written_bytes(node: Any) -> int:
    if isinstance(node, list):
        return sum(map(_written_bytes, node))
    if not isinstance(node, dict):
        return 0
    size = 0
    for name, value in node.items():
        if isinstance(value, str):
            if name in _WRITTEN_TEXT or name in _WRITTEN_CALLS:
                size += len(value.encode(errors="replace"))
        elif name in _WRITTEN_CALLS and value:
            size += len(json.dumps(value))
        elif isinstance(value, (dict, list)):
            size += _written_bytes(value)
    return size
