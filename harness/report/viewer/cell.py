"""Gathers what the viewer shows of one cell: its figures, its history and its transcript."""

import time
from pathlib import Path
from typing import NamedTuple

from harness.analysis.formatting import duration, plural, usd_spent
from harness.analysis.regressions.history import history_of
from harness.contract.results import Cell
from harness.contract.review import HistoryEntry
from harness.errors import UsageError
from harness.report.group import Group
from harness.report.html import SETUP_CHARACTERS, Images, shortened
from harness.report.summary import cell_command
from harness.report.transcript import NO_FILES, TranscriptEntry, other_refusals, read_transcript, why_unread
from harness.report.viewer.runs import NotFoundError, Runs, ShownRun
from harness.store.unfinished import OpenCell
from harness.text import one_line

MAX_SIBLINGS = 60  # the trials of the same model and task that are linked


class ShownCell(NamedTuple):
    shown: ShownRun
    cell: Cell
    status: str
    figures: str
    refusals: list[str]
    commands: list[str]
    siblings: list[Cell]
    history: list[HistoryEntry]
    transcript: list[TranscriptEntry]  # whose images are addresses, or empty where one cannot be shown
    note: str  # why there is no transcript


def shown_cell(runs: Runs, run_id: str, cell_id: str) -> ShownCell:
    """Read one cell. Raises `NotFoundError` if the run has none of that id."""
    shown = runs.open(run_id)
    if cell_id not in shown.cells:
        raise NotFoundError(f"Run {run_id} has no cell {cell_id}.")
    cell = shown.cells[cell_id]
    siblings = sorted(shown.cells_by_pair[cell.model, cell.task], key=lambda sibling: sibling.trial)
    first = max(0, siblings.index(cell) - MAX_SIBLINGS // 2)
    verbs = ("repro", "show") if cell.attempts and shown.state == "ended" else ()  # they need the run file
    transcript, note = _transcript(runs, shown, cell)
    return ShownCell(
        shown=shown,
        cell=cell,
        status=shown.status(cell),
        figures=cell_figures(shown, cell),
        refusals=other_refusals(cell),
        commands=[cell_command(verb, cell, shown.run, runs.output) for verb in verbs],
        siblings=siblings[first : first + MAX_SIBLINGS],
        history=history_of(shown.tracks, (cell.model, cell.task)),
        transcript=transcript,
        note=note,
    )


def cell_figures(shown: ShownRun, cell: Cell) -> str:
    return _figures_so_far(shown.open_cells[cell.id]) if cell.id in shown.open_cells else Group([cell]).figures


def _figures_so_far(found: OpenCell) -> str:
    tokens, attempt = found.cell.tokens, found.cell.attempts[-1]
    cost = usd_spent([attempt])
    parts = [plural(found.requests, "request"), plural(tokens.input + tokens.output, "token")]
    parts.append("cost unknown" if cost == "unknown" else cost)
    if found.running:
        parts.append(duration(max(time.time() - found.began, 0)))
    if attempt.number > 1:
        parts.append(f"attempt {attempt.number}")
    return ", ".join(parts)


def _transcript(runs: Runs, shown: ShownRun, cell: Cell) -> tuple[list[TranscriptEntry], str]:
    if reason := why_unread(cell):
        return [], reason
    folder = runs.cell_folder(shown.run, cell)
    if folder is None:
        return [], NO_FILES
    try:
        entries = read_transcript(folder, ended=cell.id not in shown.open_cells)
    except (UsageError, OSError) as error:
        return [], one_line(str(error), 600)
    if entries or shown.status(cell) == "running":
        return _ready_to_show(entries, folder), ""
    return [], "No events were recorded."


def _ready_to_show(entries: list[TranscriptEntry], folder: Path) -> list[TranscriptEntry]:
    ready, images = [], Images()
    for entry in entries:
        addresses = [url or "" for url in images.urls(folder, entry)]
        ready.append(entry._replace(text=shortened(entry.text, SETUP_CHARACTERS), images=addresses))
    return ready
