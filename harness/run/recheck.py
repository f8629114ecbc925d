"""Applies today's checks to a stored run."""

from collections.abc import Iterator

from harness.contract.events import ending
from harness.contract.results import Cell, Run
from harness.run.items import stored_task
from harness.run.judge import CHECKED_CAUSES, apply_check
from harness.run.scoring import rescored
from harness.store.layout import Output, load_record
from harness.suite.load import Suite


def recheck(output: Output, run: Run, suite: Suite) -> Iterator[tuple[Cell, Cell]]:
    """Each cell that a check decided or an evaluator scored, and the same cell as it would be today.

    A refusal, a limit or a fault is no check's to change.
    """
    for cell in run.all_cells:
        known = run.experiment or cell.task in suite.tasks
        if not (known and cell.attempts and (cell.cause in CHECKED_CAUSES or cell.scores)):
            continue
        if cell.private and not output.cell_folder(run.id, cell):  # they do not travel with the output folder
            continue
        record = load_record(output.require_cell_folder(run.id, cell))
        task = stored_task(suite, run, cell, record.script)
        refused = cell.refusals or any(event.kind == "refusal" for event in record.events)
        if not refused and (end := ending(record.events)) and end.name == "done":
            outcome = apply_check(record, task.check)
            verdict = {"status": outcome.rule.status, "cause": outcome.cause, "reason": outcome.reason}
            yield cell, rescored(cell.model_copy(update=verdict), task, record)
        elif cell.scores:
            yield cell, rescored(cell, task, record)
