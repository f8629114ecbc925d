"""Writes a run down as it goes, so that it can be resumed after any kind of death."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from harness.analysis.compact import Compactor
from harness.contract.exchange import EXCHANGES, Charge
from harness.contract.frames import PROTOCOL
from harness.contract.judgements import JUDGE_FOLDER
from harness.contract.outcomes import RULES
from harness.contract.results import Attempt, Cell, Run
from harness.errors import UsageError
from harness.locks import LOCK, is_held
from harness.paths import BUNDLED
from harness.store.files import append_line, each_line, read_lines, read_model, write_atomically
from harness.store.layout import Output, load_run
from harness.store.migrations import migrate_for_resume
from harness.store.private import LOCAL

PLAN = "start.json"
JOURNAL = "journal.jsonl"


class StoredPlan(BaseModel):
    """Records, before the first cell, a run's plan, its images and the folders that it uses."""

    run: Run  # with no cells
    images: dict[str, str]  # by program or agent
    protocol: int = 1  # that the images speak
    suite: str | None = None  # the folder, unless it is the default suite
    local: str | None = None  # the folder of private records, if the run has any
    cells: int | None = None  # how many can be run, reruns apart. Earlier releases did not note it.


class Journal:
    def __init__(self, output: Output, run_id: str) -> None:
        self.folder = output.run_folder(run_id)
        self._private_folder = Output(output.local or Path(LOCAL)).run_folder(run_id)
        self._path = self.folder / JOURNAL

    def save_plan(self, plan: StoredPlan) -> None:
        write_atomically(self.folder / PLAN, plan.model_copy(update={"protocol": PROTOCOL}).model_dump_json())

    def recover(self) -> dict[str, Cell]:
        """Return each cell as it was after its latest attempt, by id, and get ready to add more."""
        if self._path.exists():
            with self._path.open("r+b") as file:  # a kill may have left half a line
                file.truncate(file.read().rfind(b"\n") + 1)
        return self.cells()

    def cells(self) -> dict[str, Cell]:
        compactor = Compactor()
        return {cell.id: compactor.compact(cell) for cell in each_line(self._path, Cell)}

    def add(self, cell: Cell) -> None:
        append_line(self._path, cell)

    def next_attempt_folder(self, cell: Cell) -> Path:
        """Return the folder for one more attempt. Its name is the attempt's number."""
        number = max((attempt.number for attempt in cell.attempts), default=0) + 1
        return self._cell_folder(cell) / str(number)

    def interrupted_attempts(self, cell: Cell, *, free: bool) -> list[Attempt]:
        """Find the attempts that left files but no verdict. The gateway recorded their cost as they went."""
        folder = self._cell_folder(cell)
        begun = {int(path.name) for path in folder.glob("[0-9]*")}
        ended = {attempt.number for attempt in cell.attempts}
        attempts = []
        for number in sorted(begun - ended):
            logs = [folder / str(number) / EXCHANGES, *folder.glob(f"{number}/{JUDGE_FOLDER}/*/{EXCHANGES}")]
            charges = [charge for log in logs for charge in read_lines(log, Charge)]
            in_flight = Charge(cost_usd=0.0 if free else None)
            attempts.append(Attempt.of(number, "interrupted", [*charges, in_flight]))
        return attempts

    def _cell_folder(self, cell: Cell) -> Path:
        return (self._private_folder if cell.private else self.folder) / cell.id


def last_unfinished(output: Output, kind: str, suite: Path | None = None) -> StoredPlan:
    """Find the plan of the newest run that `--resume` can continue. `kind` is `tasks` or an experiment's id.

    With `suite`, it is a run of that folder, or else of one that may have been moved or copied there.
    """
    folder, moved = suite and suite.resolve(), None
    for plan in _unfinished_plans(output):
        if plan.run.suite != kind:
            continue
        was_in = Path(plan.suite) if plan.suite else BUNDLED.resolve()
        if folder in (None, was_in):
            return migrate_for_resume(plan)
        if folder and plan.run.own_suite and (was_in.name == folder.name or not os.path.isdir(was_in)):  # noqa: PTH112
            moved = moved or plan
    if moved:
        return migrate_for_resume(moved)
    of_what = f" of {kind}" if kind != "tasks" else f" of {suite}" if suite else ""
    raise UsageError(f"No unfinished run{of_what} is in {output.root}. Leave out --resume to start a new one.")


def _unfinished_plans(output: Output) -> Iterator[StoredPlan]:
    for path in sorted(output.root.glob(f"runs/*/{PLAN}"), reverse=True):
        run_file = output.run_file(path.parent.name)
        if is_held(path.parent / LOCK, wait_seconds=0.5):
            continue
        if not run_file.exists() or is_unfinished(load_run(run_file)):
            yield read_model(path, StoredPlan, "a run's plan")


def stored_plan(output: Output, run_id: str) -> StoredPlan | None:
    """Return a run's plan if it can be read. It is data, so it grants nothing."""
    with suppress(UsageError):
        return read_model(output.run_folder(run_id) / PLAN, StoredPlan, "a run's plan")
    return None


def is_unfinished(run: Run) -> bool:
    """Say whether `--resume` would find anything to do in a stored run."""
    if run.review and run.review.against:
        return bool(run.partial) or run.review.against.unsettled
    rules = [RULES[cell.cause] for cell in run.cells if cell.cause in RULES]
    return bool(run.partial) or any(rule.awaits_resume and rule.owed for rule in rules)
