"""A cell's events as a conversation that a person can read."""

import json
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from harness.analysis.formatting import other_refusals
from harness.contract.events import Event
from harness.contract.results import Cell
from harness.report.group import Group
from harness.report.terminal import STYLES
from harness.text import one_line, printable

_STYLES = {"user": "blue", "reply": "green", "call": "cyan", "refusal": "red", "failure": "red", "note": "yellow"}


class TranscriptEntry(NamedTuple):
    kind: str
    at: float
    title: str
    text: str
    images: list[str]


def entries(events: list[Event]) -> Iterator[TranscriptEntry]:
    steps = count(1)
    for event in events:
        speaker = "Model" if event.role == "tested" else event.role.capitalize()
        kind: str = event.kind
        text = event.text
        match event.kind:
            case "user":
                title = "Person" if event.role == "tested" else f"Person, to the {event.role}"
            case "reply":
                if event.reasoning:
                    yield TranscriptEntry("reasoning", event.at, f"{speaker} thinks", printable(event.reasoning), [])
                if not text.strip():
                    continue
                title = speaker
            case "call":
                title = f"Step {next(steps)}: {speaker} calls {event.name}"
                arguments = json.dumps(event.arguments, ensure_ascii=False)
                text = "\n".join([arguments, *(f"Repaired: {repair}" for repair in event.repairs)])
            case "result":
                kind, title = ("failure", f"Failed {event.name}") if event.failed else (kind, f"Result {event.name}")
            case "refusal":
                title = f"Refused {event.name}"
            case "note" | "end":
                title = f"{event.kind.capitalize()}: {event.name}"
        yield TranscriptEntry(kind, event.at, one_line(title), printable(text), event.images)


def print_transcript(cell: Cell, events: list[Event] | None, console: Console) -> None:
    """`events` is `None` where they are withheld."""

    def say(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    say(one_line(f"{cell.model} on {cell.task}, {'rerun as trial' if cell.rerun else 'trial'} {cell.trial}"), "bold")
    for entry in entries(events or []):
        say(f"\n{entry.at:.1f}s {entry.title}", f"bold {_STYLES.get(entry.kind, 'dim')}")
        for line in [*entry.text.splitlines(), *(f"Image: {one_line(name)}" for name in entry.images)]:
            say(f"  | {line}")  # the bar keeps a page or a model from passing its text off as an entry
    if events is None:
        say("This item is private. --reveal prints its transcript and its reason.", "dim")
    elif not events:
        say("No events were recorded.", "dim")
    say(f"\n{cell.status}" + (f": {one_line(cell.reason, 2000)}" if cell.reason else ""), f"bold {STYLES[cell.status]}")
    for refusal in other_refusals(cell) if events is not None else ():
        say(one_line(refusal, 2000), "red")
    if cell.scores:
        say(one_line(", ".join(f"{rate} {one.hits} of {one.samples}" for rate, one in cell.scores.items()), 2000))
    if figures := Group([cell]).figures:
        say(figures, "dim")
