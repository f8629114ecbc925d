"""Keeps a private item's text, and a model's words about it, inside `_local/`.

The item's files are written there and nowhere else. The one other thing that holds text is the `Cell`, which leaves
for the journal, the terminal and the reports only through `withheld`.
"""

import contextlib
from pathlib import Path

from harness.contract.outcomes import RULES
from harness.contract.results import Cell, Refusal
from harness.errors import UsageError
from harness.store.files import read_model, write_atomically

LOCAL = "_local"
WITHHELD = "withheld"
_VERDICT = "verdict.json"


def local_folder(suite: Path | None) -> Path:
    """In the suite's folder, or for the default suite, which may be inside an install, in the current one."""
    return (suite or Path()) / LOCAL


def prepare(local: Path, out: Path) -> None:
    """Before the first private record is written."""
    if local.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"The private records in {local} would be inside the output folder. Choose another --out.")
    if not (local / ".gitignore").exists():
        write_atomically(local / ".gitignore", "*\n")


def withheld(cell: Cell) -> Cell:
    if not cell.private:
        return cell
    # These reasons are the host's own, and say what to do next.
    impersonal = cell.status == "skipped" or RULES[cell.cause].retry == "stop-run"
    reason = cell.reason if impersonal or not cell.reason else f"{cell.cause} (the reason is private)"
    refusals = [Refusal(by=refusal.by, tool=WITHHELD, reason=WITHHELD) for refusal in cell.refusals]
    return cell.model_copy(update={"reason": reason, "refusals": refusals})


def keep_verdict(cell: Cell, folder: Path) -> None:
    """With its reasons, beside the record, for `show --reveal`."""
    if cell.private:
        with contextlib.suppress(OSError):  # on a full disk the attempt has already said so
            write_atomically(folder / _VERDICT, cell.model_dump_json(indent=1))


def revealed(cell: Cell, folder: Path | None) -> Cell:
    return read_model(folder / _VERDICT, Cell, "a verdict") if folder and (folder / _VERDICT).exists() else cell
