"""Reviews a run of tasks: says what differs between each pair's history before the run and after it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harness.analysis.formatting import duration, listed, odds, percent, plural, usd
from harness.analysis.regressions.assessment import Assessment, StandingFalls
from harness.analysis.regressions.history import (
    History,
    Pair,
    Tracks,
    add_run,
    history_before,
    history_of,
    is_whole,
    marks_by_pair,
    spelt_as_in,
)
from harness.analysis.regressions.pairs import ENOUGH_HISTORY, REGRESSED, Diagnosis, count, count_reruns
from harness.analysis.regressions.pools import MIN_PAIRS
from harness.analysis.rules import Rules
from harness.analysis.stats import Tally
from harness.contract.results import Run
from harness.contract.review import (
    EVERY,
    EVERY_MODEL,
    EVERY_TASK,
    FINDING_KINDS,
    Change,
    Finding,
    FindingKind,
    PooledFall,
    Review,
    Track,
)

GROWTH = 1.25  # the factor from which a cost or a time is reported
FLOOR_USD = 0.005
FLOOR_SECONDS = 5
GET_HISTORY = f"One run with --trials {ENOUGH_HISTORY} gives it."
MAX_NAMED = 3  # changes, or pairs, in one finding

Entry = tuple[str, str, str | None]  # of `accepted.json`: a model, a task and perhaps the run that confirmed the fall


def review_tasks(run: Run, baseline: Run | None, rules: Rules) -> Review:
    """Diagnose each model and task against its history, and return the findings with the history to hand on."""
    before = history_before(run, baseline)
    entries = spelt_as_in(run, rules.accepted)
    if not run.shard:  # its results will count under the id of the merged run
        names = [_entry_name(*pair, reason) for pair, reason in entries.items()]
        names += [_entry_name(model, task, reason) for (model, task, _), reason in rules.accepted_falls.items()]
        before = before._replace(accepted_since=dict.fromkeys(names, run.id) | before.accepted_since)
    accepted = {pair: reason for pair, reason in entries.items() if not _has_lapsed(pair, reason, before)}
    after, assessment = add_run(before, run, accepted)
    pooled = FallFindings(run, after, rules.accepted_falls)
    findings = [*pooled.findings(), *_findings(run, before.tracks, after.tracks, assessment, pooled, accepted)]
    review = Review(
        baseline=_baseline_id(run, baseline),
        findings=sorted(findings, key=_urgency),
        warnings=[*_missing_models(run, baseline, before.tracks), *_tasks_that_all_failed(run)],
        notes=[*_changed_conditions(run, after.changes), *pooled.advice(), *_advice(run, after.tracks, entries)],
    )
    return (after if is_whole(run) else before).stored_in(review)


def _entry_name(model: str, task: str, reason: str) -> str:
    return f"{model.lower()} on {task.lower()}: {reason}"


def _has_lapsed(pair: Pair, reason: str, history: History) -> bool:
    """Say whether a pair has been well since its entry was written, so that the entry is not for today's regression."""
    written = history.accepted_since.get(_entry_name(*pair, reason))
    well = [entry.run for entry in history_of(history.tracks, pair) if entry.verdict in ("steady", "fixed", "flaky")]
    return written is not None and any(run >= written for run in well)


def _baseline_id(run: Run, baseline: Run | None) -> str | None:
    if baseline is None:
        return None
    if baseline.id == run.id:  # resumed: the comparison is with whatever it started from
        return baseline.review.baseline if baseline.review else None
    return baseline.id


def _urgency(finding: Finding) -> tuple[int, bool, str, str]:
    of_one_pair = finding.model != EVERY_MODEL and finding.task != EVERY_TASK
    return FINDING_KINDS.index(finding.kind), of_one_pair, finding.model, finding.task


class FallFindings:
    """One finding for each pooled fall, in place of one for each of its pairs."""

    def __init__(self, run: Run, history: History, accepted: Mapping[Entry, str]) -> None:
        self._run = run
        self._history = history
        self._accepted = {(model.lower(), task.lower(), ran): reason for (model, task, ran), reason in accepted.items()}
        self._falls = StandingFalls(history.falls, run.controls)
        self._marks: dict[int, list[str]] = defaultdict(list)  # of each fall's pairs, in this run
        self._regressed: dict[int, list[Pair]] = defaultdict(list)  # those that are also confirmed on their own
        for pair, track in history.tracks.items():
            for place in self._falls.places_over(pair):
                if track.history[-1].run == run.id:
                    self._marks[place].append(track.history[-1].marks)
                if track.since in history.falls[place].runs:
                    self._regressed[place].append(pair)

    def explains(self, pair: Pair) -> bool:
        """Say whether a pooled fall accounts for a pair's health. A regression from another time is its own."""
        track = self._history.tracks[pair]
        falls = [self._history.falls[place] for place in self._falls.places_over(pair)]
        if track.history[-1].verdict in REGRESSED:
            return any(track.since in fall.runs and not fall.ended for fall in falls)
        return bool(falls)

    def findings(self) -> Iterator[Finding]:
        seen = set()
        for place, fall in enumerate(self._history.falls):
            scope = fall.model.lower(), fall.task.lower()
            reason = self._accepted.get((*scope, fall.confirmed))
            if not reason and scope not in seen and (for_any := self._accepted.get((*scope, None))):
                written = self._history.accepted_since.get(_entry_name(*scope, for_any), self._run.id)
                reason = for_any if fall.runs[0] <= written else None  # it is not for a fall that began later
            seen.add(scope)
            if reason and not self._marks[place]:
                continue
            kind, detail = self._kind_and_detail(place, fall, reason)
            model, task = _in_words(fall.model, fall.task)
            yield Finding(kind=kind, model=model, task=task, detail=detail)

    def _kind_and_detail(self, place: int, fall: PooledFall, reason: str | None) -> tuple[FindingKind, str]:
        now = count("".join(self._marks[place]))
        if fall.ended:
            return "fixed", f"Passed {now}, and is back from the fall that began in run {fall.runs[0]}."
        text = _describe(fall)
        if fall.confirmed != self._run.id:
            text += f" It has stood since run {fall.confirmed}"
            text += f", and passed {now} in this one." if now.measured else ", and was not measured in this one."
        if regressed := self._regressed[place]:
            text += f" Also confirmed alone: {listed((' on '.join(pair) for pair in regressed), MAX_NAMED)}."
        if reason:
            return "accepted", f"{text} Accepted: {reason}"
        too_few_to_tell = len(self._marks[place]) < MIN_PAIRS and not now.missed
        return "open" if too_few_to_tell else "regression", text

    def advice(self) -> Iterator[str]:
        """Say how to accept each fall that fails the run, and which entries of `accepted.json` have done their work."""
        failing = {(finding.model, finding.task) for finding in self.findings() if finding.kind == "regression"}
        newest = {(fall.model, fall.task): fall for fall in self._history.falls if not fall.ended}
        for scope, fall in newest.items():
            if _in_words(*scope) in failing:
                entry = {"model": fall.model, "task": fall.task, "confirmed": fall.confirmed, "reason": "WHY"}
                yield f"To accept the fall of {_subject(*scope)}, add to accepted.json: {json.dumps(entry)}"
        standing = {(model.lower(), task.lower()) for model, task in newest}
        models = {EVERY} | {model.name.lower() for model in self._run.models if not model.skipped}
        tasks = {EVERY} | {task.id.lower() for task in self._run.tasks}
        for model, task, confirmed in self._accepted:
            if confirmed is None and (model, task) not in standing and model in models and task in tasks:
                yield f"No fall of {_subject(model, task)} stands: remove it from accepted.json."


def _in_words(model: str, task: str) -> Pair:
    return EVERY_MODEL if model == EVERY else model, EVERY_TASK if task == EVERY else task


def _subject(model: str, task: str) -> str:
    return " on ".join(_in_words(model, task))


def _describe(fall: PooledFall) -> str:
    after = Tally(fall.passed, fall.missed)
    noun = "pair" if fall.model == fall.task == EVERY else "model" if fall.model == EVERY else "task"
    text = (
        f"The pass rate fell from {percent(fall.before)} to {percent(after.rate)} over {plural(fall.pairs, noun)}, "
        f"since run {fall.runs[0]} (passed {after} with reruns; evidence {odds(fall.evidence)})."
    )
    if not fall.changes:
        return f"{text} No model id, image or task is known to have changed then."
    named = [change.removesuffix(".") for change in fall.changes[:MAX_NAMED]]
    if more := len(fall.changes) - len(named):
        named.append(plural(more, "more change"))
    return f"{text} At that time: {'; '.join(change[0].lower() + change[1:] for change in named)}."


def _findings(
    run: Run, before: Tracks, after: Tracks, assessment: Assessment, pooled: FallFindings, accepted: Mapping[Pair, str]
) -> Iterator[Finding]:
    """Report each pair on its own, but for what a pooled fall already says of it."""
    controls = run.controls
    for pair, track in after.items():
        health, diagnosis = track.history[-1].verdict, assessment.diagnoses.get(pair)
        if diagnosis is None:
            if health in REGRESSED and pair not in accepted and not pooled.explains(pair):
                was_measured = any(entry.run == run.id for entry in track.history)
                why = "after this one began" if was_measured else "and not measured in this one"
                detail = f"Confirmed in run {track.since}, {why}."
                yield Finding(kind="open", model=track.model, task=track.task, detail=detail)
            continue
        if health not in ("steady", "failing") and not pooled.explains(pair):
            detail = _explain(diagnosis, track, run.id)
            if health == "accepted":
                detail += f" Accepted: {accepted[pair]}"
            yield Finding(kind=health, model=track.model, task=track.task, detail=detail)
        if pair in before and track.model not in controls:  # a control's time is the machine's
            yield from _growth_findings(before[pair], track)


def _explain(diagnosis: Diagnosis, track: Track, run_id: str) -> str:
    health, before, now = diagnosis.health, diagnosis.before, diagnosis.now
    text = f"Passed {now}"
    if diagnosis.runs_back:
        text += f" in its last {diagnosis.runs_back + 1} runs"
    if reruns := count_reruns(track.history[-1].marks):
        text += f" ({plural(reruns, 'rerun')})"
    if health == "fixed":
        return f"{text}, after missing in run {track.history[-2].run}."
    if before.measured:
        text += f", against {before} before"
    if health == "regression" and track.since != run_id:
        return f"{text}. It has stood since run {track.since}."
    if health == "regression":
        return f"{text} (evidence {odds(diagnosis.evidence)})."
    if health != "unconfirmed":
        return f"{text}."
    if diagnosis.confirmable and diagnosis.wants_rerun:
        return f"{text}. More reruns would settle it, but they were off, out of budget or ending in errors."
    if before.measured < ENOUGH_HISTORY:
        return f"{text}: too little history to confirm it. {GET_HISTORY}"
    return f"{text}: too uneven a history to confirm it in one run. Further misses add to the evidence."


def _growth_findings(old: Track, new: Track) -> Iterator[Finding]:
    if growth := _growth(old.cost_usd, new.cost_usd, FLOOR_USD):
        detail = f"{usd(old.cost_usd)} to {usd(new.cost_usd)} ({growth})."
        yield Finding(kind="costlier", model=new.model, task=new.task, detail=detail)
    if growth := _growth(old.seconds, new.seconds, FLOOR_SECONDS):
        detail = f"{duration(old.seconds or 0)} to {duration(new.seconds or 0)} ({growth})."
        yield Finding(kind="slower", model=new.model, task=new.task, detail=detail)


def _growth(old: float | None, new: float | None, floor: float) -> str | None:
    if old is None or new is None or new <= floor or new < round(old * GROWTH, 9):
        return None
    return f"+{new / old - 1:.0%}" if old else "from nothing"


def _missing_models(run: Run, baseline: Run | None, before: Tracks) -> Iterator[str]:
    if run.shard or run.failed_in:  # it has only a part of each model
        return
    unmeasured = {model for model, _ in before} - {cell.model for cell in run.cells if cell.measured}
    if names := [model.name for model in run.models if not model.control and model.name in unmeasured]:
        yield f"Measured before and missing now: {listed(names)}."
    if baseline:
        dropped = {model.lower() for model, _ in marks_by_pair(baseline)} - {model.name.lower() for model in run.models}
        if names := [model.name for model in baseline.models if not model.control and model.name.lower() in dropped]:
            yield f"Measured in the baseline and missing from this run's plan: {listed(names)}."


def _tasks_that_all_failed(run: Run) -> Iterator[str]:
    if run.shard:  # the other shards hold the rest of each task
        return
    rows = {model.name: model.row or model.name for model in run.models}
    controls = run.controls
    tried_by = defaultdict(set)
    passed = set()
    for (model, task), marks in marks_by_pair(run).items():
        if model not in controls:
            tried_by[task].add(rows.get(model, model))
            if count(marks).passed:
                passed.add(task)
    if tasks := [task for task, models in tried_by.items() if len(models) > 1 and task not in passed]:
        measured = set().union(*tried_by.values())
        who = "Every model" if all(tried_by[task] == measured for task in tasks) else "Every model with a result"
        yield f"{who} failed {listed(tasks)}. Suspect the task or the assistant before the models."


def _changed_conditions(run: Run, changes: Sequence[Change]) -> list[str]:
    """Note each model id, variant, image and task that is not what it was when the pair was last measured."""
    own = [change for change in changes if change.run == run.id]
    notes = list(dict.fromkeys(change.text for change in own if change.task == EVERY))
    if edited := [change.task for change in own if change.task != EVERY]:
        notes.append(f"The task itself changed: {listed(edited)}.")
    return notes


def _advice(run: Run, after: Tracks, accepted: Mapping[Pair, str]) -> Iterator[str]:
    measured, controls = marks_by_pair(run), run.controls
    for model, task in accepted:
        health = after[model, task].history[-1].verdict if (model, task) in measured else None
        if health in ("steady", "fixed"):
            yield f"{model} passes {task}: remove it from accepted.json."
        elif health == "regression":
            yield f"accepted.json has {model} on {task} from before this regression. To accept it, give a new reason."
    history_sizes = []
    for model, task in measured:
        if model not in controls:
            history_sizes.append(sum(len(entry.marks) for entry in after[model, task].history))
    if history_sizes and max(history_sizes) < ENOUGH_HISTORY:
        yield f"Too little history to confirm a regression. {GET_HISTORY}"
