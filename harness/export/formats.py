"""Lists the formats that `conch-eval export` writes."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness.contract.results import Run
from harness.export.atif import write_atif
from harness.export.junit import write_junit
from harness.export.labels import write_labels
from harness.export.spreadsheet import write_csv
from harness.store.layout import Output


class ExportFormat(NamedTuple):
    place: str  # in the output folder, unless --to is given; `{run}` is the run's id
    write: Callable[[Run, Output, Path, Callable[[str], None]], str]  # says what it wrote


EXPORTS = {
    "csv": ExportFormat("cells.csv", write_csv),
    "junit": ExportFormat("junit.xml", write_junit),
    "labels": ExportFormat("labels.csv", write_labels),
    "atif": ExportFormat("atif/{run}", write_atif),
}
