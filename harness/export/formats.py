"""Lists the formats that `conch-eval export` writes."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness.analysis.formatting import plural
from harness.contract.results import Run
from harness.errors import UsageError
from harness.export.atif import write_atif
from harness.export.junit import render_junit
from harness.export.spreadsheet import write_csv
from harness.report.summary import Summary
from harness.store.files import write_atomically
from harness.store.layout import Output

Warn = Callable[[str], None]


class ExportFormat(NamedTuple):
    place: str  # in the output folder, unless --to is given; `{run}` is the run's id
    write: Callable[[Run, Output, Path, Warn], str]  # says what it wrote


def _junit(run: Run, output: Output, target: Path, warn: Warn) -> str:
    write_atomically(target, render_junit(Summary(run), output))
    return plural(len(run.cells), "cell")


def _atif(run: Run, output: Output, target: Path, warn: Warn) -> str:
    if written := write_atif(run, output, target, warn):
        return plural(written, "trajectory", "trajectories")
    if all(cell.private for cell in run.cells):
        raise UsageError(f"Every item of run {run.id} is private, so it has no trajectory to export.")
    raise UsageError(f"No cell has events in {output.run_folder(run.id)}. Check --out, or choose a --run.")


def _csv(run: Run, output: Output, target: Path, warn: Warn) -> str:
    write_csv(run, output, target, warn)
    return plural(len(run.cells), "cell")


EXPORTS = {
    "csv": ExportFormat("cells.csv", _csv),
    "junit": ExportFormat("junit.xml", _junit),
    "atif": ExportFormat("atif/{run}", _atif),
}
