"""Removes old runs from an output folder, but none that a later run or an open regression still needs."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.contract.review import Review
from harness.errors import UsageError
from harness.locks import LOCK, is_held
from harness.store.baseline import locked
from harness.store.history import SuiteHistory, all_histories
from harness.store.journal import PLAN, is_unfinished, stored_plan
from harness.store.layout import Output, load_run
from harness.store.private import LOCAL


@dataclass
class Pruned:
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)


@dataclass
class _Survey:
    stored: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)  # which `--resume` can continue
    with_rates: set[str] = field(default_factory=set)
    needed: dict[str, str] = field(default_factory=dict)  # however old they are, each with the reason
    private_shards: dict[str, set[str]] = field(default_factory=dict)  # whose folders have a merged run's records


def prune(output: Output, keep: int, warn: Callable[[str], None]) -> Pruned:
    """Remove all but the `keep` newest runs, with their private records. What is not known to be a run is left."""
    pruned = Pruned()
    if not (output.root / "runs").is_dir():
        return pruned
    with locked(output):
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
    survey = _Survey()
    for run_id in output.run_ids():
        try:
            run = load_run(output.run_file(run_id))
        except UsageError:
            survey.needed[run_id] = "its file cannot be read"
            continue
        if run.id != run_id:  # a copy that someone gave a name of its own
            continue
        survey.stored.add(run.id)
        survey.private_shards[run.id] = {cell.shard_run for cell in run.cells if cell.shard_run}
        if is_unfinished(run):
            survey.unfinished.add(run.id)
        if any(cell.scores for cell in run.cells) and not (run.partial or run.failed_in):
            survey.with_rates.add(run.id)
    for suite in all_histories(output)[0]:
        for run_id, reason in _needed_by(suite, survey.with_rates):
            if run_id in survey.stored:
                survey.needed.setdefault(run_id, reason)
    _note_runs_that_have_not_ended(output, survey)
    return survey


def _needed_by(suite: SuiteHistory, with_rates: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each run that a suite needs, with the reason. Its history first takes in all that the others hold."""
    unread = suite.unread
    suite.load()
    try:
        if unread:
            suite.save()
    except OSError:  # the disk may be full, which is why the user cleans
        yield from ((head.id, "its suite's history could not take it in") for head, _ in unread if head.failed_in)
    whole = [head for head, _ in reversed(suite.files) if not head.shard]
    yield from ((run.id, "it is its suite's last run") for run in whole[:1])
    for run_id in _runs_of_open_regressions(suite.stored.review):
        yield run_id, "an open regression points to it"
    full = [run for run in whole if not run.failed_in]
    yield from ((run.id, "the runs since then repeat only its misses") for run in full[:1])
    for run_id in {run.mode: run.id for run in reversed(whole) if run.id in with_rates}.values():
        yield run_id, "the next run's rates are compared with it"
    for head, _ in suite.files:
        if head.shard and head.id not in suite.stored.merged:
            yield head.id, "it is a shard that has not been merged"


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
        plan = stored_plan(output, run_id)
        if plan and plan.run.reuse:
            needed.setdefault(plan.run.reuse, f"the unfinished run {run_id} reuses its replies")
    for run_id in sorted(staying | needed.keys()):
        for shard in survey.private_shards.get(run_id, ()):
            needed.setdefault(shard, f"it has the private records of run {run_id}")
    return needed


def _runs_of_open_regressions(review: Review) -> set[str]:
    """Return, for each regression that stands, the last run that passed, the one that confirmed it, and the latest.

    For a pooled fall they are the last run before it, those from its start to its confirming, and the latest.
    """
    runs: set[str] = set()
    for track in review.tracks:
        if track.since:
            passed = [entry.run for entry in track.history if entry.run < track.since and "P" in entry.marks]
            runs.update([*passed[-1:], track.since, track.history[-1].run])
    falls = [fall for fall in review.falls if not fall.ended]
    for fall in falls:
        runs.update(fall.runs)
    confirmed = {fall.confirmed for fall in falls}
    for track in review.tracks if falls else []:
        if track.history[-1].fall in confirmed:
            well = [entry.run for entry in track.history if entry.fall is None]
            runs.update([*well[-1:], track.history[-1].run])
    return runs


def _remove(output: Output, run_id: str) -> None:
    """Remove the run file last. A folder without one would look like a killed run, which `--resume` continues."""
    plan = stored_plan(output, run_id)
    if plan and plan.local and Path(plan.local).name == LOCAL:  # a plan is data, and may name any folder
        _remove_folder(Output(Path(plan.local)).run_folder(run_id))
    _remove_folder(output.run_folder(run_id))
    output.run_file(run_id).unlink(missing_ok=True)


def _remove_folder(folder: Path) -> None:
    if folder.is_symlink():  # what it leads to is not ours
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)
