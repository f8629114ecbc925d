"""Shows progress on stderr: a line for each thing that happens, and on a terminal a live line below them."""

import os
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from harness.contract.results import Cell
from harness.text import one_line

MAX_DAMAGED = 20  # cells that are named
_COLOURS = {"pass": "green", "fail": "red", "error": "yellow", "skipped": "dim"}


class _PipeSafeConsole(Console):
    def on_broken_pipe(self) -> None:
        """Drop all further output. Rich would exit, but the work must go on when a reader such as `head` leaves."""
        self.quiet = True
        with Path(os.devnull).open("wb") as nowhere:  # or Python's last flush would fail and change the exit status
            os.dup2(nowhere.fileno(), self.file.fileno())


def plain_console(*, stderr: bool = False) -> Console:
    """Make a console that prints text as text, so that a model's `[red]` or `:smile:` stays as it was written."""
    return _PipeSafeConsole(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


STDERR = plain_console(stderr=True)  # shared with the log, whose lines then go above the live one


def name_damaged_cells(problems: list[str]) -> None:
    for problem in problems[:MAX_DAMAGED]:
        STDERR.print(f"Passed over {problem}")
    if len(problems) > MAX_DAMAGED:
        STDERR.print(f"Passed over {len(problems) - MAX_DAMAGED:,} more cells.")


class TerminalProgress:
    def __init__(self) -> None:
        running = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        self._live = Progress(
            *(SpinnerColumn(), MofNCompleteColumn(), TimeElapsedColumn(), running),
            console=STDERR,
            expand=True,
            transient=True,
            disable=not STDERR.is_terminal,
            refresh_per_second=4,
        )
        self._line = self._live.add_task("preparing", total=None)
        self._running: list[str] = []
        self._total = self._done = 0

    def __enter__(self) -> "TerminalProgress":
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.live.stop()

    def planned(self, count: int) -> None:
        self._total += count
        self._redraw()

    def started(self, cell_id: str) -> None:
        self._running.append(cell_id)
        self._redraw()

    def finished(self, cell: Cell) -> None:
        self._done += 1
        if cell.id in self._running:
            self._running.remove(cell.id)
            detail = f"{cell.steps} step{'s' * (cell.steps != 1)}, {cell.seconds:.1f} s"
            detail += ", a rerun" if cell.rerun and not cell.before else ""
            detail += ", reused" if cell.reused else ", partly reused" if cell.reused_replies else ""
            reason = f": {one_line(cell.reason, 160)}" if cell.status == "error" else ""
            line = f"[{self._done}/{self._total}] {cell.status:<5} {cell.id} ({detail}){reason}"
            STDERR.print(line, style=_COLOURS[cell.status])
        self._redraw()

    def _redraw(self) -> None:
        self._live.update(self._line, total=self._total, completed=self._done, description=", ".join(self._running))
