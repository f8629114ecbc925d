"""Writes a run's cells as a CSV file that Excel opens rightly, and in which no text is ever a formula."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.analysis.formatting import plural
from harness.contract.events import COMMENTARY
from harness.contract.results import Cell, Run
from harness.errors import UsageError
from harness.store.cell_files import read_events
from harness.store.files import replacing
from harness.store.layout import Output
from harness.text import printable

# Excel's limits for one cell. It counts a character outside the Basic Multilingual Plane as two.
MAX_CHARACTERS = 32_767
MAX_LINE_BREAKS = 253
CUT = "… [cut]"

COLUMNS = (
    *("run", "id", "model", "control", "task", "tags", "trial", "status", "cause", "reason", "reward", "steps"),
    *("input_tokens", "output_tokens", "cached_tokens", "cost_usd", "cost_estimated", "seconds", "reused", "answer"),
    "model_seconds",
)
Value = str | bool | int | float | None

# A spreadsheet that expects semicolons or tabs ignores our quotes, so for it a cell also begins after one of those or
# a line break. Some trim the spaces and quotes before a formula's sign, and some take the sign in its full width.
_BEFORE_A_FORMULA = re.compile(
    r"""(?:^|(?<=[;\t\n]))(?=(?:[^\S\t\n]|["\u200b\ufeff])*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=\s)"""
)


def write_csv(run: Run, output: Output, target: Path, warn: Callable[[str], None]) -> str:
    rates, controls = list(run.rates), run.controls
    tags = {task.id: " ".join(task.tags) for task in run.tasks}
    rate_columns = [f"{rate}_{count}" for rate in rates for count in ("hits", "samples")]
    with replacing(target) as file:
        file.write(codecs.BOM_UTF8)  # without which Excel reads the file in the computer's old code page
        file.write(csv_line([*COLUMNS, *rate_columns]))
        for cell in run.cells:
            started = cell.status != "skipped"
            row: list[Value] = [run.id, cell.id, cell.model, cell.model in controls, cell.task, tags.get(cell.task)]
            row += [cell.trial, cell.status, cell.cause, cell.reason, cell.reward, cell.steps]
            row += [cell.tokens.input, cell.tokens.output, cell.tokens.cached, cell.cost_usd, cell.cost_estimated]
            row += [
                cell.seconds,
                cell.reused,
                _answer(run, cell, output, warn) if started else None,
                cell.model_seconds,
            ]
            for rate in rates:
                row += [cell.score(rate).hits, cell.score(rate).samples]
            file.write(csv_line(row))
    return plural(len(run.cells), "cell")


def as_text(text: str) -> str:
    """Return text that fits in a spreadsheet's cell, with an apostrophe wherever it could be read as a formula."""
    text = _BEFORE_A_FORMULA.sub("'", printable(text[: 2 * MAX_CHARACTERS]))
    kept = "\n".join(text.split("\n", MAX_LINE_BREAKS + 1)[: MAX_LINE_BREAKS + 1]).encode("utf-16-le")
    if kept == text.encode("utf-16-le") and len(kept) <= 2 * MAX_CHARACTERS:
        return text
    return kept[: 2 * (MAX_CHARACTERS - len(CUT))].decode("utf-16-le", errors="ignore") + CUT


def _answer(run: Run, cell: Cell, output: Output, warn: Callable[[str], None]) -> str:
    """Return the last thing that the tested model said in the last turn."""
    folder = None if cell.private else output.cell_folder(run.id, cell)
    try:
        events = read_events(folder) if folder else []
    except (UsageError, OSError) as error:
        warn(f"the answer of {cell.id}. {error}")
        return ""
    for event in reversed(events):
        if event.kind == "user":
            break
        if event.kind == "reply" and event.role == "tested" and event.name != COMMENTARY and event.text.strip():
            return event.text
    return ""


def csv_line(row: Iterable[Value]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(map(_written, row))
    return line.getvalue().encode()


def _written(value: Value) -> str:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return f"{value:.10f}".rstrip("0").removesuffix(".")  # never as 1e-05
    return "" if value is None else str(value)
