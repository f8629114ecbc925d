"""An experiment as a suite whose tasks are its items, so that the one runner runs it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.contract.chat_setup import Mode
from harness.contract.results import Cell, ExperimentInfo, Run, TaskInfo
from harness.contract.spec import Script
from harness.errors import UsageError, unknown
from harness.run import langfuse
from harness.run.plan import started_otherwise
from harness.run.settings import ExperimentSettings
from harness.suite.experiment import Experiment
from harness.suite.load import Suite, load_experiments
from harness.suite.loaders.dataset import SUFFIXES, DatasetEntry, read_dataset
from harness.suite.task import Task


@dataclass(frozen=True, kw_only=True)
class ItemSuite(Suite):
    name: str
    info: ExperimentInfo
    entries: dict[str, DatasetEntry]

    def task(self, name: str) -> Task:
        if name.lower() in self.tasks:
            return self.tasks[name.lower()]
        if entry := self.entries.get(name.lower()):
            raise UsageError(f'{entry.place} has "skip": true. Remove that, or leave the item out of --items.')
        raise unknown("item", name, self.tasks)

    def describe(self, task: Task) -> TaskInfo:
        entry = self.entries[task.id]
        content = entry.item.model_dump_json(exclude={"note", "skip"}, exclude_defaults=True)
        digest = hashlib.sha256(content.encode()).hexdigest()[:12]
        return TaskInfo(id=task.id, summary=task.summary, digest=digest, source=entry.source)

    def stamped(self, run: Run) -> Run:
        own_modes = all(self.entries[task.id].item.mode for task in run.tasks)
        info = self.info.model_copy(update={"mode": None}) if own_modes else self.info
        return run.model_copy(update={"suite": self.name, "experiment": info})


def item_suite(
    suite: Suite, asked: ExperimentSettings, local: Path, environment: Mapping[str, str], say: Callable[[str], None]
) -> ItemSuite:
    experiment, mode = suite.experiment(asked.name), asked.mode or "adaptive"
    committed = _datasets(suite.folder / "experiments", experiment) if asked.synthetic else []
    found = [entry for path in committed for entry in read_dataset(path, experiment, "synthetic")]
    for path in _datasets(local, experiment):
        found += (private := read_dataset(path, experiment, "local"))
        say(f"Private items from {path}: {len(private)}")
    if unread := _unread(local, suite):
        say(f"Not read, since a dataset is named as in {experiment.id}.jsonl: {', '.join(map(str, unread))}")
    if asked.dataset:
        found += langfuse.managed_items(asked.dataset, experiment, environment, say)
    entries = _by_id(found)
    if skipped := [name for name, entry in entries.items() if entry.item.skip]:
        say(f"Left out, as their dataset says: {', '.join(skipped)}")
    if not (kept := [entry for entry in found if not entry.item.skip]):
        folder, flag = (suite.folder / "experiments", "") if asked.synthetic else (local, ", or drop --no-synthetic")
        raise UsageError(f"{experiment.id} has no items to run. Put some in {folder / experiment.id}.jsonl{flag}.")
    first_of_kind = {entry.item.kind: entry for entry in reversed(kept)}
    tasks = {
        entry.item.id: replace(
            _task(experiment, entry.item.id, entry.item.script(mode), private=entry.source != "synthetic"),
            smoke=first_of_kind[entry.item.kind] is entry,
        )
        for entry in kept
    }
    better = {rate.name: rate.better for rate in experiment.rates}
    info = ExperimentInfo(mode=mode, rates=better, synthetic=asked.synthetic, dataset=asked.dataset)
    return ItemSuite(**vars(replace(suite, tasks=tasks)), name=experiment.id, info=info, entries=entries)


def as_resumed(asked: ExperimentSettings, stored: Run) -> ExperimentSettings:
    """The settings that a stored run was started with. Raises `UsageError` if others are asked for."""
    info = stored.experiment or ExperimentInfo()
    mode: Mode | None = info.mode
    for flag, differs in {
        "--mode": mode and asked.mode not in (None, mode),
        "--no-synthetic": info.synthetic and not asked.synthetic,
        "--langfuse-dataset": asked.dataset not in (None, info.dataset),
    }.items():
        if differs:
            raise started_otherwise(stored, flag)
    return replace(asked, mode=mode, synthetic=info.synthetic, dataset=info.dataset)


def stored_task(suite: Suite, run: Run, cell: Cell, script: Script) -> Task:
    """A stored cell's task. An item's script and label are in its record, so its dataset is not needed."""
    if run.experiment is None:
        return suite.task(cell.task)
    return _task(suite.experiment(run.suite), cell.task, script, private=cell.private)


def _task(experiment: Experiment, name: str, script: Script, *, private: bool) -> Task:
    return Task(
        id=name,
        summary="" if private else f"{script.expected['kind']}: {script.turns[0].text}",
        script=lambda _: script,
        check=experiment.check,
        score=experiment.scores,
        solve=experiment.solve,
        minutes=experiment.minutes,
        max_steps=experiment.max_steps,
        private=private,
    )


def _datasets(folder: Path, experiment: Experiment) -> list[Path]:
    """`NAME.jsonl`, `NAME.more.json` and the like, and the files in a folder `NAME`."""

    def is_named(path: Path) -> bool:
        return path.name.partition(".")[0].lower().replace("_", "-") == experiment.id.replace("_", "-")

    named = filter(is_named, folder.glob("*"))
    files = [file for path in named for file in (path.glob("[!.]*") if path.is_dir() else [path])]
    return sorted(file for file in files if file.suffix.lower() in SUFFIXES)


def _unread(local: Path, suite: Suite) -> list[Path]:
    """What a user put in `_local/` that is no experiment's."""
    if not (theirs := [path for path in sorted(local.glob("[!.]*")) if path.name not in ("runs", "repro")]):
        return []
    read = [path for experiment in load_experiments(suite.folder).values() for path in _datasets(local, experiment)]
    return [path for path in theirs if not any(file.is_relative_to(path) for file in read)]


def _by_id(found: list[DatasetEntry]) -> dict[str, DatasetEntry]:
    entries: dict[str, DatasetEntry] = {}
    for entry in found:
        if (other := entries.setdefault(entry.item.id, entry)) is not entry:
            raise UsageError(f"Two items have one id: {other.place} and {entry.place}. Rename one.")
    return entries
