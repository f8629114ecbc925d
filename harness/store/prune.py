"""Removes old runs from an output folder, but none that a later run or an open regression still needs."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from harness.contract.results import Run
from harness.errors import UsageError
from harness.locks import LOCK, is_held
from harness.store.files import read_model
from harness.store.journal import PLAN, StoredPlan, is_unfinished
from harness.store.layout import Output, load_run


@dataclass
class Pruned:
    """Says which runs were removed, and why each of the older ones that were kept is still needed."""

    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)


@dataclass
class _Survey:
    """Holds what pruning must know of the runs in a folder, by their ids."""

    stored: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)  # which `--resume` can continue
    needed: dict[str, str] = field(default_factory=dict)  # however old they are, each with the reason
    private_shards: dict[str, set[str]] = field(default_factory=dict)  # whose folders have a merged run's records


def prune(output: Output, keep: int, warn: Callable[[str], None]) -> Pruned:
    """Remove all but the `keep` newest runs, with their private records. What is not known to be a run is left."""
    pruned = Pruned()
    if not (output.root / "runs").is_dir():
        return pruned
    # A run holds this lock while it takes over the history and is stored.
    with FileLock(output.root / f".{LOCK}"):
        survey = _survey(output)
        # A run that was killed has no run file. It takes none of the places, and stays while it is among the newest.
        newest = sorted(survey.stored, reverse=True)[:keep]
        every_run = survey.stored | survey.unfinished | survey.needed.keys()
        old = sorted(run_id for run_id in every_run if not keep or (newest and run_id < newest[-1]))
        needed = _with_what_they_use(output, survey, staying=every_run.difference(old) | survey.needed.keys())
        for run_id in old:
            if run_id in needed:
                pruned.kept[run_id] = needed[run_id]
                continue
            try:
                _remove(output, run_id)
                pruned.removed.append(run_id)
            except OSError as error:
                warn(f"Cannot remove {error.filename or run_id}: {error.strerror or error}.")
    return pruned


def _survey(output: Output) -> _Survey:
    """Read the runs one at a time, from the newest."""
    survey = _Survey()
    handed_on: set[tuple[object, ...]] = set()  # each suite, and each mode of it, that a newer run holds the state of
    run_in_full: set[tuple[object, ...]] = set()  # each suite that has a newer run made without `--failed`
    # `latest.json` comes first because a resumed run ends last, though its id is older.
    for path in [output.latest, *map(output.run_file, reversed(output.run_ids()))]:
        try:
            run = load_run(path)
        except UsageError:
            if path != output.latest:
                survey.needed[path.stem] = "its file cannot be read"
            continue
        if path not in (output.latest, output.run_file(run.id)):  # a copy that someone gave a name of its own
            continue
        survey.stored.add(run.id)
        survey.private_shards[run.id] = {cell.shard_run for cell in run.cells if cell.shard_run}
        if is_unfinished(run):
            survey.unfinished.add(run.id)
        suite = (run.suite, run.suite_name)
        if run.shard:
            if suite not in handed_on:
                survey.needed.setdefault(run.id, "it is a shard that has not been merged")
            continue
        if suite not in handed_on:
            handed_on.add(suite)
            survey.needed.setdefault(run.id, "it holds its suite's history")
            for run_id in _runs_of_open_regressions(run):
                if output.run_file(run_id).exists():
                    survey.needed.setdefault(run_id, "an open regression points to it")
        if not run.failed_in and suite not in run_in_full:
            run_in_full.add(suite)
            survey.needed.setdefault(run.id, "the runs since then repeat only its misses")
        gives_rates = any(cell.scores for cell in run.cells) and not (run.partial or run.failed_in)
        if gives_rates and (*suite, run.mode) not in handed_on:
            handed_on.add((*suite, run.mode))
            survey.needed.setdefault(run.id, "the next run's rates are compared with it")
    _note_runs_that_have_not_ended(output, survey)
    return survey


def _note_runs_that_have_not_ended(output: Output, survey: _Survey) -> None:
    for plan in output.root.glob(f"runs/*/{PLAN}"):
        run_id = plan.parent.name
        if not output.run_file(run_id).exists():
            survey.unfinished.add(run_id)
        if is_held(plan.parent / LOCK, wait_seconds=0.5):
            survey.needed[run_id] = "it is still running"


def _with_what_they_use(output: Output, survey: _Survey, staying: set[str]) -> dict[str, str]:
    """Return the runs that are needed, and those whose files the runs that stay read."""
    needed = dict(survey.needed)
    for run_id in sorted(staying & survey.unfinished):
        plan = _plan_of(output, run_id)
        if plan and plan.run.reuse:
            needed.setdefault(plan.run.reuse, f"the unfinished run {run_id} reuses its replies")
    for run_id in sorted(staying | needed.keys()):
        for shard in survey.private_shards.get(run_id, ()):
            needed.setdefault(shard, f"it has the private records of run {run_id}")
    return needed


def _runs_of_open_regressions(run: Run) -> set[str]:
    """Return, for each regression that stands, the last run that passed, the one that confirmed it, and the latest.

    For a pooled fall they are the last run before it, those from its start to its confirming, and the latest.
    """
    runs: set[str] = set()
    for track in run.review.tracks if run.review else []:
        if track.since:
            passed = [entry.run for entry in track.history if entry.run < track.since and "P" in entry.marks]
            runs.update([*passed[-1:], track.since, track.history[-1].run])
    falls = [fall for fall in run.review.falls if not fall.ended] if run.review else []
    for fall in falls:
        runs.update(fall.runs)
    confirmed = {fall.confirmed for fall in falls}
    for track in run.review.tracks if run.review and falls else []:
        if track.history[-1].fall in confirmed:
            well = [entry.run for entry in track.history if entry.fall is None]
            runs.update([*well[-1:], track.history[-1].run])
    return runs


def _remove(output: Output, run_id: str) -> None:
    """Remove the run file last. A folder without one would look like a killed run, which `--resume` continues."""
    plan = _plan_of(output, run_id)
    if plan and plan.local:
        _remove_folder(Output(Path(plan.local)).run_folder(run_id))
    _remove_folder(output.run_folder(run_id))
    output.run_file(run_id).unlink(missing_ok=True)


def _remove_folder(folder: Path) -> None:
    if folder.is_symlink():  # what it leads to is not ours
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


def _plan_of(output: Output, run_id: str) -> StoredPlan | None:
    with suppress(UsageError):
        return read_model(output.run_folder(run_id) / PLAN, StoredPlan, "a run's plan")
    return None
