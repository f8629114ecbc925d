"""Finds the run that `--reuse` names, and in it the recorded replies that each planned cell may be served."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.analysis.formatting import plural
from harness.attempt.setup import CellSetup
from harness.contract.exchange import Exchange
from harness.contract.outcomes import Outcome
from harness.contract.results import Cell, ModelInfo, Run, has_changed
from harness.contract.spec import Role
from harness.errors import UsageError
from harness.gateway.markers import Markers
from harness.gateway.model.reuse import RecordedReply, Reuse, reusable_replies
from harness.gateway.redact import Redactor
from harness.grants.runs import with_private_records
from harness.plan.plan import Plan, PlannedCell
from harness.plan.resolver import ResolvedModel
from harness.plan.resume import Resumed, started_otherwise
from harness.plan.settings import Settings
from harness.store.baseline import last_run
from harness.store.evidence import read_exchanges
from harness.store.history import SuiteKey
from harness.store.layout import Output, load_run

log = logging.getLogger(__name__)

LATEST = "latest"


class ReusedRun(NamedTuple):
    """Holds the run that `--reuse` names, and its file in the output folder that has its cells."""

    run: Run
    file: Path

    @property
    def model_ids(self) -> set[str]:
        """Return each real model that the run asked, its helpers included, as `provider:model-id`."""
        models = [model for model in self.run.models if model.model_id and not model.control]
        helpers = {helper.model for cell in self.run.cells for helper in cell.helpers}
        return helpers | {f"{model.provider}:{model.model_id}" for model in models}


class Recording:
    """Serves a plan's cells from the replies of a stored run."""

    def __init__(self, reused: ReusedRun, plan: Plan, suite: Path | None) -> None:
        self.run = run = reused.run
        self.file = reused.file.resolve()
        root = self.file.parent.parent if self.file.parent.name == "runs" else self.file.parent
        self._output = with_private_records(root, run.id, suite)
        digests = {task.id: task.digest for task in run.tasks}
        self._unedited = {task.id for task in plan.run.tasks if task.digest == digests.get(task.id)}
        self._cells: dict[tuple[str, str, int], Cell] = {}
        for cell in run.cells:
            if cell.attempts:
                self._cells[cell.model, cell.task, cell.trial] = cell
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
            if (
                cell
                and cell.private == planned.task.private
                and (folder := self._output.cell_folder(self.run.id, cell))
            ):
                folders.append(folder)
        return folders

    async def serving(
        self, planned: PlannedCell, setup: CellSetup, markers: Markers, reason_to_skip: Callable[[], Outcome | None]
    ) -> CellSetup:
        """Return the cell's setup with the recorded replies in front of each of its models."""
        folders = self.folders_for(planned)
        if not folders:
            return setup
        records = await asyncio.to_thread(self._read_records, folders, list(setup.upstreams), markers)
        redactor = Redactor(markers.given)
        upstreams: dict[Role, Reuse] = {}
        for role, model in setup.upstreams.items():
            if role == "tested":
                upstreams[role] = Reuse(records[role], model, redactor, reason_to_skip)
            else:
                upstreams[role] = Reuse(records[role], model, redactor)
        return replace(setup, upstreams=upstreams)

    def notice(self, cells: Iterable[PlannedCell]) -> str:
        """Say, before the run starts, how many of its cells have a record."""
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

    def _read_records(
        self, folders: list[Path], roles: list[Role], markers: Markers
    ) -> dict[Role, list[list[RecordedReply]]]:
        records: dict[Role, list[list[RecordedReply]]] = {role: [] for role in roles}
        for folder in folders:
            exchanges: list[Exchange] = []
            try:
                for stored in read_exchanges(folder):
                    exchange, missing = markers.restored(stored)
                    if missing:
                        break
                    exchanges.append(exchange)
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


def find_reused_run(settings: Settings, resumed: Resumed | None, suite: SuiteKey) -> ReusedRun | None:
    """Open the run that `--reuse` names, or the one that a resumed run was reusing. Raises `UsageError`."""
    if resumed:
        found = _reused_before(settings, resumed, suite)
    else:
        found = _named_run(settings.reuse, settings, suite) if settings.reuse else None
    if found is None:
        return None
    run, file = found
    if run.suite != settings.kind:
        raise UsageError(f"Run {run.id} is of {run.suite!r}, not of {settings.kind!r}. Give --reuse a run of the same.")
    return ReusedRun(run, file)


def _named_run(name: str, settings: Settings, suite: SuiteKey) -> tuple[Run, Path]:
    """Load a run that is given as `latest`, an output folder, a run file or an id."""
    path = Path(name)
    if name.lower() == LATEST or (path.is_dir() and not Path(f"{path}.json").is_file()):
        output = Output(settings.out if name.lower() == LATEST else path)
        # Another shard of this very run may have ended already, and holds none of this one's cells.
        run = last_run(output, suite, (None, settings.shard) if settings.shard else None)
        if run is None:
            raise UsageError(f"No run of this suite is in {output.root}, so none can be reused. Leave out --reuse.")
        return run, output.run_file(run.id)
    if path.is_dir():  # a run's own folder, as a shell completes it
        path = Path(f"{path}.json")
    if path.name != name or path.exists() or name.lower().endswith(".json"):
        run = load_run(path)
        kept = Output(path.parent).run_file(run.id)  # the next run replaces a `latest.json`
        return run, kept if kept.exists() else path
    return Output(settings.out).load(name), Output(settings.out).run_file(name)


def _reused_before(settings: Settings, resumed: Resumed, suite: SuiteKey) -> tuple[Run, Path] | None:
    stored, name = resumed.stored.run, settings.reuse
    if stored.reuse is None:
        if name:
            raise started_otherwise(stored, "--reuse")
        return None
    # By now `latest` means another run, so only an id is compared.
    if name and name != stored.reuse and name in Output(settings.out).run_ids():
        raise started_otherwise(stored, "--reuse")
    file = resumed.granted.reuse_file or Output(settings.out).run_file(stored.reuse)
    if name and not file.exists():  # the run was made elsewhere, or that file has moved
        file = _named_run(name, settings, suite)[1]
    if not file.exists() or (run := load_run(file)).id != stored.reuse:
        raise UsageError(f"Run {stored.id} reuses run {stored.reuse}, which is no longer at {file}. Start a new run.")
    return run, file
