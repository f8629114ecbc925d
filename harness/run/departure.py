"""Finds where a replay first differs from the record."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from harness.contract.events import Event
from harness.text import one_line

# What differs between two faithful runs: times, and ids that a fixture generates.
_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?|\b\d\d:\d\d:\d\d(\.\d+)?\b"
    r"|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16,}\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Departure:
    step: int  # counted as `show` counts: tool calls, from 1
    what: str
    recorded: str
    replayed: str


def first_departure(recorded: Sequence[Event], replayed: Sequence[Event], *, timed_out: bool) -> Departure | None:
    """A record that stopped at its time limit is compared as far as it goes."""
    step = 0
    for before, now in zip_longest(_steps(recorded), _steps(replayed)):
        if before is None and timed_out:
            break
        event = before or now
        step += event.kind == "call"
        if (was := _essence(before)) != (is_now := _essence(now)):
            start = next((at for at, pair in enumerate(zip(was, is_now, strict=False)) if pair[0] != pair[1]), None)
            start = max(0, (min(len(was), len(is_now)) if start is None else start) - 40)
            excerpts = (("…" if start else "") + one_line(text[start:], 160) for text in (was, is_now))
            return Departure(step, f"the {event.kind} of {one_line(event.name, 60)}", *excerpts)
    return None


def _steps(events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event.kind in ("call", "refusal", "result")]


def _essence(event: Event | None) -> str:
    if event is None:
        return "nothing"
    detail = json.dumps(event.arguments, sort_keys=True) if event.kind == "call" else event.text
    marks = " [failed]" * event.failed + " [image]" * len(event.images)
    return _VOLATILE.sub("*", f"{event.kind} {event.name}{marks}: {detail}")
