"""Chooses a run's cells by model, tag, status and text, and groups the misses by their reason."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import NamedTuple

from harness.contract.results import Cell
from harness.report.viewer.runs import ShownRun
from harness.text import one_line

STATUSES = ("pass", "fail", "error", "skipped", "running", "interrupted")
# Each trial draws its own values, so reasons of one kind differ in these.
_VALUE = re.compile(
    r"""
      (?<!\w) ' (?:[^'\\]|\\.)* (?:'|$)     # a quotation, which may have been cut short
    | " (?:[^"\\]|\\.)* (?:"|$)
    | \b \w* \d (?:[\w.,:/-]*\w)?           # a number, a date or a code
    | (?<=[a-z,][ ]) [A-Z][a-z]+ (?:[ ][A-Z][a-z]+)* \b   # a name inside a sentence
    """,
    re.VERBOSE,
)


class Filters(NamedTuple):
    """Holds what a cell must match. An empty field matches every cell."""

    model: str = ""
    tag: str = ""
    status: str = ""
    text: str = ""  # words that must all be in its id, its model, its task, its task's summary or its reason
    reason: str = ""  # as `reason_pattern` gives it


class ReasonGroup(NamedTuple):
    status: str
    pattern: str
    cells: list[Cell]

    @property
    def title(self) -> str:
        reasons = {cell.reason for cell in self.cells}
        return one_line(reasons.pop()) or self.pattern if len(reasons) == 1 else self.pattern


def matching_cells(shown: ShownRun, filters: Filters) -> list[Cell]:
    cells = list(shown.cells.values())
    if filters.model:
        cells = [cell for cell in cells if cell.model == filters.model]
    if filters.tag:
        tagged = {task.id for task in shown.run.tasks if filters.tag in task.tags}
        cells = [cell for cell in cells if cell.task in tagged]
    if filters.status:
        cells = [cell for cell in cells if shown.status(cell) == filters.status]
    if filters.reason:
        cells = [cell for cell in cells if cell.status != "pass" and reason_pattern(cell.reason) == filters.reason]
    summaries = {task.id: task.summary for task in shown.run.tasks}
    for word in filters.text.casefold().split():
        cells = [cell for cell in cells if word in _searched_text(cell, summaries.get(cell.task, ""))]
    return cells


def _searched_text(cell: Cell, summary: str) -> str:
    return f"{cell.id} {cell.model} {cell.task} {summary} {cell.reason}".casefold()


@lru_cache(maxsize=50_000)
def reason_pattern(reason: str) -> str:
    """Return a reason without its values: "wanted 12, got 13" gives "wanted …, got …"."""
    return one_line(_VALUE.sub("…", one_line(reason, 1000))) or "No reason was recorded."


def misses_by_reason(cells: Iterable[Cell], controls: Container[str]) -> list[ReasonGroup]:
    """Group the trials that failed or ended in an error, with the models' commonest reason first."""
    groups = defaultdict(list)
    for cell in cells:
        if cell.status in ("fail", "error") and not cell.rerun:
            groups[cell.status, reason_pattern(cell.reason)].append(cell)
    found = [ReasonGroup(status, pattern, alike) for (status, pattern), alike in groups.items()]
    return sorted(found, key=lambda group: -sum(cell.model not in controls for cell in group.cells))
