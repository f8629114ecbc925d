"""Applies today's checks to a stored run."""

import logging
from collections.abc import Iterator
from contextlib import closing

from harness.attempt.verdict import with_findings
from harness.contract.events import ending
from harness.contract.outcomes import RULES, Outcome
from harness.contract.record import Record
from harness.contract.results import Cell, Run
from harness.errors import UsageError
from harness.store.layout import Output, load_record
from harness.suite.load import Suite
from harness.suite.loaders.experiments import stored_tasks
from harness.suite.task import Task
from harness.suite.workers import Workers

log = logging.getLogger(__name__)


def recheck(output: Output, run: Run, suite: Suite) -> Iterator[tuple[Cell, Cell]]:
    """Yield each cell that a check decided or an evaluator scored, with the same cell as it would be today.

    A cell whose task is gone, or whose files are missing or damaged, is named and passed over.
    """
    tasks = stored_tasks(suite, run)
    gone = sorted({cell.task for cell in run.cells} - tasks.keys())
    if gone:
        log.info(f"No longer in the suite, so not checked: {', '.join(gone)}")
    with closing(Workers(tasks.values())) as workers:
        guarded = {name: workers.guard(task) for name, task in tasks.items()}
        for cell in run.all_cells:
            was_checked = cell.cause in RULES and RULES[cell.cause].checked
            if cell.task not in tasks or not cell.attempts or not (was_checked or cell.scores):
                continue
            if cell.private and not output.cell_folder(run.id, cell):  # they do not travel with the output folder
                continue
            try:
                record = load_record(output.require_cell_folder(run.id, cell))
            except (UsageError, OSError) as error:
                log.info(f"{cell.id} is passed over. {error}")
                continue
            today = _rechecked(cell, guarded[cell.task], record)
            if today:
                yield cell, today


def _rechecked(cell: Cell, task: Task, record: Record) -> Cell | None:
    """Return the cell as it would be today. A refusal, a limit or a fault is no check's to change."""
    end = ending(record.events)
    refused = any(refusal.by == "gateway" or record.script.refusals_fail for refusal in cell.refusals)
    if end and record.script.is_checked_after(end.name) and not refused:
        return with_findings(cell, task, record)
    return with_findings(cell, task, record, Outcome(cell.cause, cell.reason)) if cell.scores else None
