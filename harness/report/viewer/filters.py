"""Chooses a run's cells by model, tag, status, text and kind of miss."""

from typing import NamedTuple

from harness.contract.results import Cell
from harness.report.misses import MissGroup
from harness.report.viewer.runs import ShownRun

STATUSES = ("pass", "fail", "error", "skipped", "running", "interrupted")


class Filters(NamedTuple):
    """Holds what a cell must match. An empty field matches every cell."""

    model: str = ""
    tag: str = ""
    status: str = ""
    text: str = ""  # words that must all be in its names, its task's summary, its reason or what was said
    reason: str = ""  # the key of a `MissGroup`


def matching_cells(shown: ShownRun, filters: Filters) -> list[Cell]:
    cells = list(shown.cells.values())
    if filters.reason:
        cells = next((group.cells for group in shown.summary.miss_groups if group.key == filters.reason), [])
    if filters.model:
        cells = [cell for cell in cells if cell.model == filters.model]
    if filters.tag:
        tagged = {task.id for task in shown.run.tasks if filters.tag in task.tags}
        cells = [cell for cell in cells if cell.task in tagged]
    if filters.status:
        cells = [cell for cell in cells if shown.status(cell) == filters.status]
    summaries = shown.summary.task_summaries
    for word in filters.text.casefold().split():
        cells = [cell for cell in cells if word in _searched_text(cell, summaries.get(cell.task, ""))]
    return cells


def _searched_text(cell: Cell, summary: str) -> str:
    return f"{cell.id} {cell.model} {cell.task} {summary} {cell.reason} {cell.question} {cell.answer}".casefold()


def matching_groups(shown: ShownRun, cells: list[Cell]) -> list[MissGroup]:
    """Return the run's groups of misses, each with only those of `cells`."""
    ids, groups = {cell.id for cell in cells}, []
    for group in shown.summary.miss_groups:
        if members := [cell for cell in group.cells if cell.id in ids]:
            groups.append(group.of_only(members))
    return groups
