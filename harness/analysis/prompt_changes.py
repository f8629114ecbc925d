"""Says which of the texts that a run sent differ from an earlier run's, and how."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import get_args

from harness.analysis.formatting import listed
from harness.contract.results import Run
from harness.contract.review import Review
from harness.contract.sent import Kind, Sent, Slot
from harness.text import printable

MAX_NOTES = 10
MAX_EDITS = 3  # that one note shows
MAX_QUOTED = 160  # characters on each side of an edit
MAX_WORDS = 1500  # that are aligned, which takes quadratic time
MAX_EARLIER_RUNS = 10
_CONTEXT = 4  # words around an edit
_NOUNS = {"servers": "entry in mcp.json", "tools": "definition of a tool", "instructions": "text of Conch or a server"}


def prompt_notes(run: Run, review: Review, earlier: Iterable[Run]) -> list[str]:
    """Compare each text with the newest of the `earlier` runs that sent one in its place."""
    now, notes = Sent(run.sent), list[str]()
    waiting = set(now.digests)
    # A task with no history is new, and to look for it would only read every stored run.
    tracks = review.tracks
    new_tasks = {track.task for track in tracks} - {track.task for track in tracks if len(track.history) > 1}
    for other in islice(earlier, MAX_EARLIER_RUNS if waiting else 0):
        if other.id == run.id:
            continue
        before = Sent(other.sent)
        notes += changes(before, now, waiting)
        compared = {slot[:3] for slot in before.digests}
        waiting = {slot for slot in waiting if slot[:3] not in compared and slot.task not in new_tasks}
        if not waiting:
            break
    more = len(notes) - MAX_NOTES
    return notes[:MAX_NOTES] + [f"{more:,} more of the texts that were sent changed."] * (more > 0)


def changes(before: Sent, now: Sent, slots: Collection[Slot]) -> list[str]:
    """Word each change once, with all the tasks that it reaches."""
    tasks: dict[tuple[str, str, str], list[Slot]] = defaultdict(list)
    named = set()
    for slot, digest in now.digests.items():
        old = before.digests.get(slot, digest)
        # One edit shows in every trial's values.
        if old != digest and slot in slots and slot[:3] not in named:
            named.add(slot[:3])
            tasks[slot.kind, old, digest].append(slot)
    notes: dict[tuple[str, str], list[Slot]] = defaultdict(list)
    for number, ((kind, old, new), changed) in enumerate(tasks.items()):
        known = old in before.texts and new in now.texts and number < 100 * MAX_NOTES
        notes[kind, difference(before.texts[old], now.texts[new]) if known else ""] += changed
    return [_note(kind, edits, changed) for (kind, edits), changed in notes.items()]


def _note(kind: str, edits: str, slots: list[Slot]) -> str:
    columns = listed((slot.column for slot in slots if slot.column), 3)
    whose = listed((slot.task for slot in slots), 3) + (f" ({columns})" if columns else "")
    return f"The {_NOUNS.get(kind, kind)} changed for {whose}{': ' if edits else ''}{edits}."


def is_prompt_note(note: str) -> bool:
    """Tell the notes of this module from a stored review's others."""
    return note.startswith(tuple(f"The {_NOUNS.get(kind, kind)} changed for " for kind in get_args(Kind)))


def difference(old: str, new: str) -> str:
    """Quote the first edits on one line, each with a few words around it."""
    a, b = (re.findall(r"\S{1,40}\s*|\s+", text) for text in (old, new))
    start = max(0, _same_length(a, b) - _CONTEXT)
    a, b = a[start : start + MAX_WORDS], b[start : start + MAX_WORDS]
    edits = list(islice(_edits(a, b), MAX_EDITS + 1))
    return "; ".join(edits[:MAX_EDITS]) + ("; and more" if len(edits) > MAX_EDITS else "")


def _same_length(a: list[str], b: list[str]) -> int:
    for index, (old, new) in enumerate(zip(a, b, strict=False)):
        if old != new:
            return index
    return min(len(a), len(b))


def _edits(a: list[str], b: list[str]) -> Iterator[str]:
    for number, group in enumerate(SequenceMatcher(None, a, b).get_grouped_opcodes(_CONTEXT)):
        (_, a_start, _, b_start, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        if number and group[-1][0] != "equal" and MAX_WORDS in (a_end, b_end):
            return  # only where the words were cut off
        yield f"{_quoted(a[a_start:a_end])} is now {_quoted(b[b_start:b_end])}"


def _quoted(words: list[str]) -> str:
    text = "".join(words).rstrip(" ")
    return printable(json.dumps(text if len(text) <= MAX_QUOTED else text[:MAX_QUOTED] + "…", ensure_ascii=False))
