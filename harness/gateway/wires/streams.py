"""Gives a cell a stream that its SDK can read, whatever a server or a proxy did to the framing."""

import re
from typing import Any

from harness.gateway.sse import ServerEvent
from harness.gateway.wires.wire import Reading, Wire

_KEEP_ALIVE = re.compile(r"[\s\"'\[\]:.!-]*((ping|pong|keep[-_ ]?alive|heartbeat)\W*)?", re.IGNORECASE)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class DamagedEvent(Exception):
    """One of a stream's own events is not JSON, so that part of the answer may be lost."""


def stream_of(wire: Wire, reply: Any) -> list[ServerEvent]:
    """Encode a whole reply as a stream. Raises `AttributeError`, `LookupError` or `TypeError` if it is malformed."""
    if isinstance(reply, dict) and reply.get("error"):
        return [ServerEvent.of(reply)]
    events = [ServerEvent.of(data, data["type"] if wire.event_types else "") for data in wire.split_reply(reply)]
    return [*events, ServerEvent.parse(f"data: {wire.stream_end}\n\n")] if wire.stream_end else events


def read_stored(wire: Wire, body: str) -> Reading:
    reading = Reading()
    for raw in [body] if body.lstrip().startswith("{") else re.split(r"\n\r?\n", body):
        wire.read(reading, ServerEvent.parse(raw).data)
    return reading


def readable_events(wire: Wire, event: ServerEvent) -> list[ServerEvent]:
    """Return what the cell should get for one event that the provider sent. Raises `DamagedEvent`."""
    if not event.framed and isinstance(event.data, dict | list):
        return stream_of(wire, event.data)
    if not isinstance(event.data, dict):
        if event.text == wire.stream_end:
            return [event]
        if _is_padding(wire, event):
            return []
        raise DamagedEvent(event.text)
    if "error" in (event.name, event.data.get("object")) or event.data.get("error"):
        return [event]
    if wire.event_types is None:
        if not any(name in event.data for name in wire.event_fields):
            return []
        return [ServerEvent.of(event.data) if event.name else event]  # Gemini's SDK cannot read a name
    kind = str(event.data.get("type") or event.name)
    if not wire.event_types.fullmatch(kind):
        return []
    if event.name == kind and "type" in event.data:
        return [event]
    return [ServerEvent.of({**event.data, "type": kind}, kind)]  # Anthropic's SDK skips an event with no name


def _is_padding(wire: Wire, event: ServerEvent) -> bool:
    """Say whether an event that is not JSON was added by a proxy."""
    if event.text == "[DONE]":
        return True
    if event.name in ("", "message"):
        return bool(_KEEP_ALIVE.fullmatch(event.text))
    is_own = event.name == "error" or (wire.event_types is not None and wire.event_types.fullmatch(event.name))
    return event.name == "ping" or not is_own


class SurrogateMender:
    """Leaves only whole characters in the events of one reply, since no SDK can send half of one back.

    JSON spells an emoji as a pair of escapes, and a stream may split the pair. Its first half then moves to the event
    that has the second. A half that has no other is replaced, or left out if it ends a text.
    """

    def __init__(self) -> None:
        self._first_half = self._next_first_half = ""

    def mend(self, event: ServerEvent) -> bool:
        """Change the event's data, and say if there was need."""
        if not _SURROGATE_ESCAPE.search(event.raw):
            return False
        before, event.data = event.data, self._whole(event.data)
        self._first_half = self._next_first_half
        return bool(event.data != before)

    def _whole(self, node: Any) -> Any:
        if isinstance(node, dict):
            return {self._whole(name): self._whole(value) for name, value in node.items()}
        if isinstance(node, list):
            return [self._whole(item) for item in node]
        if not isinstance(node, str):
            return node
        if "\udc00" <= node[:1] <= "\udfff":
            node = self._first_half + node
        if "\ud800" <= node[-1:] <= "\udbff":
            node, self._next_first_half = node[:-1], node[-1]
        return node.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
