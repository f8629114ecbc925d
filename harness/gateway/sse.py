"""Cuts a stream of server-sent events into whole events, however the network split it."""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

_BLANK_LINE = re.compile(r"\r?\n\r?\n")
_LINE_END = re.compile(r"\r?\n")


@dataclass
class ServerEvent:
    raw: str  # with the blank line that ends it
    data: Any = None  # parsed, when it is JSON

    @classmethod
    def parse(cls, raw: str) -> "ServerEvent":
        lines = [line[5:] for line in _LINE_END.split(raw) if line.startswith("data:")]
        try:
            # Gemini sends an error in the middle of a stream as bare JSON.
            return cls(raw, json.loads("\n".join(lines) or raw))
        except (ValueError, RecursionError):
            return cls(raw)

    def rewrite(self) -> None:
        """Makes `raw` match a changed `data`."""
        others = [line for line in _LINE_END.split(self.raw) if line.startswith(("event:", "id:"))]
        self.raw = "\n".join([*others, f"data: {json.dumps(self.data)}"]) + "\n\n"


async def server_events(chunks: AsyncIterator[str]) -> AsyncIterator[ServerEvent]:
    pending = ""
    async for chunk in chunks:
        searched = max(0, len(pending) - 3)
        pending += chunk
        while end := _BLANK_LINE.search(pending, searched):
            yield ServerEvent.parse(pending[: end.end()])
            pending, searched = pending[end.end() :], 0
    # Half an event is dropped: what it lacks will be missed, and it may end in half a key.
    if (last := ServerEvent.parse(pending + "\n\n")).data is not None:
        yield last
