"""Chooses what the grid shows of a model and task. `report.js` folds and marks a text as this does."""

import re
from collections.abc import Mapping, Sequence

from harness.analysis.regressions.history import Pair
from harness.contract.results import Cell
from harness.report.misses import reasons_beside_answer

FOLD_CHARACTERS, FOLD_LINES = 280, 6
_START, _END = 130, 80  # characters that a folded text keeps. An answer often ends with its conclusion.


def first_miss(cells: Sequence[Cell]) -> Cell:
    """Return the cell that stands for the others. A trial comes before any rerun, and a miss before a pass."""
    return min(cells, key=lambda cell: (cell.before, cell.rerun, cell.status == "pass"))


def question_of(cells: Mapping[Pair, Sequence[Cell]], columns: Sequence[str], task: str) -> str:
    """Return the question of a task's row, which is that of the first cell shown."""
    questions = (first_miss(cells[name, task]).question for name in columns if (name, task) in cells)
    return next(filter(None, questions), "")


def texts_of(cell: Cell, question: str) -> list[tuple[str, str]]:
    """Return what goes under a cell's status, each text with its style. A variant or a trial may be asked otherwise."""
    origin = "From before the edit:" if cell.before else "From a rerun:" if cell.rerun else ""
    texts = [("muted", origin), *(("missed", reason) for reason in reasons_beside_answer(cell))]
    texts += [("other", cell.question if cell.question != question else ""), ("", cell.answer)]
    return [(kind, text.strip()) for kind, text in texts if text.strip()]


def folded(text: str) -> str | None:
    """Return the two ends of a long text, or `None` if it is short enough to show whole."""
    if len(text) <= FOLD_CHARACTERS and text.count("\n") < FOLD_LINES:
        return None
    lines = re.sub(r"\n\s*", "\n", text)
    start = "\n".join(lines[:_START].split("\n")[:3])
    end = "\n".join(lines[len(start) :][-_END:].split("\n")[-2:])
    if len(start + end) >= len(lines):
        return lines
    return re.sub(r"(?<=\S) \S{,20}$", "", start) + " … " + re.sub(r"^\S{,20}\s(?=\S)", "", end)


def marked(text: str, search: str) -> list[str]:
    """Split a text so that every second piece is a word that was searched for."""
    words = "|".join(map(re.escape, search.split()))
    return re.split(f"({words})", text, flags=re.IGNORECASE) if words else [text]
