"""Finds what a run is compared with, and reviews and stores it so that its suite's history loses nothing."""

import logging
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from harness.analysis.formatting import plural
from harness.analysis.regressions.history import History, Pair, add_run, history_after, history_before, is_whole
from harness.analysis.regressions.joining import join, recalled, renamed, with_standing_regressions
from harness.contract.results import Run
from harness.contract.review import Review
from harness.errors import UsageError
from harness.locks import LOCK
from harness.store.history import SuiteHistory, SuiteKey, open_history
from harness.store.journal import stored_plan
from harness.store.layout import Output, load_run
from harness.store.merge import Shards, copy_cells, shared_baseline
from harness.store.misses import Misses, misses_after
from harness.store.unfinished import RunFollower

log = logging.getLogger(__name__)


class Reviewer(Protocol):
    """Is `analysis.review.review`, with the suite's rules and the gates' flags already given."""

    def __call__(self, run: Run, baseline: Run | None, *, earlier: Iterable[Run]) -> Review: ...


def find_baseline(output: Output, path: Path | None, run: Run, folder: Path | None = None) -> Run | None:
    """Return the run file at `path`, or else the last run of the suite in `folder`, with the history to compare with.

    A file that is named keeps the regressions that stand in the output folder, so that using it once forgets none.
    """
    named = load_run(path) if path else None
    if named and named.suite != run.suite:
        raise UsageError(
            f"{path} is a run of {named.suite!r}, not of {run.suite!r}. Give a baseline of the same suite."
        )
    # Naming a baseline is the way past a run file that cannot be read.
    suite = _history_for(output, run, folder, strict=not named and not run.by_rates_alone)
    if suite.notice and not named:
        log.warning(suite.notice)
    return _baseline(suite, run, named)


def store_run(output: Output, run: Run, folder: Path | None, review: Reviewer, named: Run | None = None) -> None:
    """Review a run and store it. `named` is what `find_baseline` gave for a file. Raises `OSError`."""
    with locked(output):  # another run may have ended since this one began
        suite = _history_for(output, run, folder)
        run.review = review(run, _baseline(suite, run, named), earlier=suite.runs())
        if named and not run.by_rates_alone:
            in_folder = history_before(run, _carrying(named, suite.history))
            run.review = join(in_folder, History.of(run.review), last=run.id).stored_in(run.review)
        _save(suite, run, suite.history if run.shard or run.by_rates_alone else history_after(run))


def store_apart(output: Output, run: Run, folder: Path | None, review: Review) -> None:
    """Store a run that adds nothing to the history. It hands that on unchanged, as any `latest.json` must."""
    with locked(output):
        suite = _history_for(output, run, folder)
        run.review = suite.history.stored_in(review)
        _save(suite, run, suite.history)


def store_merged(output: Output, run: Run, shards: Shards, folder: Path | None, review: Reviewer) -> None:
    """Review a merged run against its shards' history and the output folder's, and store it. Raises `OSError`."""
    output.create()
    absent = copy_cells(shards, run, output)
    with locked(output):
        suite = _history_for(output, run, folder)
        carried = shared_baseline(shards)
        baseline = carried or _baseline(suite, run, None)
        history = join(suite.history, history_after(carried)) if carried else suite.history
        # The run replaces such results as a resumed one does. They keep their id, since other run files have it.
        counted = _counted_already(shards, history, suite.stored.merged)
        if baseline:
            baseline = _carrying(baseline, renamed(history, {pair: (old, run.id) for pair, old in counted.items()}))
        run.review = review(run, baseline, earlier=suite.runs())
        old_ids = {pair: (run.id, old) for pair, old in counted.items()}
        history = renamed(history_after(run), old_ids) if not run.by_rates_alone else history
        if is_whole(run):
            run.review = history.stored_in(run.review)
        if absent:
            run.review.notes.append(
                f"The files of {plural(absent, 'cell')} were not beside their shard's run file, so they have no "
                "transcript and no repro. Merge again with each shard's whole output folder in place."
            )
        _save(suite, run, history)


def _counted_already(shards: Shards, history: History, merged: Mapping[str, str]) -> dict[Pair, str]:
    """Return the id under which each pair's results count, if its shard was a baseline or was merged before."""
    shard_of = {(cell.model.lower(), cell.task.lower()): shard.id for _, shard in shards for cell in shard.cells}
    counted = {}
    for (model, task), track in history.tracks.items():
        pair = model.lower(), task.lower()
        for entry in track.history if pair in shard_of else ():
            if entry.run in (shard_of[pair], merged.get(shard_of[pair])):
                counted[pair] = entry.run
    return counted


def last_run(output: Output, key: SuiteKey, shards: Container[tuple[int, int] | None] | None = None) -> Run | None:
    """Return the suite's run that ended last. With `shards` only those count, where `None` is a whole run."""
    runs = open_history(output, key, strict=True).runs(shards, edits=True)
    return next((run for run in runs if run.cells or not run.against), None)


def find_misses(output: Output, key: SuiteKey, *, for_shard: bool) -> Misses:
    """Return what `--failed` runs. Shards must all start from one plan, so none of them counts another's results."""
    suite = open_history(output, key, strict=True)
    misses = suite.stored.misses
    for head, path in () if for_shard else suite.files:
        is_newer = suite.stored.misses is None or head.id > suite.stored.misses.run.id
        if head.shard and is_newer and head.id not in suite.stored.merged:
            misses = misses_after(misses, load_run(path))
    if misses is None:
        what = "whole run" if for_shard else "run"
        raise UsageError(
            f"No {what} of this suite in {output.root} has a result. Leave out --failed, or check --out and --suite."
        )
    return misses


def locked(output: Output) -> FileLock:
    return FileLock(output.root / f".{LOCK}")


def _history_for(output: Output, run: Run, folder: Path | None, *, strict: bool = False) -> SuiteHistory:
    key = SuiteKey(run.suite, run.suite_name, run.own_suite, folder)
    suite = open_history(output, key, {task.id: task.digest for task in run.tasks}, strict=strict)
    if run.id in suite.stored.runs and not (run.shard or run.against):  # it is resumed
        as_stored = run  # if the disk filled before its run file was written
        with suppress(UsageError):
            as_stored = load_run(output.run_file(run.id))
        suite.stored.review = recalled(suite.history, run.id, history_after(as_stored)).stored_in(Review())
    if not (run.by_rates_alone or run.shard):  # shards must all start from one history
        _take_in_killed_runs(suite, run, folder)
    return suite


def _take_in_killed_runs(suite: SuiteHistory, run: Run, folder: Path | None) -> None:
    """Add what was journalled by each run that died since the last in the history. Resuming one replaces that."""
    output, newest = suite.output, max(suite.stored.runs, default="")
    own_folder = str(folder.resolve()) if folder and run.own_suite else None
    for run_id in sorted(path.name for path in output.root.glob("runs/*/") if newest < path.name < run.id):
        plan = stored_plan(output, run_id)
        is_of_this_suite = plan and (plan.run.suite, plan.suite) == (run.suite, own_folder)
        if plan and is_of_this_suite and not (plan.run.shard or plan.run.against):
            with suppress(UsageError, OSError):
                killed = RunFollower(output, run_id).snapshot()
                if not killed.running and any(cell.measured for cell in killed.run.cells):
                    suite.add(killed.run, add_run(suite.history, killed.run)[0])


def _baseline(suite: SuiteHistory, run: Run, named: Run | None) -> Run | None:
    if run.by_rates_alone:  # it has no history, and its review picks an earlier run in the same mode
        return named
    if named:
        return _carrying(named, with_standing_regressions(history_after(named), suite.history))
    last = next(suite.runs(shards=[None]), None)
    if last is None and suite.stored.misses:  # the history has outlived the run files
        last = suite.stored.misses.run
    if last is None and suite.history.tracks:  # a run with `--against` has brought it here
        last = next(suite.runs(edits=True), None)
    return _carrying(last, suite.history) if last else None


def _carrying(run: Run, history: History) -> Run:
    """Return a run that hands on this history, which includes its own results as that of a whole run does."""
    return run.model_copy(update={"review": history.stored_in(run.review or Review()), "partial": None, "shard": None})


def _save(suite: SuiteHistory, run: Run, history: History) -> None:
    """The run file comes last. Until it is there `--resume` finds the run, which then replaces its own results."""
    suite.add(run, history)
    suite.save()
    suite.output.save(run)
