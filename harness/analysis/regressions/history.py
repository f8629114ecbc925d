"""Keeps the bounded history of each model and task, which each run file hands to the next."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from statistics import median
from typing import NamedTuple, TypeVar

from harness.analysis.compact import Compactor, lean
from harness.analysis.formatting import image_changed, model_id_changed, role_changed
from harness.analysis.regressions.assessment import Assessment, Assessor, StandingFalls
from harness.analysis.regressions.pairs import REGRESSED, count, marks_of
from harness.analysis.regressions.pairs import Pair as Pair
from harness.analysis.regressions.pools import Changes, describe_fall
from harness.contract.results import Cell, Run, has_changed
from harness.contract.review import Change, Health, HistoryEntry, PooledFall, Review, Track

KEPT_HEALTHY = 20
KEPT_OLDER = 40  # healthy runs before those, of which only the marks are kept
KEPT_REGRESSED = 20  # counted apart, so that a long regression never pushes out what it is compared with

Tracks = dict[Pair, Track]
T = TypeVar("T")


class History(NamedTuple):
    tracks: Tracks
    falls: list[PooledFall]
    changes: list[Change]
    accepted_since: dict[str, str]

    @classmethod
    def of(cls, review: Review | None) -> "History":
        review = review or Review()
        tracks = {(track.model, track.task): track for track in review.tracks}
        return cls(tracks, review.falls, review.changes, review.accepted_since)

    def stored_in(self, review: Review) -> Review:
        return review.model_copy(update=self._asdict() | {"tracks": list(self.tracks.values())})


def by_pair(cells: Iterable[Cell]) -> dict[Pair, list[Cell]]:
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
    return History.of(run.review).tracks


def history_of(tracks: Tracks, pair: Pair) -> list[HistoryEntry]:
    return tracks[pair].history if pair in tracks else []


def spelt_as_in(run: Run, by_name: Mapping[Pair, T]) -> dict[Pair, T]:
    """Key a mapping by this run's spelling of each model and task. The letter case of a name means nothing."""
    models = {model.name.lower(): model.name for model in run.models}
    tasks = {task.id.lower(): task.id for task in run.tasks}
    return {
        (models.get(model.lower(), model), tasks.get(task.lower(), task)): value
        for (model, task), value in by_name.items()
    }


def history_before(run: Run, baseline: Run | None) -> History:
    """Return all that the baseline knows, less whatever came from `run` itself before it was resumed."""
    if baseline is None:
        return History.of(None)
    known = History.of(baseline.review) if baseline.id == run.id else history_after(baseline)
    # A fall that this run confirmed is weighed again, unless a later run has been compared with it.
    falls = []
    for fall in known.falls:
        if (fall.confirmed != run.id or baseline.id != run.id) and fall.ended in (None, run.id):
            falls.append(fall.model_copy(update={"ended": None}))
    standing, marks = StandingFalls(falls, run.controls), marks_by_pair(run)
    tracks: Tracks = {}
    for (model, task), track in spelt_as_in(run, known.tracks).items():
        history, level = [entry for entry in track.history if entry.run != run.id], standing.level((model, task))
        if len(history) == len(track.history) or _is_superseded(track, run.id, marks.get((model, task)), level):
            tracks[model, task] = track if track.model == model else track.model_copy(update={"model": model})
        elif history:
            history = [_in_fall(entry, level) if entry.fall == run.id else entry for entry in history]
            tracks[model, task] = kept = Track(model=model, task=task, history=history, older=track.older)
            if history[-1].verdict in REGRESSED:
                kept.since, kept.confirmed_at = track.since or history[-1].run, track.confirmed_at
    # The changes of a resumed run stay, since its tracks no longer say what the pairs had before it.
    return known._replace(tracks=tracks, falls=falls)


def _is_superseded(track: Track, run_id: str, marks: str | None, level: str | None) -> bool:
    """Say whether a resumed run's results stay where they are: it adds none, and later runs have had their say."""
    if not any(entry.run == run_id and entry.marks == marks for entry in track.history[:-1]):
        return False
    fails_its_gate = "F" in (marks or "").upper() and (track.since or level)
    return not fails_its_gate


def history_after(run: Run) -> History:
    """Return the history up to and including a stored run."""
    history = History.of(run.review)
    return history if run.against or (run.review and is_whole(run)) else add_run(history, run)[0]


def add_run(before: History, run: Run, accepted: Container[Pair] = ()) -> tuple[History, Assessment]:
    """Return the history with this run added, and the run's assessment. A pair that it did not measure is as it was."""
    marks = marks_by_pair(run)
    for pair in list(marks):
        if any(entry.run == run.id for entry in history_of(before.tracks, pair)):  # see `_is_superseded`
            del marks[pair]
    assessment = Assessor(before.tracks, before.falls, run.controls).assess(marks)
    models, digests = {model.name: model for model in run.models}, {task.id: task.digest for task in run.tasks}
    trials, reruns = by_pair(_evidence(run.cells)), by_pair(_evidence(run.reruns))
    images = {pair: next((cell.image for cell in trials[pair] if cell.image), run.image) for pair in marks}
    judged = {task.id for task in run.tasks if task.judged}
    with_user = {task.id for task in run.tasks if task.has_user}
    changes = [*before.changes, *_changes_in(run, before.tracks, images)]

    falls = []
    for place, fall in enumerate(before.falls):
        ends = place in assessment.recovered and not _began_before(run, fall.confirmed, fall.confirmed_at)
        falls.append(fall.model_copy(update={"ended": run.id}) if ends else fall)
    runs_in_fall: dict[Pair, int] = {}  # how many of a pair's earlier runs belong to a fall that this run confirms
    known_changes = Changes(changes)
    for pool in assessment.fallen:
        falls.append(describe_fall(pool, run.id, known_changes).model_copy(update={"confirmed_at": run.finished}))
        for pair, member in pool.members.items():
            runs_in_fall[pair] = min(len(falls[-1].runs) - 1, len(member.past.recent))
    standing = StandingFalls([fall for fall in falls if not fall.ended], run.controls)

    tracks, compactor = dict(before.tracks), Compactor()
    for pair, diagnosis in list(assessment.diagnoses.items()):
        model, task = pair
        old = before.tracks.get(pair)
        health: Health = "accepted" if diagnosis.health == "regression" and pair in accepted else diagnosis.health
        passes = [cell for cell in trials[pair] if cell.status == "pass"]
        passed_reruns = [cell for cell in reruns.get(pair, []) if cell.status == "pass"]
        entry = HistoryEntry(
            run=run.id,
            marks=marks[pair],
            verdict=health,
            seed=run.seed,
            passed_trials=sorted({cell.values_trial or cell.trial for cell in passes + passed_reruns}),
            fall=standing.level(pair),
        )
        if old and old.since and health == "fixed" and _began_before(run, old.since, old.confirmed_at):
            tracks[pair] = _with_earlier_entry(old, entry, standing.levels(pair))
            del assessment.diagnoses[pair]
            continue
        history = list(old.history) if old else []
        runs_back = max(runs_in_fall.get(pair, 0), diagnosis.runs_back if health in REGRESSED else 0)
        for place in range(len(history) - runs_back, len(history)):
            history[place] = _in_fall(history[place], run.id)
        history, older = bounded([*history, compactor.shared(entry)], old.older if old else "", standing.levels(pair))
        track = Track(
            model=model,
            task=task,
            history=history,
            older=older,
            since=((old and old.since) or run.id) if health in REGRESSED else None,
            confirmed_at=((old and old.confirmed_at) or run.finished) if health in REGRESSED else None,
            model_id=models[model].model_id if model in models else None,
            image=images[pair],
            digest=digests.get(task, ""),
            variant_digest=models[model].variant_digest if model in models else None,
            judge=run.judge if task in judged else None,
            user=run.user if task in with_user and model not in run.controls else None,
            cost_usd=_median_cost(passes),
            seconds=median(cell.seconds for cell in passes) if passes else None,
        )
        tracks[pair] = lean(track)
    return History(tracks, falls, of_kept_runs(changes, tracks), before.accepted_since), assessment


def _began_before(run: Run, confirmed_in: str, confirmed_at: datetime | None) -> bool:
    """Say whether a run may have passed before a regression began, as one that overlaps or is resumed may have."""
    if run.id == confirmed_in:
        return False
    return run.id < confirmed_in or bool(run.started and confirmed_at and run.started < confirmed_at)


def _with_earlier_entry(track: Track, entry: HistoryEntry, levels: Container[str]) -> Track:
    """Put a run's results before the regression that stands."""
    place = len(track.history)
    while place and (track.history[place - 1].verdict in REGRESSED or track.history[place - 1].fall == track.since):
        place -= 1
    entry = entry.model_copy(update={"verdict": "flaky" if count(entry.marks).missed else "steady"})
    history, older = bounded([*track.history[:place], entry, *track.history[place:]], track.older, levels)
    return track.model_copy(update={"history": history, "older": older})


def _evidence(cells: Iterable[Cell]) -> Iterator[Cell]:
    return (cell for cell in cells if cell.is_evidence)


def _in_fall(entry: HistoryEntry, fall: str | None) -> HistoryEntry:
    return entry.model_copy(update={"fall": fall})


def _changes_in(run: Run, before: Tracks, images: Mapping[Pair, str | None]) -> list[Change]:
    """List each model id, variant, image and task that is not what it was when a pair was last measured."""
    models, tasks = {model.name: model for model in run.models}, {task.id: task for task in run.tasks}
    of_models, of_images, edited = {}, {}, {}  # each holds a change once, in the order of the run
    for (name, task), image in images.items():
        old, model = before.get((name, task)), models.get(name)
        if old is None:
            continue
        if model and old.model_id and model.model_id and old.model_id != model.model_id:
            of_models[name, model_id_changed(name, old.model_id, model.model_id)] = True
        if model and has_changed(old.variant_digest, model.variant_digest):
            of_models[name, f"The variant of {name} changed."] = True
        if old.judge and run.judge and old.judge.digest != run.judge.digest:
            of_models[name, role_changed("judge", old.judge, run.judge)] = True
        if old.user and run.user and old.user.digest != run.user.digest:
            of_models[name, role_changed("simulated user", old.user, run.user)] = True
        if old.image and image and old.image != image:
            of_images[name, image_changed(old.image, image)] = True
        if task in tasks and has_changed(old.digest, tasks[task].digest):
            edited[task] = True
    changes = [Change(run=run.id, model=name, text=text) for name, text in of_models | of_images]
    return changes + [Change(run=run.id, task=task, text=f"The task {task} changed.") for task in edited]


def of_kept_runs(changes: Sequence[Change], tracks: Tracks) -> list[Change]:
    if not changes:
        return []
    kept = {entry.run for track in tracks.values() for entry in track.history}
    return [change for change in changes if change.run in kept]


def _median_cost(cells: list[Cell]) -> float | None:
    """Return the median only if every cost was metered, so that a guess is never reported as a rise."""
    costs = [cell.cost_usd for cell in cells if cell.cost_usd is not None and not cell.cost_estimated]
    return median(costs) if costs and len(costs) == len(cells) else None


def bounded(history: list[HistoryEntry], older: str, levels: Container[str]) -> tuple[list[HistoryEntry], str]:
    """Drop the oldest entries, and move the marks of the healthy ones to `older`.

    Each pooled fall that stands, named in `levels`, has its runs counted apart, since the pair is compared with them.
    """
    if len(history) <= min(KEPT_HEALTHY, KEPT_REGRESSED):
        return history, older
    room: dict[str | None, int] = {None: KEPT_HEALTHY}
    kept, dropped = [], []
    for entry in reversed(history):
        is_compared = entry.verdict not in REGRESSED and (entry.fall is None or entry.fall in levels)
        kind = entry.fall if is_compared else "set aside"
        room[kind] = room.get(kind, KEPT_REGRESSED) - 1
        if room[kind] >= 0:
            kept.append(entry)
        elif kind is None:
            dropped.append(entry.marks)
    return kept[::-1], " ".join((older.split() + dropped[::-1])[-KEPT_OLDER:])
