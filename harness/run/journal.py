"""What a run writes as it goes, so that it can be resumed after any kind of death."""

from pathlib import Path

from harness.contract.exchange import EXCHANGES, Charge
from harness.contract.outcomes import RULES
from harness.contract.results import Attempt, Cell, Run
from harness.errors import UsageError
from harness.run.cell import attempt_of
from harness.run.private import LOCAL
from harness.run.start import START, Start, read_start
from harness.sandbox.docker.leftovers import is_live
from harness.store.files import append_line, read_lines, write_atomically
from harness.store.layout import Output, load_run

LOCK = "lock"
_CELLS = "journal.jsonl"


class Journal:
    def __init__(self, output: Output, run_id: str, local: Path | None = None) -> None:
        self.folder = output.run_folder(run_id)
        self._private = Output(local or Path(LOCAL)).run_folder(run_id)
        self._path = self.folder / _CELLS

    def begin(self, start: Start) -> dict[str, Cell]:
        """Notes the plan, and gives each cell as it was after its latest attempt, by id."""
        write_atomically(self.folder / START, start.model_dump_json())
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


def _is_unfinished(run: Run) -> bool:
    causes = {cell.cause for cell in run.cells if cell.owed}
    return bool(run.partial) or any(rule.awaits_resume for cause, rule in RULES.items() if cause in causes)


def last_unfinished(output: Output, suite: str = "tasks") -> Start:
    for path in sorted(output.root.glob(f"runs/*/{START}"), reverse=True):
        run_file = output.run_file(path.parent.name)
        live = is_live(path.parent / LOCK, patience=0.5)
        if not live and (not run_file.exists() or _is_unfinished(load_run(run_file))):
            start = read_start(path.parent)
            if start.run.suite == suite:
                return start
    of = "" if suite == "tasks" else f" of {suite}"
    raise UsageError(f"No unfinished run{of} is in {output.root}. Leave out --resume to start a new one.")
