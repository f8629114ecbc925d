"""What an experiment's cell adds to each rate."""

from pathlib import Path

from harness.contract.events import ending
from harness.contract.record import Record
from harness.contract.results import COMPLETION, Cell, Score
from harness.store.layout import load_record
from harness.suite.load import where_it_broke
from harness.suite.task import Task

# The endings that are the model's own doing. After any other, an absent block would say nothing about the model.
_SCORED_ENDINGS = ("done", "step-limit", "time-limit", "context-limit", "bad-reply")


def scored(cell: Cell, task: Task, folder: Path) -> Cell:
    """`cell` with the scores of its attempt in `folder`. A refusal fails a cell, but it is scored like any other."""
    if task.score is None or not cell.measured:
        return cell.model_copy(update={"scores": {}})
    return rescored(cell, task, load_record(folder))


def rescored(cell: Cell, task: Task, record: Record) -> Cell:
    end = ending(record.events)
    if task.score is None or end is None or end.name not in _SCORED_ENDINGS:
        return cell.model_copy(update={"scores": {}})
    try:
        scores = {COMPLETION: Score(hits=int(end.name == "done"), samples=1), **task.score(record)}
    except Exception as error:
        reason = f"The evaluator raised an error at {where_it_broke(error)}"
        return cell.model_copy(update={"status": "error", "cause": "task-crash", "reason": reason, "scores": {}})
    return cell.model_copy(update={"scores": scores})
