"""Joins the shards of one run into the run that a single machine would have made."""

import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from harness.analysis.formatting import listed
from harness.analysis.history import by_pair, stored_tracks
from harness.contract.results import Run
from harness.contract.review import Review
from harness.errors import UsageError
from harness.store.layout import Output
from harness.text import one_line

Parts = list[tuple[Path, Run]]

# A shard that started no cell has no image, and `None` agrees with anything.
_SHARED: dict[str, Callable[[Run], object]] = {
    "image": lambda run: run.image,
    "seed": lambda run: run.seed,
    "plan (suite)": lambda run: run.suite,
    "plan (mode)": lambda run: run.mode,
    "plan (number of shards)": lambda run: run.shard and run.shard[1],
    "plan (trials)": lambda run: run.trials,
    "plan (models)": lambda run: ", ".join(sorted(model.name for model in run.models)),
    "plan (tasks)": lambda run: ", ".join(sorted(task.id for task in run.tasks)),
}


def join(parts: Parts) -> Run:
    """The whole run, not yet reviewed."""
    _check_agreement(parts)
    _check_whole(parts)
    runs = sorted((run for _, run in parts), key=lambda run: run.shard or (0, 0))
    first = runs[0]
    available = {model.name: model for run in runs for model in run.models if not model.skipped}
    models = {model.name: place for place, model in enumerate(first.models)}
    tasks = {task.id: place for place, task in enumerate(first.tasks)}
    # A private cell's files stay where its shard left them.
    cells = [
        cell.model_copy(update={"shard_run": run.id}) if cell.private else cell for run in runs for cell in run.cells
    ]
    budgets = [run.max_usd for run in runs]
    stopped = [f"shard {number}: {run.partial}" for number, run in enumerate(runs, 1) if run.partial]
    return first.model_copy(
        update={
            "id": f"{max(run.id for run in runs)}-merged",
            "started": min((run.started for run in runs if run.started), default=None),
            "finished": max((run.finished for run in runs if run.finished), default=None),
            "partial": "; ".join(stopped) or None,
            "image": next((run.image for run in runs if run.image), None),
            "max_usd": None if None in budgets else fmean(budget or 0 for budget in budgets),  # each had 1/N
            "shard": None,
            "inject_key": any(run.inject_key for run in runs),
            "models": [available.get(model.name, model) for model in first.models],
            "cells": sorted(cells, key=lambda cell: (models.get(cell.model, 0), tasks.get(cell.task, 0), cell.trial)),
            "reruns": [cell for run in runs for cell in run.reruns],
            "review": None,
        }
    )


def shared_baseline(parts: Parts) -> Run | None:
    """The history that the shards started from, so that merging needs no other file."""
    names = [run.review.baseline for _, run in parts if run.review and run.review.baseline]
    if not names or parts[0][1].experiment:  # an experiment hands on no history
        return None
    tracks = {pair: track for _, run in parts for pair, track in stored_tracks(run).items()}
    for _, run in parts:  # a pair's reruns were decided by the history that its own shard had
        own = by_pair(run.cells)
        tracks |= {pair: track for pair, track in stored_tracks(run).items() if pair in own}
    return Run(id=max(names), review=Review(tracks=list(tracks.values())))


def copy_cells(parts: Parts, merged: Run, output: Output) -> int:
    """Copies the cells' files from beside each part, for transcripts and `repro`. Counts those not found."""
    absent = 0
    for path, run in parts:
        for cell in (cell for cell in run.all_cells if not cell.private):
            beside = [path.parent / run.id / cell.id, Output(path.parent).run_folder(run.id) / cell.id]
            if folder := next((folder for folder in beside if folder.is_dir() and not folder.is_symlink()), None):
                shutil.copytree(folder, output.run_folder(merged.id) / cell.id, ignore=_links, dirs_exist_ok=True)
            elif cell.attempts:
                absent += 1
    return absent


def _links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]


def _check_agreement(parts: Parts) -> None:
    seen: dict[str, tuple[Path, object]] = {}
    for path, run in parts:
        if run.shard is None:
            raise UsageError(f"{path} is a whole run, not a shard. Give the files of runs made with --shard I/N.")
        values = {what: read(run) for what, read in _SHARED.items()}
        values |= {f"plan (the id of {model.name})": model.model_id for model in run.models}
        values |= {f"plan (the file of the task {task.id})": task.digest for task in run.tasks}
        for what, value in values.items():
            if value is None:
                continue
            other, theirs = seen.setdefault(what, (path, value))
            if theirs != value:
                raise UsageError(
                    f"The shards differ in {one_line(what)}: {other} has {one_line(str(theirs))}, and {path} has "
                    f"{one_line(str(value))}. Run every shard from one checkout, with the same flags and --image."
                )


def _check_whole(parts: Parts) -> None:
    shards = Counter(run.shard for _, run in parts if run.shard)
    total = next(iter(shards))[1]
    if twice := [f"{number}/{total}" for (number, _), times in shards.items() if times > 1]:
        raise UsageError(f"Shard {listed(twice)} is given more than once. Give one file for each shard.")
    if missing := [f"{number}/{total}" for number in range(1, total + 1) if (number, total) not in shards]:
        raise UsageError(f"Missing shard {listed(missing)}. Add its run file, or run it with --shard {missing[0]}.")
    cells = Counter(cell.id for _, run in parts for cell in run.cells)
    if repeated := [name for name, times in cells.items() if times > 1]:
        raise UsageError(
            f"More than one shard holds {listed(repeated, 3)}. Give every shard its models and tasks in one order."
        )
