"""The bounded history that each run file hands to the next."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from statistics import median
from typing import TypeVar

from harness.analysis.flips import REGRESSED, judge, marks_of
from harness.contract.results import Cell, Run
from harness.contract.review import Past, Track

KEPT_HEALTHY = 20
KEPT_REGRESSED = 10  # counted apart, so that a long regression never pushes out what it is compared with

Pair = tuple[str, str]  # a model's name and a task's id
Tracks = dict[Pair, Track]
T = TypeVar("T")


def by_pair(cells: Iterable[Cell]) -> dict[Pair, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.model, cell.task].append(cell)
    return dict(groups)


def marks_by_pair(run: Run) -> dict[Pair, str]:
    """The results of each pair that has a measured trial."""
    reruns = by_pair(run.reruns)
    trials = {pair: marks_of(cells) for pair, cells in by_pair(run.cells).items()}
    return {pair: marks + marks_of(reruns.get(pair, [])).lower() for pair, marks in trials.items() if marks}


def is_whole(run: Run) -> bool:
    """Any other run is reviewed again once it is resumed or merged, so it stores the history as it found it."""
    return run.partial is None and run.shard is None


def stored_tracks(run: Run) -> Tracks:
    return {(track.model, track.task): track for track in run.review.tracks} if run.review else {}


def tracks_before(run: Run, baseline: Run | None) -> Tracks:
    """All that the baseline knows, less whatever came from `run` itself before it was resumed."""
    if baseline is None:
        return {}
    tracks = stored_tracks(baseline)
    if baseline.id != run.id and not (baseline.review and is_whole(baseline)):
        tracks = extended(tracks, baseline)
    others: Tracks = {}
    for pair, track in respelt(tracks, run).items():
        history = [past for past in track.history if past.run != run.id]
        if len(history) == len(track.history):
            others[pair] = track if track.model == pair[0] else track.model_copy(update={"model": pair[0]})
        elif history:
            since = track.since if history[-1].verdict in REGRESSED else None
            others[pair] = Track(model=pair[0], task=track.task, history=history, since=since)
    return others


def respelt(by_name: Mapping[Pair, T], run: Run) -> dict[Pair, T]:
    """Keyed by this run's spelling of each model: a name is stored as it was typed, and its case means nothing."""
    spelling = {model.name.lower(): model.name for model in run.models}
    return {(spelling.get(model.lower(), model), task): value for (model, task), value in by_name.items()}


def history_of(tracks: Tracks, pair: Pair) -> list[Past]:
    return tracks[pair].history if pair in tracks else []


def extended(tracks: Tracks, run: Run, accepted: Container[Pair] = ()) -> Tracks:
    """`tracks` with this run added. A pair that it did not measure is carried over as it was."""
    model_ids = {model.name: model.model_id for model in run.models}
    digests = {task.id: task.digest for task in run.tasks}
    cells = by_pair(run.cells)
    result = dict(tracks)
    for pair, marks in marks_by_pair(run).items():
        model, task = pair
        history = history_of(tracks, pair)
        verdict = judge(history, marks).verdict
        if verdict == "regression" and pair in accepted:
            verdict = "accepted"
        passes = [cell for cell in cells[pair] if cell.status == "pass"]
        costs = [cell.cost_usd for cell in passes if cell.cost_usd is not None]
        result[pair] = Track(
            model=model,
            task=task,
            history=_bounded([*history, Past(run=run.id, marks=marks, verdict=verdict)]),
            since=(tracks[pair].since or run.id) if verdict in REGRESSED else None,
            model_id=model_ids.get(model),
            image=next((cell.image for cell in cells[pair] if cell.image), run.image),
            digest=digests.get(task, ""),
            cost_usd=median(costs) if costs and len(costs) == len(passes) else None,
            seconds=median(cell.seconds for cell in passes) if passes else None,
        )
    return result


def _bounded(history: list[Past]) -> list[Past]:
    healthy = [index for index, past in enumerate(history) if past.verdict not in REGRESSED]
    regressed = [index for index, past in enumerate(history) if past.verdict in REGRESSED]
    return [history[index] for index in sorted(healthy[-KEPT_HEALTHY:] + regressed[-KEPT_REGRESSED:])]
