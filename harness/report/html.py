"""Renders the HTML templates, and writes `report.html`: one file that needs no network.

The page is written as it is rendered, and its data is JSON Lines, of which the page's script parses only what is
opened. So neither this process nor the browser holds the details of every cell as objects.
"""

import base64
import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.analysis.regressions.history import by_pair, history_of, stored_tracks
from harness.contract.results import Cell
from harness.errors import UsageError
from harness.report import grid
from harness.report.group import Group
from harness.report.misses import reasons_beside_answer
from harness.report.plot import plot
from harness.report.summary import FINDING_HEADINGS, Summary, cell_command, run_flags
from harness.report.transcript import NO_FILES, TranscriptEntry, other_refusals, read_transcript, trial_name, why_unread
from harness.store.cell_files import read_image
from harness.store.layout import Output
from harness.store.private import withheld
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
LEFT_OUT = "Left out to keep this page small. The show command prints it."
MAX_LISTED = 200  # of one list; the matrix always holds every cell


class Assets(NamedTuple):
    style: str
    script: str
    policy: str


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(headings=FINDING_HEADINGS, limit=MAX_LISTED, grid=grid)
    return environment


def load_assets(styles: list[str], script: str, allowed: str) -> Assets:
    """Read a page's style sheets and script. `allowed` is what its policy says of forms and requests."""
    folder = files(__package__) / "templates"
    style = "".join((folder / name).read_text(encoding="utf-8") for name in styles)
    source = (folder / script).read_text(encoding="utf-8")
    policy = (
        f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(source)}; img-src data:; "
        f"base-uri 'none'; {allowed}; require-trusted-types-for 'script'"
    )
    return Assets(style, source, policy)


class Images:
    """Turns screenshots into data URLs, so that a page asks for no file, until the page has no more room."""

    def __init__(self) -> None:
        self._room = IMAGE_ROOM

    def urls(self, folder: Path, entry: TranscriptEntry) -> list[str | None]:
        return [self._url(folder, name) for name in entry.images[:MAX_IMAGES]]

    def _url(self, folder: Path, name: str) -> str | None:
        image = read_image(folder, name) if self._room > 0 else None
        if image is None:
            return None
        self._room -= len(image.data)
        return f"data:image/{image.kind};base64,{base64.b64encode(image.data).decode()}"


def shortened(text: str, limit: int) -> str:
    """Cut a long text of a transcript, and say how to read the rest."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n… {len(text) - limit:,} more characters, which the show command prints."


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


class _Shared:
    """Numbers the values that many cells have in common, so that the page holds each once."""

    def __init__(self) -> None:
        self.numbers: dict[object, int] = {}

    def number(self, value: object) -> int:
        return self.numbers.setdefault(value, len(self.numbers))

    def lines(self) -> Iterator[str]:
        for value in self.numbers:
            yield _json_line(value)


class _Transcripts:
    """Reads transcripts until the page has no more room. They wait in a file, since they come last in the page."""

    def __init__(self, run_id: str, output: Output, shared: _Shared, file: IO[str]) -> None:
        self._run_id, self._output, self._shared, self._file = run_id, output, shared, file
        self._has_cell_files = output.run_folder(run_id).is_dir()  # a run file alone is not damaged
        self._text_room, self._images = TEXT_ROOM, Images()
        self._line_numbers: dict[str, int] = {}  # by the cell's id
        self.left_out = 0
        self.damaged: list[str] = []

    def add(self, cell: Cell) -> None:
        if why_unread(cell) or not self._has_cell_files:
            return
        if self._text_room <= 0:
            self.left_out += 1
            return
        self._line_numbers[cell.id] = len(self._line_numbers)
        self._file.write(_json_line(self._read(cell)))

    def place(self, cell: Cell) -> dict[str, int]:
        """Say which line holds a cell's transcript, or else which shared value says why none does."""
        if cell.id in self._line_numbers:
            return {"transcript": self._line_numbers[cell.id]}
        return {"absent": self._shared.number(why_unread(cell) or (LEFT_OUT if self._has_cell_files else NO_FILES))}

    def lines(self) -> Iterable[str]:
        self._file.seek(0)
        return self._file

    def _read(self, cell: Cell) -> list[Any] | str:
        """Return the entries as the page's script takes them, or else why there are none."""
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
            text = shortened(entry.text, SETUP_CHARACTERS)
            if text not in self._shared.numbers:
                self._text_room -= len(text)
            return [entry.kind, None, entry.title, self._shared.number(text), []]
        text = shortened(entry.text, ENTRY_CHARACTERS)
        self._text_room -= len(text)
        at = None if entry.at is None else round(entry.at, 1)
        return [entry.kind, at, entry.title, text, self._images.urls(folder, entry)]


def write_html(summary: Summary, output: Output, file: BinaryIO) -> list[str]:
    """Write the page, with transcripts from the output folder, and return a line for each damaged cell folder."""
    run, shared = summary.run, _Shared()
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=output.root) as waiting:
        transcripts = _Transcripts(run.id, output, shared, waiting)
        for cell in _most_wanted_first(summary):
            transcripts.add(cell)
        page = templates().get_template("report.html")
        parts = page.stream(
            summary=summary,
            numbers={pair: number for number, pair in enumerate(summary.cells_by_pair)},
            plot=plot(summary),
            repro=lambda cell: cell_command("repro", cell, run, output),
            flags=run_flags(run, output),
            left_out=transcripts.left_out,
            damaged=transcripts.damaged,
            page_rows=PAGE_ROWS,
            data={
                "results": _results(summary, transcripts, shared),
                "transcripts": transcripts.lines(),
                "shared": shared.lines(),  # last, since writing the results adds to it
            },
            assets=load_assets(["report.css", "grid.css"], "report.js", allowed="form-action 'none'"),
        )
        parts.enable_buffering(50)
        for part in parts:
            file.write(printable(part).encode())
    return transcripts.damaged


def _most_wanted_first(summary: Summary) -> list[Cell]:
    """Order the cells as they get room: both sides of a flipped case, then the misses, then the passes."""
    flipped = set()
    for section in summary.variants:
        for case, _ in section.flipped[:MAX_LISTED]:
            flipped |= {case.base_cell, case.variant_cell}
    cells = {cell.id: cell for cell in [*summary.misses, *summary.run.all_cells]}
    return sorted(cells.values(), key=lambda cell: (cell.id not in flipped, cell.status == "pass", cell.rerun))


def _results(summary: Summary, transcripts: _Transcripts, shared: _Shared) -> Iterator[str]:
    """Yield a line for each model and task, for the grid's text and the dialog that opens from it."""
    tracks, reruns = stored_tracks(summary.run), by_pair(summary.run.reruns)
    for pair, trials in summary.cells_by_pair.items():
        model, task = pair
        result = {
            "title": one_line(f"{summary.label(model)} on {task}"),
            "rate": Group(trials).rate_on_one_task,
            "history": [shared.number((entry.run, entry.marks, entry.verdict)) for entry in history_of(tracks, pair)],
            "cells": [
                _cell_details(cell, summary) | _said(cell, shared) | transcripts.place(cell)
                for cell in trials + reruns.get(pair, [])
            ],
        }
        yield _json_line(result)


def _cell_details(cell: Cell, summary: Summary) -> dict[str, Any]:
    details = {
        "id": cell.id,
        "name": trial_name(cell, summary.run.trials),
        "status": cell.status,
        "reason": printable(cell.reason),
        "figures": Group([cell]).figures,
        "refusals": [printable(text) for text in other_refusals(cell)],
        "rerun": cell.rerun or cell.before,
        "unstarted": not cell.attempts,
    }
    return {name: value for name, value in details.items() if value}


def _said(cell: Cell, shared: _Shared) -> dict[str, Any]:
    cell, said = withheld(cell), dict[str, Any]()
    if cell.question:
        said["question"] = shared.number(printable(cell.question.strip()))
    if cell.answer:
        said["answer"] = printable(cell.answer.strip())
    if (missed := reasons_beside_answer(cell)) not in ([], [cell.reason]):
        said["missed"] = missed
    return said


def _json_line(value: object) -> str:
    # With no "<" in it, the data cannot close its own element.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c") + "\n"
