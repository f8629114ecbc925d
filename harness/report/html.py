"""`report.html`: one file that needs no network. The page builds a cell's details only when they are opened."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.analysis.formatting import HEADINGS, other_refusals
from harness.analysis.history import by_pair, history_of, stored_tracks
from harness.contract.results import Cell
from harness.errors import UsageError
from harness.report.group import Group
from harness.report.plot import plot
from harness.report.summary import Summary, command
from harness.report.transcript import entries
from harness.store.evidence import read_events, read_image
from harness.store.layout import Output
from harness.text import one_line, printable

# What a browser still opens at once. Misses are served first, and the page says what did not fit.
TEXT_ROOM = 32 << 20
IMAGE_ROOM = 16 << 20
ENTRY_CHARACTERS = 6000
MAX_ENTRIES = 1000  # of one transcript
MAX_IMAGES = 10  # of one entry
PAGE_ROWS = 100  # of the matrix at a time: laying out thousands of results takes a browser seconds
MAX_LISTED = 200  # of one list; the matrix always holds every cell


class _Transcripts:
    """Reads transcripts until the page has no more room."""

    def __init__(self, run_id: str, output: Output) -> None:
        self._run_id, self._output = run_id, output
        self._text_room, self._image_room = TEXT_ROOM, IMAGE_ROOM
        self.left_out = 0

    def read(self, cell: Cell) -> list[Any] | str:
        """The entries, or else why there are none."""
        if not cell.attempts:
            return "This cell was not started."
        if cell.private:
            return "This item is private, so its transcript is not in any report."
        if self._text_room <= 0:
            self.left_out += 1
            return "Left out to keep this page small. The show command prints it."
        folder = self._output.cell_folder(self._run_id, cell)
        if folder is None:
            return "This cell's files are not in the output folder."
        try:
            found = list(entries(read_events(folder)))
        except (UsageError, OSError) as error:  # one damaged cell must not cost the whole report
            return one_line(str(error), 600)
        rows = []
        for entry in found[:MAX_ENTRIES]:
            text = entry.text[:ENTRY_CHARACTERS]
            if cut := len(entry.text) - len(text):
                text += f"\n… {cut:,} more characters, which the show command prints."
            self._text_room -= len(text) + len(entry.title) + 40
            rows.append([entry.kind, round(entry.at, 1), entry.title, text, self._images(folder, entry.images)])
        if len(found) > MAX_ENTRIES:
            rows.append(["note", found[-1].at, "Cut short", "The show command prints the rest.", []])
        return rows or "No events were recorded."

    def _images(self, folder: Path, names: list[str]) -> list[str | None]:
        sources: list[str | None] = []
        for name in names[:MAX_IMAGES]:
            image = read_image(folder, name) if self._image_room > 0 else None
            self._image_room -= len(image.data) if image else 0
            sources.append(f"data:image/{image.kind};base64,{base64.b64encode(image.data).decode()}" if image else None)
        return sources


def render_html(summary: Summary, output: Output) -> str:
    run = summary.run
    transcripts = _Transcripts(run.id, output)
    cells = [*run.cells, *run.reruns]
    urgent = sorted([*summary.misses, *cells], key=lambda cell: (cell.status == "pass", cell.rerun))
    in_turn = {cell.id: cell for cell in urgent}  # each once, in the order that they get room
    shown = {name: _detail(cell, summary, output, transcripts.read(cell)) for name, cell in in_turn.items()}
    tracks = stored_tracks(run)
    groups = by_pair(cells)
    squares = [
        {
            "title": one_line(f"{summary.label(pair[0])} on {pair[1]}"),
            "rate": summary.square(*pair).rate,
            "history": [[past.run, past.marks, past.verdict] for past in history_of(tracks, pair)],
            "cells": [shown[cell.id] for cell in group],
        }
        for pair, group in groups.items()
    ]
    changes: dict[tuple[str, str], list[str]] = {}
    for finding in summary.review.findings:
        changes.setdefault((finding.model, finding.task), []).append(finding.kind)
    assets = files(__package__) / "templates"
    style, script = ((assets / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        summary=summary,
        headings=HEADINGS,
        changes=changes,
        numbers={pair: number for number, pair in enumerate(groups)},
        plot=plot(summary),
        repro=lambda cell: command("repro", cell, run, output),
        left_out=transcripts.left_out,
        limit=MAX_LISTED,
        page_rows=PAGE_ROWS,
        # With no "<" in it, the data cannot close its own element.
        data=json.dumps(squares, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        policy=(
            f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; img-src data:; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
    )
    return printable(page)


def _detail(cell: Cell, summary: Summary, output: Output, transcript: list[Any] | str) -> dict[str, Any]:
    return {
        "id": cell.id,
        "name": f"Rerun {cell.trial - summary.run.trials}" if cell.rerun else f"Trial {cell.trial}",
        "status": cell.status,
        "reason": printable(cell.reason),
        "figures": Group([cell]).figures,
        "refusals": [printable(text) for text in other_refusals(cell)],
        "commands": [command(verb, cell, summary.run, output) for verb in ("repro", "show") if cell.attempts],
        "transcript": transcript,
    }


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
