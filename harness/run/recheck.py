"""Applies today's checks to a stored run."""

from collections.abc import Iterator

from harness.contract.outcomes import Outcome
from harness.contract.results import Cell, Run
from harness.run.judge import CHECKED_CAUSES, apply_check
from harness.store.layout import Output, load_record
from harness.suite.load import Suite


def recheck(output: Output, run: Run, suite: Suite) -> Iterator[tuple[Cell, Outcome]]:
    """Each cell that a check decided, with today's outcome. A refusal, a limit or a fault is no check's to change."""
    for cell in (*run.cells, *run.reruns):
        if cell.cause not in CHECKED_CAUSES or not cell.attempts or cell.task not in suite.tasks:
            continue
        record = load_record(output.require_cell_folder(run.id, cell))
        refused = any(event.kind == "refusal" for event in record.events)
        if not refused and any(event.kind == "end" and event.name == "done" for event in record.events):
            yield cell, apply_check(record, suite.tasks[cell.task].check)
