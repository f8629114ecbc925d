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
_CONTEXT = 40  # characters shown before the first that differs


@dataclass(frozen=True)
class ReplayDifference:
    """Says at which step two transcripts part, and quotes each from there."""

    step: int  # counted as `show` counts: tool calls, from 1
    what: str
    recorded: str
    replayed: str


def first_difference(
    recorded: Sequence[Event], replayed: Sequence[Event], *, timed_out: bool
) -> ReplayDifference | None:
    """Compare the calls, refusals and results. A record that met its time limit is compared as far as it goes."""
    step = 0
    for before, now in zip_longest(_steps(recorded), _steps(replayed)):
        if before is None and timed_out:
            break
        event = before or now
        if event.kind == "call":
            step += 1
        old, new = _comparable(before), _comparable(now)
        if old != new:
            start = max(0, _length_in_common(old, new) - _CONTEXT)
            what = f"the {event.kind} of {one_line(event.name, 60)}"
            return ReplayDifference(step, what, _excerpt(old, start), _excerpt(new, start))
    return None


def _steps(events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event.kind in ("call", "refusal", "result")]


def _comparable(event: Event | None) -> str:
    if event is None:
        return "nothing"
    detail = json.dumps(event.arguments, sort_keys=True) if event.kind == "call" else event.text
    failed = " [failed]" if event.failed else ""
    images = " [image]" * len(event.images)
    return _VOLATILE.sub("*", f"{event.kind} {event.name}{failed}{images}: {detail}")


def _length_in_common(old: str, new: str) -> int:
    for position, (one, other) in enumerate(zip(old, new, strict=False)):
        if one != other:
            return position
    return min(len(old), len(new))


def _excerpt(text: str, start: int) -> str:
    return ("…" if start else "") + one_line(text[start:], 160)
