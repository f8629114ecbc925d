"""Removes keys from whatever reaches a cell, the disk or the terminal."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from harness.gateway.sse import ServerEvent

MARK = "[key removed]"
MIN_KEY_LENGTH = 8  # a shorter one is a placeholder, and removing it would mangle ordinary words
_HOLD_FROM = 4  # characters of a key's start that make a stream wait for its next event


class Redactor:
    def __init__(self, keys: Iterable[str]) -> None:
        real = [key for key in keys if len(key) >= MIN_KEY_LENGTH]
        spellings = {form for key in real for form in (key, key.replace("/", "\\/"), quote(key, safe=""))}
        for _ in range(3):  # JSON in a tool's result, in a request, in the record of that
            spellings |= {json.dumps(form, ensure_ascii=plain)[1:-1] for form in spellings for plain in (True, False)}
        self.keys = sorted(spellings, key=len, reverse=True)

    def text(self, text: str) -> str:
        for key in self.keys:
            text = text.replace(key, MARK)
        return text

    def document(self, text: str) -> str:
        """Like `text`, but if it is JSON, also for a key that is spelt with escapes."""
        parsed = ServerEvent.parse(text).data if self.keys else None
        plain = json.dumps(parsed)
        return self.text(plain if self.text(plain) != plain else text)

    def data(self, data: bytes) -> bytes:
        for key in self.keys:
            data = data.replace(key.encode(), MARK.encode())
        return data


class StreamRedactor:
    """For a key that is spread over several events, as a model's words are.

    The texts at one place in successive events are read as one. While that ends like the start of a key, the
    events are held. At most the first three characters of a key can pass.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._starts = tuple(key[:length] for key in redactor.keys for length in range(_HOLD_FROM, len(key)))
        self._held: list[ServerEvent] = []
        self._passed: dict[str, str] = defaultdict(str)  # by place, the last characters that were let through

    def feed(self, event: ServerEvent) -> list[ServerEvent]:
        if not self._redactor.keys:
            return [event]
        self._held.append(event)
        slots = defaultdict(list)
        for held in self._held:
            for place, owner, name in _texts(held.data, ""):
                slots[place].append((held, owner, name))
        ends = {}
        for place, pieces in slots.items():
            passed = self._passed[place]
            whole = passed + "".join(owner[name] for _, owner, name in pieces)
            if (clean := self._redactor.text(whole)) != whole:
                rest = clean[min(len(passed), clean.index(MARK)) :]
                for held, owner, name in pieces:
                    owner[name], rest = rest, ""
                    held.rewrite()
            ends[place] = clean
        if any(end.endswith(self._starts) for end in ends.values()):
            return []
        self._passed |= {place: end[1 - _HOLD_FROM :] for place, end in ends.items()}
        return self.flush()

    def flush(self) -> list[ServerEvent]:
        events, self._held = self._held, []
        return [ServerEvent(self._redactor.text(event.raw), event.data) for event in events]


def _texts(node: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for name, child in children:
        inner = f"{place}.{name}" if isinstance(node, dict) else place
        if isinstance(child, str):
            yield inner, node, name
        else:
            yield from _texts(child, inner)
