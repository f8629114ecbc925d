"""What a run notes before its first cell: its plan, its images, and the folders that it uses."""

from pathlib import Path

from pydantic import BaseModel

from harness.contract.results import Run
from harness.errors import UsageError
from harness.paths import BUNDLED
from harness.run.private import local_folder
from harness.store.files import read_model
from harness.store.layout import Output

START = "start.json"


class Start(BaseModel):
    run: Run  # with no cells
    images: dict[str, str]  # by program or agent; the default one's is the empty name
    suite: str | None = None  # the folder, unless it is the default suite
    local: str | None = None  # the folder of private records, if the run has any


def read_start(folder: Path) -> Start:
    return read_model(folder / START, Start, "a run's plan")


def stored_suite(output: Output, run: Run) -> Path:
    """The folder of the suite that a run used. The default one never stands in for another."""
    if not run.own_suite:
        return BUNDLED
    folder = output.run_folder(run.id)
    if (folder / START).exists() and (suite := read_start(folder).suite) and Path(suite).is_dir():
        return Path(suite)
    raise UsageError(f"Run {run.id} was made with a suite of its own. Give that folder with --suite.")


def with_private_records(out: Path, run_id: str, suite: Path | None) -> Output:
    """The output folder and the `_local/` that the run used, for the commands that may read a private cell."""
    start = Output(out).run_folder(run_id) / START
    stored = read_start(start.parent).local if start.exists() else None
    return Output(out, Path(stored) if stored and Path(stored).is_dir() else local_folder(suite))
