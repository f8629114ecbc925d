"""Finds the runs that the viewer shows, ended or not. It follows no link, so it never leaves the output folder."""

from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from harness.analysis.formatting import listed, plural, usd, usd_spent
from harness.analysis.regressions.history import Pair, Tracks, by_pair, stored_tracks
from harness.contract.results import Cell, Run
from harness.errors import UsageError
from harness.report.summary import Summary
from harness.report.viewer.trends import RunFigures, run_figures
from harness.store.calibrations import CALIBRATION, apply_calibration
from harness.store.journal import PLAN
from harness.store.layout import Output, load_run
from harness.store.private import withheld
from harness.store.unfinished import OpenCell, RunFollower, is_running

KEPT_RUNS = 2  # in memory, which a comparison needs


class NotFoundError(UsageError):
    """Says that an address names no run, cell or page."""


@dataclass
class ShownRun:
    """Holds a run as the viewer shows it. One that has not ended has no review, and may have open cells."""

    summary: Summary
    state: Literal["ended", "running", "stopped"] = "ended"
    open_cells: dict[str, OpenCell] = field(default_factory=dict)  # by id
    planned: int | None = None

    @property
    def run(self) -> Run:
        return self.summary.run

    @cached_property
    def cells(self) -> dict[str, Cell]:
        """Return every cell by its id: those that have ended, the reruns, the open ones, and last the unavailable."""
        cells = [*self.run.all_cells, *(found.cell for found in self.open_cells.values())]
        return {cell.id: cell for cell in sorted(cells, key=lambda cell: cell.cause == "unavailable")}

    @cached_property
    def cells_by_pair(self) -> dict[Pair, list[Cell]]:
        return by_pair(self.cells.values())

    @cached_property
    def tracks(self) -> Tracks:
        return stored_tracks(self.run)

    def status(self, cell: Cell) -> str:
        if cell.id not in self.open_cells:
            return cell.status
        return "running" if self.open_cells[cell.id].running else "interrupted"

    @property
    def tone(self) -> str:
        return {"running": "running", "stopped": "mixed"}.get(self.state) or self.summary.tone

    @property
    def headline(self) -> str:
        if self.state == "ended":
            return self.summary.headline
        ended = len(self.run.cells)
        count = plural(ended, "cell") if self.planned is None else f"{ended:,} of {plural(self.planned, 'cell')}"
        reruns = f", and {plural(len(self.run.reruns), 'rerun')}" if self.run.reruns else ""
        return f"{self.state.capitalize()}: {count} ended{reruns}"

    @property
    def spend(self) -> str:
        """Write what the run has spent, open cells included, and what it may."""
        spent = usd_spent([attempt for cell in self.cells.values() for attempt in cell.attempts])
        if self.state == "ended" or self.run.max_usd is None:
            return f"Spent: {spent}"
        return f"Spent so far: {spent}, of a budget of {usd(self.run.own_budget)}"

    @property
    def started(self) -> str:
        return f"{self.run.started.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if self.run.started else ""


class ListedRun(NamedTuple):
    id: str
    tone: str
    headline: str
    facts: list[str]
    baseline: str | None = None
    progress: tuple[int, int] | None = None  # the cells that have ended, and those planned
    name: str = ""
    figures: RunFigures | None = None  # once it has ended


class Runs:
    """Reads the runs of one output folder, and reads a run file again only when it has changed."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self._stored = lru_cache(KEPT_RUNS)(self._read_stored)
        self._listed_stored = lru_cache(10_000)(self._list_stored)
        self._follower = lru_cache(32)(self._follow)

    def ids(self) -> list[str]:
        output = self.output
        stored = [name for name in output.run_ids() if output.has_file(output.run_file(name))]
        begun = [plan.parent.name for plan in output.root.glob(f"runs/*/{PLAN}") if output.has_file(plan)]
        return sorted({*stored, *begun}, reverse=True)

    def open(self, run_id: str) -> ShownRun:
        """Return a run as it stands. Raises `UsageError` if there is none or it cannot be read."""
        if run_id not in self.ids():  # so a name from an address is never made into a path
            raise NotFoundError(f"No run {run_id} is in {self.output.root}.")
        if self._has_ended(run_id):
            return self._stored(run_id, self._stored_version(run_id))
        return self._unfinished(run_id)

    def listed(self, run_id: str) -> ListedRun:
        """Describe one of `ids` in a line, which says so if the run cannot be read."""
        try:
            if self._has_ended(run_id):
                return self._listed_stored(run_id, self._stored_version(run_id))
            return _listed(self._unfinished(run_id))
        except (UsageError, OSError) as error:
            return ListedRun(run_id, "error", "This run cannot be read", [str(error)])

    def cell_folder(self, run: Run, cell: Cell) -> Path | None:
        """Return the folder of a cell's last attempt, unless it is private, absent or reached by a link."""
        folder = self.output.cell_folder(run.id, cell)
        return folder if folder and self.output.holds(folder) else None

    def _has_ended(self, run_id: str) -> bool:
        output = self.output
        is_resumed = output.has_file(output.run_folder(run_id) / PLAN) and is_running(output, run_id)
        return not is_resumed and output.has_file(output.run_file(run_id))

    def _stored_version(self, run_id: str) -> tuple[int, int]:
        changed, size = _version(self.output.run_file(run_id))
        calibrations = self.output.root.glob(f"{CALIBRATION}/*.json")
        return changed + sum(_version(path)[0] for path in calibrations if self.output.has_file(path)), size

    def _read_stored(self, run_id: str, version: tuple[int, int]) -> ShownRun:
        run = apply_calibration(load_run(self.output.run_file(run_id)), self.output)
        # A file that was renamed is known by its name, so that its links lead back to it.
        return ShownRun(_summary(run.model_copy(update={"id": run_id})))

    def _list_stored(self, run_id: str, version: tuple[int, int]) -> ListedRun:
        try:
            return _listed(self._stored(run_id, version))
        except UsageError as error:  # remembered too, or a damaged file would be read at every refresh
            return ListedRun(run_id, "error", "This run cannot be read", [str(error)])

    def _follow(self, run_id: str, version: tuple[int, int]) -> RunFollower:
        return RunFollower(self.output, run_id)

    def _unfinished(self, run_id: str) -> ShownRun:
        now = self._follower(run_id, _version(self.output.run_folder(run_id) / PLAN)).snapshot()
        open_cells = {found.cell.id: found for found in now.open_cells}
        return ShownRun(_summary(now.run), "running" if now.running else "stopped", open_cells, now.planned)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _summary(run: Run) -> Summary:
    """A run stores a private cell without its reasons. They are withheld again, whoever wrote the file."""
    run.cells, run.reruns = list(map(withheld, run.cells)), list(map(withheld, run.reruns))
    return Summary(run)


def _listed(shown: ShownRun) -> ListedRun:
    run, summary = shown.run, shown.summary
    models = [summary.label(model.name) for model in summary.models if not model.skipped]
    suite = f"Experiment {run.suite}" if run.experiment else f"Suite {run.suite_name or run.suite}"
    facts = [shown.started, suite, listed(models, 4), plural(len(summary.tasks), summary.noun.lower()), shown.spend]
    progress = (len(run.cells), shown.planned) if shown.state == "running" and shown.planned else None
    figures = run_figures(summary) if shown.state == "ended" else None
    facts, baseline = list(filter(None, facts)), summary.review.baseline
    return ListedRun(run.id, shown.tone, shown.headline, facts, baseline, progress, summary.name, figures)
