"""What a run writes as it goes, so that it can be resumed after any kind of death."""

from pathlib import Path

from pydantic import BaseModel

from harness.contract.exchange import EXCHANGES, Charge
from harness.contract.results import Attempt, Cell, Run
from harness.errors import UsageError
from harness.paths import BUNDLED
from harness.run.cell import attempt_of
from harness.run.private import LOCAL, local_folder
from harness.sandbox.leftovers import is_live
from harness.store.files import append_line, read_lines, read_model, write_atomically
from harness.store.layout import Output, load_run

LOCK = "lock"
_START = "start.json"
_CELLS = "journal.jsonl"


class Start(BaseModel):
    run: Run  # with no cells
    images: dict[str, str]  # by program or agent; the default one's is the empty name
    suite: str | None = None  # the folder, unless it is the default suite
    local: str | None = None  # the folder of private records, if the run has any


class Journal:
    def __init__(self, output: Output, run_id: str, local: Path | None = None) -> None:
        self.folder = output.run_folder(run_id)
        self._private = Output(local or Path(LOCAL)).run_folder(run_id)
        self._path = self.folder / _CELLS

    def begin(self, start: Start) -> dict[str, Cell]:
        """Notes the plan, and gives each cell as it was after its latest attempt, by id."""
        write_atomically(self.folder / _START, start.model_dump_json())
        if self._path.exists():
            with self._path.open("r+b") as file:  # a kill may have left half a line
                file.truncate(file.read().rfind(b"\n") + 1)
        return {cell.id: cell for cell in read_lines(self._path, Cell)}

    def add(self, cell: Cell) -> None:
        append_line(self._path, cell)

    def cell_folder(self, cell: Cell) -> Path:
        return (self._private if cell.private else self.folder) / cell.id

    def interrupted_attempts(self, cell: Cell, *, free: bool) -> list[Attempt]:
        """The attempts that left files but no verdict. The gateway recorded their cost as they went."""
        numbers = {int(folder.name) for folder in self.cell_folder(cell).glob("[0-9]*")}
        lost = []
        for number in sorted(numbers - {attempt.number for attempt in cell.attempts}):
            charges = read_lines(self.cell_folder(cell) / str(number) / EXCHANGES, Charge)
            in_flight = Charge(cost_usd=0.0 if free else None)
            lost.append(attempt_of(number, "interrupted", [*charges, in_flight]))
        return lost


def read_start(folder: Path) -> Start:
    return read_model(folder / _START, Start, "a run's plan")


def stored_suite(output: Output, run: Run) -> Path:
    """The folder of the suite that a run used. The default one never stands in for another."""
    if not run.own_suite:
        return BUNDLED
    folder = output.run_folder(run.id)
    if (folder / _START).exists() and (suite := read_start(folder).suite) and Path(suite).is_dir():
        return Path(suite)
    raise UsageError(f"Run {run.id} was made with a suite of its own. Give that folder with --suite.")


def with_private_records(out: Path, run_id: str, suite: Path | None) -> Output:
    """The output folder and the `_local/` that the run used, for the commands that may read a private cell."""
    start = Output(out).run_folder(run_id) / _START
    stored = read_start(start.parent).local if start.exists() else None
    return Output(out, Path(stored) if stored and Path(stored).is_dir() else local_folder(suite))


def _is_unfinished(run: Run) -> bool:
    return bool(run.partial) or any(cell.cause in ("budget-spent", "model-stopped") for cell in run.cells)


def last_unfinished(output: Output, suite: str = "tasks") -> Start:
    for path in sorted(output.root.glob(f"runs/*/{_START}"), reverse=True):
        run_file = output.run_file(path.parent.name)
        if not is_live(path.parent / LOCK) and (not run_file.exists() or _is_unfinished(load_run(run_file))):
            start = read_start(path.parent)
            if start.run.suite == suite:
                return start
    of = "" if suite == "tasks" else f" of {suite}"
    raise UsageError(f"No unfinished run{of} is in {output.root}. Leave out --resume to start a new one.")
