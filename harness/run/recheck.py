"""Applies today's checks to a stored run."""

import logging
from collections.abc import Iterator
from contextlib import closing

from harness.attempt.verdict import decided_outcome, verdict
from harness.contract.outcomes import RULES, Fault
from harness.contract.results import Cell, Run
from harness.contract.spec import Script
from harness.errors import UsageError
from harness.store.attempts import load_observed
from harness.store.layout import Output
from harness.suite.load import Suite
from harness.suite.loaders.experiments import stored_tasks
from harness.suite.task import Task
from harness.suite.workers import Workers

log = logging.getLogger(__name__)


def todays_script(task: Task, run: Run, cell: Cell) -> Script | None:
    """Draw the cell's script again. An experiment's item is gone by now, and its evaluator needs no container."""
    return None if run.experiment else task.script_for(run.seed, cell.values_trial or cell.trial)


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
                observed = load_observed(output.require_cell_folder(run.id, cell), cell)
                script = todays_script(guarded[cell.task], run, cell)
            except (UsageError, OSError, Fault) as error:
                log.info(f"{cell.id} is passed over. {error}")
                continue
            if cell.scores or decided_outcome(observed) is None:
                yield cell, verdict(observed, guarded[cell.task], script).applied_to(cell)
