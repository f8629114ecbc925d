"""Renders `report.html`: one file that needs no network. The page builds a cell's details when they are opened."""

import base64
import hashlib
import json
from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.analysis.history import Pair, by_pair, history_of, stored_tracks
from harness.contract.results import Cell
from harness.errors import UsageError
from harness.report.group import Group
from harness.report.plot import plot
from harness.report.summary import FINDING_HEADINGS, Summary, cell_command
from harness.report.transcript import TranscriptEntry, other_refusals, read_transcript
from harness.store.evidence import read_image
from harness.store.layout import Output
from harness.text import one_line, printable

# What a browser still opens at once. Misses are served first, and the page says what did not fit.
TEXT_ROOM = 32 << 20
IMAGE_ROOM = 16 << 20
ENTRY_CHARACTERS = 6000
SETUP_CHARACTERS = 200_000  # of a system prompt or the tools, which are stored once for all the cells that share them
ENTRY_OVERHEAD = 40  # characters of JSON around an entry
MAX_ENTRIES = 1000  # of one transcript
MAX_IMAGES = 10  # of one entry
PAGE_ROWS = 100  # of the matrix at a time: laying out thousands of results takes a browser seconds
MAX_LISTED = 200  # of one list; the matrix always holds every cell
NO_FILES = "This cell's files are not in the output folder."


class _TranscriptReader:
    """Reads transcripts until the page has no more room."""

    def __init__(self, run_id: str, output: Output) -> None:
        self._run_id, self._output = run_id, output
        self._has_cell_files = output.run_folder(run_id).is_dir()  # a run file alone is not damaged
        self._text_room, self._image_room = TEXT_ROOM, IMAGE_ROOM
        self.shared_texts: dict[str, int] = {}  # each with the number by which entries name it
        self.left_out = 0
        self.damaged: list[str] = []

    def read(self, cell: Cell) -> list[Any] | str:
        """Return the entries as the page's script takes them, or else why there are none."""
        if not cell.attempts:
            return "This cell was not started."
        if cell.private:
            return "This item is private, so its transcript is not in any report."
        if not self._has_cell_files:
            return NO_FILES
        if self._text_room <= 0:
            self.left_out += 1
            return "Left out to keep this page small. The show command prints it."
        try:
            folder = self._output.cell_folder(self._run_id, cell)
            if folder is None:
                raise UsageError(NO_FILES)
            entries = read_transcript(folder)
        except (UsageError, OSError) as error:  # one damaged cell must not cost the whole report
            self.damaged.append(one_line(f"{cell.id}: {error}", 600))
            return one_line(str(error), 600)
        rows = [self._row(entry, folder) for entry in entries[:MAX_ENTRIES]]
        if len(entries) > MAX_ENTRIES:
            rows.append(["note", None, "Cut short", "The show command prints the rest.", []])
        return rows or "No events were recorded."

    def _row(self, entry: TranscriptEntry, folder: Path) -> list[Any]:
        self._text_room -= len(entry.title) + ENTRY_OVERHEAD
        if entry.kind == "setup":
            return [entry.kind, None, entry.title, self._share(_shortened(entry.text, SETUP_CHARACTERS)), []]
        text = _shortened(entry.text, ENTRY_CHARACTERS)
        self._text_room -= len(text)
        at = None if entry.at is None else round(entry.at, 1)
        return [entry.kind, at, entry.title, text, [self._image(folder, name) for name in entry.images[:MAX_IMAGES]]]

    def _share(self, text: str) -> int:
        if text not in self.shared_texts:
            self.shared_texts[text] = len(self.shared_texts)
            self._text_room -= len(text)
        return self.shared_texts[text]

    def _image(self, folder: Path, name: str) -> str | None:
        image = read_image(folder, name) if self._image_room > 0 else None
        if image is None:
            return None
        self._image_room -= len(image.data)
        return f"data:image/{image.kind};base64,{base64.b64encode(image.data).decode()}"


class HtmlReport(NamedTuple):
    """Holds the page, and a line for each cell whose folder is damaged."""

    text: str
    damaged: list[str]


def render_html(summary: Summary, output: Output) -> HtmlReport:
    """Render `report.html`, with the transcripts that it reads from the output folder."""
    run = summary.run
    reader = _TranscriptReader(run.id, output)
    details = {cell.id: _cell_details(cell, summary, output, reader) for cell in _most_wanted_first(summary)}
    groups = by_pair(run.all_cells)
    data = {"results": _results(summary, groups, details), "texts": list(reader.shared_texts)}
    changes = defaultdict(list)
    for finding in summary.review.findings:
        changes[finding.model, finding.task].append(finding.kind)
    assets = files(__package__) / "templates"
    style = (assets / "report.css").read_text(encoding="utf-8")
    script = (assets / "report.js").read_text(encoding="utf-8")
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        summary=summary,
        headings=FINDING_HEADINGS,
        changes=changes,
        numbers={pair: number for number, pair in enumerate(groups)},
        plot=plot(summary),
        repro=lambda cell: cell_command("repro", cell, run, output),
        left_out=reader.left_out,
        damaged=reader.damaged,
        limit=MAX_LISTED,
        page_rows=PAGE_ROWS,
        # With no "<" in it, the data cannot close its own element.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        policy=(
            f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; img-src data:; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
    )
    return HtmlReport(printable(page), reader.damaged)


def _most_wanted_first(summary: Summary) -> list[Cell]:
    """Order the cells as they get room: both sides of a flipped case, then the misses, then the passes."""
    flipped = set()
    for section in summary.variants:
        for case, _ in section.flipped[:MAX_LISTED]:
            flipped |= {case.base_cell, case.variant_cell}
    cells = {cell.id: cell for cell in [*summary.misses, *summary.run.all_cells]}
    return sorted(cells.values(), key=lambda cell: (cell.id not in flipped, cell.status == "pass", cell.rerun))


def _results(summary: Summary, groups: dict[Pair, list[Cell]], details: dict[str, Any]) -> list[dict[str, Any]]:
    """Describe each model and task, for the dialog that opens from the matrix."""
    tracks = stored_tracks(summary.run)
    return [
        {
            "title": one_line(f"{summary.label(model)} on {task}"),
            "rate": summary.group(model, task).rate_on_one_task,
            "history": [[entry.run, entry.marks, entry.verdict] for entry in history_of(tracks, (model, task))],
            "cells": [details[cell.id] for cell in cells],
        }
        for (model, task), cells in groups.items()
    ]


def _cell_details(cell: Cell, summary: Summary, output: Output, reader: _TranscriptReader) -> dict[str, Any]:
    name = f"Rerun {cell.trial - summary.run.trials}" if cell.rerun else f"Trial {cell.trial}"
    if cell.values_trial:
        name += f", with the values of trial {cell.values_trial}"
    return {
        "id": cell.id,
        "name": name,
        "status": cell.status,
        "reason": printable(cell.reason),
        "figures": Group([cell]).figures,
        "refusals": [printable(text) for text in other_refusals(cell)],
        "commands": [cell_command(verb, cell, summary.run, output) for verb in ("repro", "show") if cell.attempts],
        "transcript": reader.read(cell),
    }


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n… {len(text) - limit:,} more characters, which the show command prints."


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
