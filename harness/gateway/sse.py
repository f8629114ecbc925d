"""Cuts a stream of server-sent events into whole events, however the network split it."""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import pydantic_core

_BLANK_LINE = re.compile(r"\n\r?\n")


@dataclass
class ServerEvent:
    raw: str  # with the blank line that ends it
    data: Any = None  # `text`, parsed, when it is JSON
    name: str = ""  # its `event` field
    text: str = ""  # its `data` fields, and any line that is no field at all
    framed: bool = True  # it has a `data` field, unlike a comment or bare JSON

    @classmethod
    def parse(cls, raw: str) -> "ServerEvent":
        """Read one event. Bare JSON is read too, since Gemini sends an error in a stream that way."""
        event = cls(raw, framed=False)
        lines = []
        for line in raw.replace("\r\n", "\n").rstrip("\n").split("\n"):
            field, _, value = line.partition(":")
            if field == "data":
                event.framed = True
                lines.append(value)
            elif field == "event":
                event.name = value.strip()
            elif field not in ("", "id", "retry"):
                lines.append(line)
        event.text = "\n".join(lines).strip()
        event.data = _json_or_none(event.text)
        return event

    @classmethod
    def of(cls, data: Any, name: str = "") -> "ServerEvent":
        event = cls("", data, name)
        event.rewrite()
        return event

    def rewrite(self) -> None:
        """Write the event afresh from its `name` and `data`."""
        self.text = json.dumps(self.data)
        self.framed = True
        name_line = f"event: {self.name}\n" if self.name else ""
        self.raw = f"{name_line}data: {self.text}\n\n"


def _json_or_none(text: str) -> Any:
    try:
        return pydantic_core.from_json(text)
    except (ValueError, TypeError):
        pass  # it is the faster parser, but takes no half of a surrogate pair, which a stream may split
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


async def server_events(chunks: AsyncIterator[str]) -> AsyncIterator[ServerEvent]:
    """Yield each event as soon as its last chunk has come."""
    pending = ""
    async for chunk in chunks:
        searched = max(0, len(pending) - 3)
        pending += chunk
        while end := _BLANK_LINE.search(pending, searched):
            yield ServerEvent.parse(pending[: end.end()])
            pending = pending[end.end() :]
            searched = 0
    # Half an event is dropped: what it lacks will be missed, and it may end in half a key.
    last = ServerEvent.parse(pending + "\n\n")
    if last.data is not None:
        yield last
