"""Reads the structured blocks of an answer as docs/conch.md defines them, with none of Conch's own code."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from harness.contract.untrusted import parse_untrusted

_OPENING = re.compile(r"(?<!`)<(related|cards|draft|suggestions)(?:\s[^<>]*)?>")


@dataclass(frozen=True)
class Block:
    """Holds one tagged part of an answer, such as `<cards>...</cards>`."""

    tag: str
    body: str
    closed: bool
    last: bool  # nothing follows it in the answer

    @property
    def data(self) -> dict[str, Any]:
        """Return the JSON object in the block. A broken block has an empty one."""
        with suppress(ValueError):
            if self.closed and isinstance(value := parse_untrusted(self.body.encode(errors="replace")), dict):
                return value
        return {}

    def objects(self, key: str) -> list[dict[str, Any]]:
        """Return the list under that key, with an empty object for each entry that is not one."""
        entries = self.data.get(key)
        return [entry if isinstance(entry, dict) else {} for entry in entries] if isinstance(entries, list) else []


class Answer:
    """Splits a model's words into blocks and the prose around them. An unclosed block runs to the next one."""

    def __init__(self, text: str) -> None:
        openings = list(_OPENING.finditer(text))
        self.prose = text[: openings[0].start()] if openings else text
        self._blocks: list[Block] = []
        for opening, following in zip_longest(openings, openings[1:]):
            rest = text[opening.end() : following.start() if following else None]
            body, closing, after = rest.partition(f"</{opening[1]}>")
            last = not following and not after.strip().strip("`")  # a model may put a block in a code fence
            self._blocks.append(Block(opening[1], body.strip(), bool(closing), last))
            self.prose += f"\n{after}"

    def blocks(self, tag: str) -> list[Block]:
        return [block for block in self._blocks if block.tag == tag]
