"""Keeps the bounded history of each model and task, which each run file hands to the next."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from statistics import median
from typing import TypeVar

from harness.analysis.verdicts import REGRESSED, judge, marks_of
from harness.contract.results import Cell, Run
from harness.contract.review import HistoryEntry, Review, Track

KEPT_HEALTHY = 20
KEPT_REGRESSED = 10  # counted apart, so that a long regression never pushes out what it is compared with

Pair = tuple[str, str]  # a model's name and a task's id
Tracks = dict[Pair, Track]
T = TypeVar("T")


def by_pair(cells: Iterable[Cell]) -> dict[Pair, list[Cell]]:
    """Group cells by their model and task."""
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.model, cell.task].append(cell)
    return dict(groups)


def by_model(cells: Iterable[Cell]) -> defaultdict[str, list[Cell]]:
    """Group cells by their model. A model with no cells gives an empty list."""
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.model].append(cell)
    return groups


def marks_by_pair(run: Run) -> dict[Pair, str]:
    """Return the marks of each pair that has a measured trial, with those of its reruns in lower case."""
    reruns = by_pair(run.reruns)
    marks = {}
    for pair, trials in by_pair(run.cells).items():
        if trial_marks := marks_of(trials):
            marks[pair] = trial_marks + marks_of(reruns.get(pair, [])).lower()
    return marks


def is_whole(run: Run) -> bool:
    """Say whether a run is neither partial nor a shard.

    Any other run is reviewed again once it is resumed or merged, so it stores the history as it found it.
    """
    return run.partial is None and run.shard is None


def stored_tracks(run: Run) -> Tracks:
    """Return the history that is written in a run's file."""
    tracks = run.review.tracks if run.review else []
    return {(track.model, track.task): track for track in tracks}


def history_of(tracks: Tracks, pair: Pair) -> list[HistoryEntry]:
    """Return a pair's earlier results, oldest first."""
    return tracks[pair].history if pair in tracks else []


def spelt_as_in(run: Run, by_name: Mapping[Pair, T]) -> dict[Pair, T]:
    """Key a mapping by this run's spelling of each model and task. The letter case of a name means nothing."""
    models = {model.name.lower(): model.name for model in run.models}
    tasks = {task.id.lower(): task.id for task in run.tasks}
    return {
        (models.get(model.lower(), model), tasks.get(task.lower(), task)): value
        for (model, task), value in by_name.items()
    }


def tracks_before(run: Run, baseline: Run | None) -> Tracks:
    """Return all that the baseline knows, less whatever came from `run` itself before it was resumed."""
    if baseline is None:
        return {}
    known = _tracks_with_seeds(baseline) if baseline.id == run.id else _tracks_after(baseline)
    tracks: Tracks = {}
    for (model, task), track in spelt_as_in(run, known).items():
        history = [entry for entry in track.history if entry.run != run.id]
        if len(history) == len(track.history):
            tracks[model, task] = track if track.model == model else track.model_copy(update={"model": model})
        elif history:
            since = track.since if history[-1].verdict in REGRESSED else None
            tracks[model, task] = Track(model=model, task=task, history=history, since=since)
    return tracks


def _tracks_after(run: Run) -> Tracks:
    """Return the history up to and including a stored run."""
    tracks = _tracks_with_seeds(run)
    return tracks if run.review and is_whole(run) else add_run(tracks, run)


def _tracks_with_seeds(run: Run) -> Tracks:
    """Return a run's stored history. Where an older version noted no seed, take it to be this run's."""
    tracks = stored_tracks(run)
    for pair, track in tracks.items():
        if any(entry.seed is None for entry in track.history):
            history = [_with_seed(entry, run.seed) for entry in track.history]
            tracks[pair] = track.model_copy(update={"history": history})
    return tracks


def _with_seed(entry: HistoryEntry, seed: int) -> HistoryEntry:
    if entry.seed is not None:
        return entry
    passed_trials = [trial for trial, mark in enumerate(entry.marks, 1) if mark in "Pp"]
    return entry.model_copy(update={"seed": seed, "passed_trials": passed_trials})


def with_standing_regressions(baseline: Run, latest: Run) -> Run:
    """Return `baseline` with the regressions that stand in `latest`, unless the baseline has later news of them."""
    tracks = _tracks_after(baseline)
    spelling = {(model.lower(), task): (model, task) for model, task in tracks}
    standing = {}
    for (model, task), track in _tracks_after(latest).items():
        pair = spelling.get((model.lower(), task), (model, task))
        own_history = history_of(tracks, pair)
        is_later = not own_history or own_history[-1].run < track.history[-1].run  # ids sort by time
        if is_later and track.history[-1].verdict in REGRESSED:
            standing[pair] = track
    if not standing:
        return baseline
    review = (baseline.review or Review()).model_copy(update={"tracks": list((tracks | standing).values())})
    # The history now includes the baseline's own results, as that of a whole run does.
    return baseline.model_copy(update={"review": review, "partial": None, "shard": None})


def add_run(tracks: Tracks, run: Run, accepted: Container[Pair] = ()) -> Tracks:
    """Return `tracks` with this run added. A pair that it did not measure is carried over as it was."""
    model_ids = {model.name: model.model_id for model in run.models}
    digests = {task.id: task.digest for task in run.tasks}
    trials, reruns = by_pair(run.cells), by_pair(run.reruns)
    result = dict(tracks)
    for pair, marks in marks_by_pair(run).items():
        model, task = pair
        history = history_of(tracks, pair)
        verdict = judge(history, marks).verdict
        if verdict == "regression" and pair in accepted:
            verdict = "accepted"
        passes = [cell for cell in trials[pair] if cell.status == "pass"]
        passed_reruns = [cell for cell in reruns.get(pair, []) if cell.status == "pass"]
        passed_trials = sorted({cell.values_trial or cell.trial for cell in passes + passed_reruns})
        entry = HistoryEntry(run=run.id, marks=marks, verdict=verdict, seed=run.seed, passed_trials=passed_trials)
        result[pair] = Track(
            model=model,
            task=task,
            history=_bounded([*history, entry]),
            since=(tracks[pair].since or run.id) if verdict in REGRESSED else None,
            model_id=model_ids.get(model),
            image=next((cell.image for cell in trials[pair] if cell.image), run.image),
            digest=digests.get(task, ""),
            cost_usd=_median_cost(passes),
            seconds=median(cell.seconds for cell in passes) if passes else None,
        )
    return result


def _median_cost(cells: list[Cell]) -> float | None:
    """Return the median only if every cost was metered, so that a guess is never reported as a rise."""
    costs = [cell.cost_usd for cell in cells if cell.cost_usd is not None and not cell.cost_estimated]
    return median(costs) if costs and len(costs) == len(cells) else None


def _bounded(history: list[HistoryEntry]) -> list[HistoryEntry]:
    healthy = [index for index, entry in enumerate(history) if entry.verdict not in REGRESSED]
    regressed = [index for index, entry in enumerate(history) if entry.verdict in REGRESSED]
    kept = sorted(healthy[-KEPT_HEALTHY:] + regressed[-KEPT_REGRESSED:])
    return [history[index] for index in kept]
