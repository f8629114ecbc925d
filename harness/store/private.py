"""Keeps a private item's text, and a model's words about it, inside `_local/`.

The item's files are written there and nowhere else. The one other thing that holds text is the `Cell`, which leaves
for the journal, the terminal and the reports only through `withheld`.
"""

import contextlib
from pathlib import Path

from harness.contract.outcomes import RULES
from harness.contract.results import Cell, Refusal
from harness.errors import UsageError
from harness.paths import BUNDLED
from harness.store.files import read_model, write_atomically

LOCAL = "_local"
WITHHELD = "withheld"
_VERDICT = "verdict.json"


def local_folder(suite: Path | None) -> Path:
    """Return the suite's `_local/`. The default suite may be inside an install, so its is in the current folder."""
    return (Path() if suite is None or suite is BUNDLED else suite) / LOCAL  # `--suite default`, and not its path


def prepare_local_folder(local: Path, out: Path) -> None:
    """Make sure that private records will be neither published nor committed."""
    if local.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"The private records in {local} would be inside the output folder. Choose another --out.")
    if not (local / ".gitignore").exists():
        write_atomically(local / ".gitignore", "*\n")


def withheld(cell: Cell) -> Cell:
    """Return the cell without any text that could quote a private item."""
    if not cell.private:
        return cell
    reason = cell.reason
    if reason and not RULES[cell.cause].reason_is_ours:
        reason = f"{cell.cause} (the reason is private)"
    refusals = [Refusal(by=refusal.by, tool=WITHHELD, reason=WITHHELD) for refusal in cell.refusals]
    checks = [result.model_copy(update={"reason": result.reason and WITHHELD}) for result in cell.checks]
    unsaid = {"question": "", "answer": "", "labels": {}}
    return cell.model_copy(update={"reason": reason, "refusals": refusals, "checks": checks, **unsaid})


def save_verdict(cell: Cell, folder: Path) -> None:
    """Store a private cell with its reasons beside its record, for `show --reveal`."""
    if cell.private:
        with contextlib.suppress(OSError):  # on a full disk the attempt has already said so
            write_atomically(folder / _VERDICT, cell.model_dump_json(indent=1))


def revealed(cell: Cell, folder: Path | None) -> Cell:
    return read_model(folder / _VERDICT, Cell, "a verdict") if folder and (folder / _VERDICT).exists() else cell
