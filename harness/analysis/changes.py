"""What differs between the history before a run and after it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from harness.analysis.flips import ENOUGH_HISTORY, REGRESSED, Judgement, count, judge
from harness.analysis.formatting import HEADINGS, duration, image_changed, listed, model_id_changed, plural, usd
from harness.analysis.history import Pair, Tracks, history_of, marks_by_pair, respelt
from harness.analysis.stats import chance_of_fall
from harness.contract.results import Run
from harness.contract.review import Finding, Track

GROWTH = 1.25
FLOOR_USD = 0.005
FLOOR_SECONDS = 5
ORDER = list(HEADINGS)
GET_HISTORY = f"One run with --trials {ENOUGH_HISTORY} gives it."


def findings(run: Run, before: Tracks, after: Tracks, accepted: Mapping[Pair, str]) -> list[Finding]:
    measured = marks_by_pair(run)
    controls = run.controls
    found = []
    for pair, track in after.items():
        verdict = track.history[-1].verdict
        if pair in measured:
            if verdict not in ("steady", "failing"):
                detail = _explain(judge(history_of(before, pair), measured[pair]), track, run.id)
                reason = f" Accepted: {accepted[pair]}" if verdict == "accepted" else ""
                found.append(Finding(kind=verdict, model=track.model, task=track.task, detail=detail + reason))
            if pair in before and track.model not in controls:  # a control's time is the machine's
                found += _growth(before[pair], track)
        elif verdict in REGRESSED and pair not in accepted:
            detail = f"Confirmed in run {track.since}, and not measured in this one."
            found.append(Finding(kind="open", model=track.model, task=track.task, detail=detail))
    return sorted(found, key=lambda finding: (ORDER.index(finding.kind), finding.model, finding.task))


def _explain(judgement: Judgement, track: Track, run_id: str) -> str:
    verdict, before, now = judgement.verdict, judgement.before, judgement.now
    reruns = sum(map(str.islower, track.history[-1].marks))
    text = f"Passed {now}"
    if now.measured > len(track.history[-1].marks):
        text += " since its last pass"
    if reruns:
        text += f" ({plural(reruns, 'rerun')})"
    if verdict == "fixed":
        return f"{text}, after missing in run {track.history[-2].run}."
    if before.measured:
        text += f", against {before} before"
    if verdict == "regression" and track.since != run_id:
        return f"{text}. It has stood since run {track.since}."
    if verdict == "regression":
        return f"{text} (p = {chance_of_fall(before, now):.1g})."
    if verdict != "unconfirmed":
        return f"{text}."
    if judgement.confirmable:
        return f"{text}. More reruns would settle it, but they were off, out of budget or ending in errors."
    if before.measured < ENOUGH_HISTORY:
        return f"{text}: too little history to confirm it. {GET_HISTORY}"
    return f"{text}: too uneven a history to confirm it in one run. Further misses add to the evidence."


def _growth(old: Track, new: Track) -> Iterator[Finding]:
    if text := _grew(old.cost_usd, new.cost_usd, FLOOR_USD):
        detail = f"{usd(old.cost_usd)} to {usd(new.cost_usd)} ({text})."
        yield Finding(kind="costlier", model=new.model, task=new.task, detail=detail)
    if text := _grew(old.seconds, new.seconds, FLOOR_SECONDS):
        detail = f"{duration(old.seconds or 0)} to {duration(new.seconds or 0)} ({text})."
        yield Finding(kind="slower", model=new.model, task=new.task, detail=detail)


def _grew(old: float | None, new: float | None, floor: float) -> str | None:
    if old is None or new is None or new <= floor or new < round(old * GROWTH, 9):
        return None
    return f"+{new / old - 1:.0%}" if old else "from nothing"


def warnings(run: Run, baseline: Run | None, before: Tracks) -> Iterator[str]:
    if run.shard:  # the other shards hold the rest of each model and task
        return
    measured = marks_by_pair(run)
    present = {model for model, _ in measured}
    known = {model for model, _ in before}
    if lost := [model.name for model in run.models if not model.control and model.name in known - present]:
        yield f"Measured before and missing now: {listed(lost)}."
    if baseline:
        dropped = {model for model, _ in respelt(marks_by_pair(baseline), run)} - {model.name for model in run.models}
        if names := [model.name for model in baseline.models if not model.control and model.name in dropped]:
            yield f"Measured in the baseline and missing from this run's plan: {listed(names)}."
    controls = run.controls
    passes = defaultdict(list)
    for (model, task), marks in measured.items():
        if model not in controls:
            passes[task].append(count(marks).passed)
    if hopeless := [task for task, counts in passes.items() if len(counts) > 1 and not any(counts)]:
        yield f"Every model failed {listed(hopeless)}. Suspect the task or the assistant before the models."


def notes(run: Run, before: Tracks, after: Tracks, accepted: Mapping[Pair, str]) -> Iterator[str]:
    measured = marks_by_pair(run)
    both = [(before[pair], after[pair]) for pair in measured if pair in before]
    yield from dict.fromkeys(
        model_id_changed(new.model, old.model_id, new.model_id)
        for old, new in both
        if _differ(old.model_id, new.model_id)
    )
    yield from dict.fromkeys(image_changed(old.image, new.image) for old, new in both if _differ(old.image, new.image))
    if edited := [new.task for old, new in both if _differ(old.digest, new.digest)]:
        yield f"The task itself changed: {listed(edited)}."
    for model, task in accepted:
        if (model, task) in measured and after[model, task].history[-1].verdict in ("steady", "fixed"):
            yield f"{model} passes {task}: remove it from accepted.json, where it would hide the next regression."
    controls = run.controls
    sizes = [sum(len(past.marks) for past in after[pair].history) for pair in measured if pair[0] not in controls]
    if sizes and max(sizes) < ENOUGH_HISTORY:
        yield f"Too little history to confirm a regression. {GET_HISTORY}"


def _differ(old: str | None, new: str | None) -> bool:
    return bool(old and new and old != new)
