"""Knows the paths of the output folder, and finds the runs and cells in it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from harness.contract.record import Record
from harness.contract.results import Cell, Run
from harness.contract.spec import Spec
from harness.errors import UsageError, unknown
from harness.paths import DEFAULT_OUT, inside
from harness.store.cell_files import read_events, read_received, read_state, read_tools, read_workspace
from harness.store.files import read_model, replacing
from harness.store.migrations import StoredSpec, migrate_run
from harness.store.run_file import read_streamed, write_streamed
from harness.text import one_line

SPEC = "spec.json"
RUN_FORMAT = 1
PRIVATE = 0o700
# What the commands write in the root, less any suffix.
_OWN_NAMES = {"runs", "latest", "report", "lock", "cells", "junit", "atif", "labels", "repro", "verify", "audit"}
_OWN_NAMES |= {"calibration"}


class LaterFormatError(UsageError):
    """Says that a run file was written by a later version."""


class _RunFileHead(BaseModel):
    """Holds the field that a run file of any format has."""

    format: int


@dataclass(frozen=True)
class Output:
    root: Path
    local: Path | None = None  # `_local/`. Reports and exports are never given it, so they cannot read a private cell.

    @property
    def latest(self) -> Path:
        return self.root / "latest.json"

    def holds(self, path: Path) -> bool:
        """Say whether a path under the root is really there: no part of it is a link, which could lead anywhere."""
        real_root = Path(os.path.realpath(self.root))
        return path.exists() and Path(os.path.realpath(path)) == real_root / path.relative_to(self.root)

    def has_file(self, path: Path) -> bool:
        return self.holds(path) and path.is_file()

    def own(self, path: Path) -> Path:
        """Return a path to read or write. Raises `UsageError` if a link leads it out, as a downloaded folder's may."""
        if not any(root and inside(root, path.absolute()) for root in (self.root, self.local)):
            raise UsageError(f"{path} leads outside {self.root}. A run may use no file but its own, so remove it.")
        return path

    def run_file(self, run_id: str) -> Path:
        return self.root / "runs" / f"{run_id}.json"

    def run_folder(self, run_id: str) -> Path:
        return self.root / "runs" / run_id

    def attempt_folder(self, run_id: str, cell_id: str, number: int) -> Path:
        return self.run_folder(run_id) / cell_id / str(number)

    def cell_folder(self, run_id: str, cell: Cell) -> Path | None:
        """Return the folder of the attempt that gave the verdict, if the cell was started and it is here."""
        root = self.local if cell.private else self.root
        if not cell.attempts or root is None:
            return None
        folder = Output(root).attempt_folder(cell.shard_run or run_id, cell.id, cell.attempts[-1].number)
        return folder if (folder / SPEC).exists() and inside(root, (folder / SPEC).absolute()) else None

    def require_cell_folder(self, run_id: str, cell: Cell) -> Path:
        """Return a cell's folder, or raise `UsageError` with the reason why it has none."""
        if folder := self.cell_folder(run_id, cell):
            return folder
        if not cell.attempts:
            raise UsageError(f"{cell.id} was never started, so it has no record. {one_line(cell.reason)}")
        if cell.private:
            raise UsageError(f"{cell.id} is private, and its files are not in {self.local}. Run this where they are.")
        raise UsageError(f"The files of {cell.id} are not in {self.run_folder(run_id)}. Copy that folder here too.")

    def find_cell(self, name: str, run_id: str | None = None) -> tuple[Run, Cell]:
        """Find a cell by id, or as `MODEL.TASK` for the first trial, in a run or else the latest that has it."""
        first = self.load(run_id)
        for run in chain([first], () if run_id else map(self.load, reversed(self.run_ids()))):
            for cell in run.all_cells:
                if cell.id.lower() in (name.strip().lower(), f"{name.strip().lower()}.1"):
                    return run, cell
        raise unknown("cell", name, [cell.id for cell in first.cells])

    def run_ids(self) -> list[str]:
        """List the stored runs, oldest first."""
        return sorted(path.stem for path in (self.root / "runs").glob("[!.]*.json"))

    def runs_of(self, suite: str) -> Iterator[Run]:
        """Yield a suite's runs, newest first, and pass over any that cannot be read."""
        for run_id in reversed(self.run_ids()):
            with suppress(UsageError):
                if (run := load_run(self.run_file(run_id))).suite == suite:
                    yield run

    def load(self, run_id: str | None = None) -> Run:
        if run_id is None or run_id == "latest":
            if not self.latest.exists():
                raise UsageError(f"No run is stored in {self.root}. Make one with `conch-eval run`, or pass --out.")
            return load_run(self.latest)
        if run_id not in self.run_ids():
            raise unknown("run", run_id, reversed(self.run_ids()))
        return load_run(self.run_file(run_id))

    def create(self) -> None:
        """Make the folder, for this user alone. Once it has a history, its permissions are the user's to change."""
        folders = [self.own(self.root / "runs"), self.own(self.root / "history")]
        if (self.root / "history").exists():
            return
        self.root.mkdir(mode=PRIVATE, parents=True, exist_ok=True)
        names = {path.name.lstrip(".").partition(".")[0] for path in self.root.iterdir()}
        if names <= _OWN_NAMES or self.root.name == DEFAULT_OUT.name:
            folders.append(self.root)  # a folder with other files, such as a project's, is not ours to close
        for folder in folders:
            folder.mkdir(mode=PRIVATE, exist_ok=True)
            with suppress(OSError):  # it may be another user's, or on a file system with no permissions
                if not folder.is_symlink():
                    folder.chmod(PRIVATE)

    def replacing(self, path: Path) -> AbstractContextManager[BinaryIO]:
        """Replace a file of the root. It is private itself if `runs/` is and the root could not be."""
        return replacing(path, private=_is_private(self.root / "runs") and not _is_private(self.root))

    def save(self, run: Run) -> None:
        """Store a run, and make it the latest. The run file comes last, since it is what ends a run for `--resume`."""
        with replacing(self.run_file(run.id)) as file:
            write_streamed(run, file)
            file.seek(0)
            with self.replacing(self.latest) as latest:
                shutil.copyfileobj(file, latest)


def _is_private(folder: Path) -> bool:
    return folder.is_dir() and folder.stat().st_mode & 0o777 == PRIVATE


def load_run(path: str | Path) -> Run:
    """Read a run file. Raises `HarnessError` if it is missing, damaged, of a later format, or some other JSON."""
    try:
        run = read_streamed(Path(path), Run, "a run file")
    except UsageError:
        _refuse_later_format(Path(path))
        raise
    for field in ("format", "models", "tasks", "cells"):  # they have defaults, but every version writes them
        if field not in run.model_fields_set:
            raise UsageError(f'{path} is not a run file: it has no "{field}".')
    return migrate_run(run)


def _refuse_later_format(path: Path) -> None:
    try:
        found = read_model(path, _RunFileHead, "a run file").format
    except UsageError:
        return
    if found > RUN_FORMAT:
        raise LaterFormatError(
            f"{path} is a run file of format {found}, and this version reads format {RUN_FORMAT}. "
            "Upgrade conch-evals to read it."
        ) from None


def load_spec(folder: Path) -> Spec:
    return read_model(folder / SPEC, StoredSpec, "a cell's spec").migrated()


def load_record(folder: Path) -> Record:
    """Read all that a check may see of a stored attempt."""
    workspace = read_workspace(folder)
    return Record(
        script=load_spec(folder).script,
        events=read_events(folder),
        state=read_state(folder),
        received=read_received(folder),
        tools=read_tools(folder),
        after=workspace.after,
        files=workspace.files,
        services=workspace.services,
    )
