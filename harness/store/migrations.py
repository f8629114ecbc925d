"""The one home for reading what earlier releases stored. `tests/released/` holds samples of it.

A new field needs only a default, and a renamed one keeps its stored name as an alias. Anything more is a step here,
which fills in what the older file implies and keeps every value that it has. Older digests are kept as they are, and
`contract.results.has_changed` takes them as unknown.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import AliasChoices, Field

from harness.contract.events import ending
from harness.contract.frames import PROTOCOL
from harness.contract.observed import Observed
from harness.contract.outcomes import RULES, Outcome
from harness.contract.record import Record
from harness.contract.remote import remote_app
from harness.contract.results import Cell, Run
from harness.contract.review import HistoryEntry
from harness.contract.roles import Role
from harness.contract.spec import CellModel, Spec
from harness.store.cell_files import read_connections

if TYPE_CHECKING:
    from harness.store.journal import StoredPlan

log = logging.getLogger(__name__)


def migrate_run(run: Run) -> Run:
    """Bring a run that was just read up to date, in place."""
    if run.partial and "It was interrupted" in run.partial:
        run.interrupted = True
    for track in run.review.tracks if run.review else []:
        if any(entry.seed is None for entry in track.history):
            track.history = [_with_seed(entry, run.seed) for entry in track.history]
    return run


def _with_seed(entry: HistoryEntry, seed: int) -> HistoryEntry:
    if entry.seed is not None:
        return entry
    passed_trials = [trial for trial, mark in enumerate(entry.marks, 1) if mark in "Pp"]
    return entry.model_copy(update={"seed": seed, "passed_trials": passed_trials})


def migrate_for_resume(plan: "StoredPlan") -> "StoredPlan":
    """Forget a plan's images if they speak another protocol, so that today's are built."""
    if plan.protocol == PROTOCOL:
        return plan
    log.warning(
        f"Run {plan.run.id} was started by another version of conch-evals, so its other cells run on today's image. "
        "If you have edited a task since, start a new run instead: the edit may not be noticed."
    )
    run = plan.run.model_copy(update={"image": None, "pushed_image": None, "pushed_images": {}})
    return plan.model_copy(update={"run": run, "images": {}})


class StoredSpec(Spec):
    """Reads a spec of any release."""

    models: dict[Role, CellModel] = Field(validation_alias=AliasChoices("models", "seats"))

    def migrated(self) -> Spec:
        for name, app in self.apps.items():
            if app.remote:  # the bridge's path is that of today's image
                app.args = remote_app(name).args
        return Spec(**dict(self))


def observed_from_cell(cell: Cell, record: Record, folder: Path) -> Observed:
    """Stand in for a missing `observed.json`. An outcome that no check gave is kept as it is."""
    end = ending(record.events)
    refused = any(refusal.by == "gateway" or record.script.refusals_fail for refusal in cell.refusals)
    if RULES[cell.cause].checked and end and record.script.is_checked_after(end.name) and not refused:
        failed = [connection for connection in read_connections(folder) if connection.outcome != "connected"]
        return Observed(record=record, failed_connections=failed, unmarked_secrets=True)
    return Observed(record=record, fault=Outcome(cell.cause, cell.reason))
