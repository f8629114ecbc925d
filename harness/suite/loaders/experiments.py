"""Loads an experiment as a suite whose tasks are its items, so that the one runner runs it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from harness.contract.results import ExperimentInfo, Run
from harness.contract.spec import Mode
from harness.errors import UsageError
from harness.suite.digests import digest_of
from harness.suite.experiment import Experiment
from harness.suite.load import Suite
from harness.suite.loaders.dataset import SUFFIXES, DatasetEntry, managed_items, read_dataset
from harness.suite.task import Origin, Task

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ExperimentSuite(Suite):
    noun: ClassVar[str] = "item"

    experiment_id: str
    info: ExperimentInfo
    entries: dict[str, DatasetEntry]  # skipped ones too

    def task(self, name: str) -> Task:
        entry = self.entries.get(name.lower())
        if entry and entry.item.skip:
            raise UsageError(f'{entry.place} has "skip": true. Remove that, or leave the item out of --items.')
        return super().task(name)

    def run_kind(self, tasks: Sequence[Task]) -> tuple[str, ExperimentInfo | None]:
        """Return the experiment's id and how it is run. A run has no mode if each item has its own."""
        own_modes = all(self.entries[task.id].item.mode for task in tasks)
        return self.experiment_id, self.info.model_copy(update={"mode": None}) if own_modes else self.info


def load_items(
    suite: Suite, name: str, asked: ExperimentInfo, local: Path, variables: Mapping[str, str]
) -> ExperimentSuite:
    """Read an experiment's items from the suite, from the private folder `local`, and from Langfuse."""
    experiment = suite.experiment(name)
    found = []
    if asked.synthetic:
        for path in _datasets(suite.folder / "experiments", experiment):
            found += read_dataset(path, experiment, "synthetic")
    found += _private_items(suite, experiment, local)
    if asked.dataset:
        found += managed_items(asked.dataset, experiment, variables)
    entries = _by_id(found)

    skipped = [entry.item.id for entry in found if entry.item.skip]
    if skipped:
        log.info(f"Left out, as their dataset says: {', '.join(skipped)}")
    if len(skipped) == len(found):
        folder, flag = (suite.folder / "experiments", "") if asked.synthetic else (local, ", or drop --no-synthetic")
        raise UsageError(f"{experiment.id} has no items to run. Put some in {folder / experiment.id}.jsonl{flag}.")

    mode = asked.mode or "adaptive"
    tasks: dict[str, Task] = {}
    kinds: set[str] = set()
    for entry in found:
        if not entry.item.skip:
            tasks[entry.item.id] = _item_task(experiment, entry, mode, smoke=entry.item.kind not in kinds)
            kinds.add(entry.item.kind)
    info = asked.model_copy(update={"mode": mode, "rates": {rate.name: rate.better for rate in experiment.rates}})
    return ExperimentSuite(**vars(replace(suite, tasks=tasks)), experiment_id=experiment.id, info=info, entries=entries)


def stored_tasks(suite: Suite, run: Run) -> dict[str, Task]:
    """Return the tasks that check a stored run's cells today, by id. One that the suite no longer has is left out.

    An item's script and label are in its record, so its dataset is not needed.
    """
    if run.experiment is None:
        return {task.id: task for task in suite.playable.values()}
    task = suite.experiment(run.suite).as_task()
    return {cell.task: task for cell in run.all_cells}


def _item_task(experiment: Experiment, entry: DatasetEntry, mode: Mode, *, smoke: bool) -> Task:
    item, private = entry.item, entry.source != "synthetic"
    script = item.script(mode)
    content = item.model_dump_json(exclude={"note", "skip"}, exclude_defaults=True)
    return replace(
        experiment.as_task(),
        id=item.id,
        summary="" if private else f"{item.kind}: {item.query}",
        script=lambda _: script,
        smoke=smoke,
        origin=Origin(digest_of(content, experiment.digest), entry.source, fixed_script=True),
    )


def _private_items(suite: Suite, experiment: Experiment, local: Path) -> list[DatasetEntry]:
    found = []
    for path in _datasets(local, experiment):
        entries = read_dataset(path, experiment, "local")
        log.info(f"Private items from {path}: {len(entries)}")
        found += entries
    datasets = [path for other in suite.experiments.values() for path in _datasets(local, other)]
    unread = []
    for path in sorted(local.glob("[!.]*")):
        if path.name not in ("runs", "repro") and not any(file.is_relative_to(path) for file in datasets):
            unread.append(str(path))
    if unread:
        log.info(f"Not read, since a dataset is named as in {experiment.id}.jsonl: {', '.join(unread)}")
    return found


def _datasets(folder: Path, experiment: Experiment) -> list[Path]:
    """List `NAME.jsonl`, `NAME.more.json` and the like, and the files in a folder `NAME`."""
    files: list[Path] = []
    for path in folder.glob("*"):
        if path.name.partition(".")[0].lower().replace("_", "-") == experiment.id.replace("_", "-"):
            files += path.glob("[!.]*") if path.is_dir() else [path]
    return sorted(file for file in files if file.suffix.lower() in SUFFIXES)


def _by_id(found: list[DatasetEntry]) -> dict[str, DatasetEntry]:
    entries: dict[str, DatasetEntry] = {}
    for entry in found:
        other = entries.setdefault(entry.item.id, entry)
        if other is not entry:
            raise UsageError(f"Two items have one id: {other.place} and {entry.place}. Rename one.")
    return entries
