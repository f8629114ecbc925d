"""Reviews a run of tasks: says what differs between each pair's history before the run and after it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harness.analysis.formatting import duration, listed, odds, plural, usd
from harness.analysis.regressions.assessment import Assessment
from harness.analysis.regressions.fall_findings import FallFindings
from harness.analysis.regressions.history import (
    Pair,
    Tracks,
    add_run,
    history_before,
    is_whole,
    marks_by_pair,
    spelt_as_in,
)
from harness.analysis.regressions.pairs import ENOUGH_HISTORY, REGRESSED, Diagnosis, count, count_reruns
from harness.analysis.rules import Rules
from harness.contract.results import Run
from harness.contract.review import EVERY, EVERY_MODEL, EVERY_TASK, FINDING_KINDS, Change, Finding, Review, Track

GROWTH = 1.25  # the factor from which a cost or a time is reported
FLOOR_USD = 0.005
FLOOR_SECONDS = 5
GET_HISTORY = f"One run with --trials {ENOUGH_HISTORY} gives it."


def review_tasks(run: Run, baseline: Run | None, rules: Rules) -> Review:
    """Diagnose each model and task against its history, and return the findings with the history to hand on."""
    before = history_before(run, baseline)
    accepted = spelt_as_in(run, rules.accepted)
    after, assessment = add_run(before, run, accepted)
    pooled = FallFindings(run, after, rules.accepted_falls)
    findings = [*pooled.findings(), *_findings(run, before.tracks, after.tracks, assessment, pooled, accepted)]
    review = Review(
        baseline=_baseline_id(run, baseline),
        findings=sorted(findings, key=_urgency),
        warnings=[*_missing_models(run, baseline, before.tracks), *_tasks_that_all_failed(run)],
        notes=[*_changed_conditions(run, after.changes), *pooled.advice(), *_advice(run, after.tracks, accepted)],
    )
    return (after if is_whole(run) else before).stored_in(review)


def _baseline_id(run: Run, baseline: Run | None) -> str | None:
    if baseline is None:
        return None
    if baseline.id == run.id:  # resumed: the comparison is with whatever it started from
        return baseline.review.baseline if baseline.review else None
    return baseline.id


def _urgency(finding: Finding) -> tuple[int, bool, str, str]:
    of_one_pair = finding.model != EVERY_MODEL and finding.task != EVERY_TASK
    return FINDING_KINDS.index(finding.kind), of_one_pair, finding.model, finding.task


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
    """Describe a rise that is large enough to report."""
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
        if (model, task) in measured and after[model, task].history[-1].verdict in ("steady", "fixed"):
            yield f"{model} passes {task}: remove it from accepted.json, where it would hide the next regression."
    history_sizes = []
    for model, task in measured:
        if model not in controls:
            history_sizes.append(sum(len(entry.marks) for entry in after[model, task].history))
    if history_sizes and max(history_sizes) < ENOUGH_HISTORY:
        yield f"Too little history to confirm a regression. {GET_HISTORY}"
