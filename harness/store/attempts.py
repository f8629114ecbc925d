"""Stores and loads what was observed of an attempt."""

import json
from pathlib import Path

from harness.contract.observed import OBSERVED, Observed
from harness.contract.results import Cell
from harness.errors import UsageError
from harness.store.files import read_text
from harness.store.layout import load_record
from harness.store.migrations import observed_from_cell


def save_observed(observed: Observed, folder: Path) -> None:
    (folder / OBSERVED).write_text(observed.model_dump_json(exclude_defaults=True), encoding="utf-8")


def load_observed(folder: Path, cell: Cell) -> Observed:
    record, path = load_record(folder), folder / OBSERVED
    if not path.is_file() or path.is_symlink():
        return observed_from_cell(cell, record, folder)
    try:
        return Observed.model_validate({**json.loads(read_text(path)), "record": record})
    except (ValueError, TypeError, RecursionError):
        raise UsageError(f"{path} is damaged. Run the cell again.") from None
