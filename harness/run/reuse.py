"""Finds, in the run that `--reuse` names, the recorded replies that each planned cell may be served."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.analysis.formatting import plural
from harness.attempt.setup import CellSetup
from harness.contract.events import ending
from harness.contract.exchange import Exchange
from harness.contract.outcomes import Outcome
from harness.contract.results import Cell, ModelInfo, has_changed
from harness.contract.roles import Role
from harness.errors import UsageError
from harness.gateway.markers import Markers
from harness.gateway.model.reuse import RecordedReply, Reuse, reusable_replies
from harness.gateway.redact import Redactor
from harness.grants.runs import with_private_records
from harness.plan.plan import Plan, PlannedCell
from harness.plan.resolver import ResolvedModel
from harness.plan.resume import ReusedRun
from harness.store.cell_files import read_events, read_exchanges, read_judgements

log = logging.getLogger(__name__)


class Recording:
    """Serves a plan's cells from the replies of a stored run."""

    def __init__(self, reused: ReusedRun, plan: Plan) -> None:
        self.run = run = reused.run
        file = reused.file.resolve()
        root = file.parent.parent if file.parent.name == "runs" else file.parent
        self._output = with_private_records(root, run.id, plan.settings.suite)
        digests = {task.id: task.digest for task in run.tasks}
        self._unedited = {task.id for task in plan.header.tasks if task.digest == digests.get(task.id)}
        self._cells = {(cell.model, cell.task, cell.trial): cell for cell in run.cells if cell.attempts}
        self._columns: dict[str, list[ModelInfo]] = {}  # by the name of a column of the new run
        if self._cells and not any(self._output.cell_folder(run.id, cell) for cell in self._cells.values()):
            raise UsageError(
                f"The files of run {run.id} are not in {self._output.run_folder(run.id)}, so it has no reply to reuse. "
                "Copy that folder there too, or leave out --reuse."
            )

    def folders_for(self, planned: PlannedCell) -> list[Path]:
        """Return the folders of the cells whose replies this one may be served, with the likeliest first."""
        if planned.rerun:  # it is run for new evidence
            return []
        # A control plays its task's solution, and an edit to that shows in no request.
        if planned.model.control and planned.task.id not in self._unedited:
            return []
        folders = []
        for column in self._columns_for(planned.model):
            cell = self._cells.get((column.name, planned.task.id, planned.trial))
            # What a model said of a private item must not reach the output folder.
            if cell is None or cell.private != planned.task.private:
                continue
            if folder := self._output.cell_folder(self.run.id, cell):
                folders.append(folder)
        return folders

    async def serving(
        self, planned: PlannedCell, setup: CellSetup, markers: Markers, reason_to_skip: Callable[[], Outcome | None]
    ) -> CellSetup:
        folders = self.folders_for(planned)
        if not folders:
            return setup
        records = await asyncio.to_thread(_read_records, folders, list(setup.upstreams), markers)
        redactor = Redactor(markers.given)
        upstreams: dict[Role, Reuse] = {}
        for role, model in setup.upstreams.items():
            if role == "tested":
                upstreams[role] = Reuse(records[role], model, redactor, reason_to_skip)
            else:
                upstreams[role] = Reuse(records[role], model, redactor)
        judgements = []
        if planned.task.needs_judge and (planned.task.id in self._unedited or not setup.spec.attachments):
            with suppress(UsageError, OSError):  # the judge is then asked again
                judgements = [judgement for folder in folders for judgement in read_judgements(folder)]
        return replace(setup, upstreams=upstreams, judgements=judgements)

    def notice(self, cells: Iterable[PlannedCell]) -> str:
        to_run = [planned for planned in cells if not planned.unavailable]
        recorded = sum(bool(self.folders_for(planned)) for planned in to_run)
        return (
            f"Run {self.run.id} has replies for {recorded:,} of {plural(len(to_run), 'cell')}. "
            "A model is called only from a cell's first request that differs."
        )

    def _columns_for(self, model: ResolvedModel) -> list[ModelInfo]:
        if model.name not in self._columns:
            self._columns[model.name] = _matching_columns(model.info, self.run.models)
        return self._columns[model.name]


async def with_earlier_replies(setup: CellSetup, cell: Cell, folder: Path, markers: Markers) -> CellSetup:
    """Serve a cell the replies that its own earlier attempts were given, so that none is paid for twice."""
    # A reply that the cell could not read is the very reason for this attempt.
    numbers = [attempt.number for attempt in reversed(cell.attempts) if attempt.cause != "unreadable-reply"]
    if not numbers:
        return setup
    folders = [folder.with_name(str(number)) for number in numbers]
    records = await asyncio.to_thread(_read_records, folders, list(setup.upstreams), markers)
    redactor = Redactor(markers.given)
    upstreams = {role: Reuse(records[role], model, redactor, own=True) for role, model in setup.upstreams.items()}
    return replace(setup, upstreams=upstreams)


def _read_records(folders: list[Path], roles: list[Role], markers: Markers) -> dict[Role, list[list[RecordedReply]]]:
    records: dict[Role, list[list[RecordedReply]]] = {role: [] for role in roles}
    for folder in folders:
        exchanges: list[Exchange] = []
        try:
            for stored in read_exchanges(folder):
                exchange, missing = markers.restored(stored)
                if missing:
                    break
                exchanges.append(exchange)
            end = ending(read_events(folder)) if exchanges and exchanges[-1].role == "user" else None
            if end and end.name == "user-failed":  # that reply would only end the cell again
                exchanges.pop()
        except (UsageError, OSError):
            log.warning(f"The replies in {folder} cannot be read, so they are not reused.")
        for role in roles:
            records[role].append(reusable_replies(exchanges, role, Redactor(markers.given)))
    return records


def _matching_columns(new: ModelInfo, recorded: list[ModelInfo]) -> list[ModelInfo]:
    """Return the recorded columns of the same model: the column itself first, and then its row's other variants.

    Two rows may give one id to different servers, so a column must be of the same server, or of the same row where
    that is unknown. Another row's columns count only if the row itself has none.
    """
    same_model = [
        old
        for old in recorded
        if (old.provider, old.model_id, old.control) == (new.provider, new.model_id, new.control)
        and not has_changed(old.server_digest, new.server_digest)
    ]
    columns = [old for old in same_model if (old.row or old.name).lower() == (new.row or new.name).lower()]
    if not columns and new.server_digest:
        columns = [old for old in same_model if old.server_digest == new.server_digest]
    return sorted(columns, key=lambda old: old.name.lower() != new.name.lower())
