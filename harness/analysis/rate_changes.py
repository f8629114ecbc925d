"""Compares a run's rates with those of earlier runs, and suggests thresholds for them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import ceil, floor
from statistics import stdev

from harness.analysis.formatting import image_changed, listed, model_id_changed, plural
from harness.analysis.rates import MIN_ITEMS, ItemScores, describe, difference, item_scores
from harness.analysis.regressions.history import by_model, is_whole
from harness.analysis.rules import Rules
from harness.contract.results import COMPLETION, Better, Run
from harness.contract.review import RateChange, RateConclusion, Review

MAX_EARLIER = 20  # runs that are read
RUNS_TO_SUGGEST = 3  # a threshold
MIN_MARGIN = 0.05  # between a suggested threshold and the worst reading


def add_rate_changes(review: Review, run: Run, baseline: Run | None, rules: Rules, stored: Iterable[Run]) -> None:
    """Add to `review` how each rate differs from the baseline's.

    If no other run with scores is given, the last of `stored` that has scores and ran in the same mode is used.
    """
    whole_runs = (other for other in stored if other.id != run.id and is_whole(other) and not other.failed_in)
    earlier = list(islice(whole_runs, MAX_EARLIER))
    if baseline is None or baseline.id == run.id or baseline.failed_in or not _scored_models(baseline):
        usable = (other for other in earlier if other.mode == run.mode and _scored_models(other))
        baseline = None if run.shard else next(usable, None)
    review.warnings += _refusal_warnings(run)
    if baseline:
        review.baseline = review.baseline or baseline.id
        review.rate_changes = list(_rate_changes(run, baseline))
        if review.baseline != baseline.id:
            review.notes.append(f"The rates are compared with run {baseline.id}, the last that gave any.")
        review.notes += [note for note in _comparison_notes(run, baseline) if note not in review.notes]
    if is_whole(run):
        review.notes += _suggested_thresholds(run, earlier, rules)


def _refusal_warnings(run: Run) -> Iterator[str]:
    refused = by_model(cell for cell in run.cells if cell.refusals and cell.scores)
    for model in run.models:
        if cells := refused[model.name]:
            yield f"{model.name} had a call refused in {plural(len(cells), 'cell')}. The rates still count each."


def _rate_changes(run: Run, baseline: Run) -> Iterator[RateChange]:
    """Compare over the items that have samples in both runs and did not change between them."""
    unchanged = _unchanged_items(run, baseline)
    old_cells = by_model(cell for cell in baseline.cells if cell.task in unchanged)
    new_cells = by_model(cell for cell in run.cells if cell.task in unchanged)
    pairs = _paired_models(run, baseline)
    real_models = sum(model not in run.controls for _, model in pairs)
    for old_model, model in pairs:
        for rate, better in run.rates.items():
            before, after = item_scores(old_cells[old_model], rate), item_scores(new_cells[model], rate)
            shared = sorted(before.keys() & after.keys())
            if not shared:
                continue
            before = {item: before[item] for item in shared}
            after = {item: after[item] for item in shared}
            conclusion, detail = _conclude(before, after, better, real_models)
            old, new = describe(before), describe(after)
            yield RateChange(model=model, rate=rate, verdict=conclusion, detail=detail, before=old, after=new)


def _conclude(before: ItemScores, after: ItemScores, better: Better, models: int) -> tuple[RateConclusion, str]:
    change, noise = difference(before, after, models)
    points, items = f"{change * 100:+.0f} points", plural(len(before), "item")
    if noise is None:
        return "unknown", f"{points}: {items} cannot tell it from noise, which takes {MIN_ITEMS}"
    size = f"(±{noise * 100:.0f} over {items})"
    if abs(change) <= noise:
        return "noise", f"{points}: within the noise {size}" if change else "no change"
    if (change > 0) == (better == "higher"):
        return "better", f"{points}: better, larger than the noise {size}"
    return "worse", f"{points}: worse, larger than the noise {size}"


def _comparison_notes(run: Run, baseline: Run) -> Iterator[str]:
    pairs = _paired_models(run, baseline)
    if not pairs:
        yield "The two runs measured no model in common, so no rate is compared."
    old_ids = {model.name: model.model_id for model in baseline.models}
    new_ids = {model.name: model.model_id for model in run.models}
    for old, new in pairs:
        if old.lower() != new.lower():
            yield f"{new} is compared with {old}, the one model of the earlier run."
        elif old_ids.get(old) != new_ids.get(new):
            yield model_id_changed(new, old_ids.get(old), new_ids.get(new))
    if baseline.mode != run.mode:
        yield f"The mode changed from {baseline.mode} to {run.mode}."
    if run.image and baseline.image and run.image != baseline.image:
        yield image_changed(baseline.image, run.image)
    in_both = {task.id for task in run.tasks} & {task.id for task in baseline.tasks}
    if edited := sorted(in_both - _unchanged_items(run, baseline)):
        yield f"Left out of the comparison, because the item itself changed: {listed(edited)}."


def _unchanged_items(run: Run, earlier: Run) -> set[str]:
    digests = {task.id: task.digest for task in earlier.tasks}
    return {task.id for task in run.tasks if task.id in digests and task.matches(digests[task.id])}


def _scored_models(run: Run) -> dict[str, str]:
    return {cell.model.lower(): cell.model for cell in run.cells if cell.scores}


def _paired_models(run: Run, baseline: Run) -> list[tuple[str, str]]:
    """Pair the two runs' models by name. If each run has just one model, pair those two."""
    old, new = _scored_models(baseline), _scored_models(run)
    pairs = [(old[name], new[name]) for name in new if name in old]
    controls = {name.lower() for name in baseline.controls | run.controls}
    old_models = [name for name in old if name not in controls]
    new_models = [name for name in new if name not in controls]
    if len(old_models) == len(new_models) == 1 and old_models != new_models:
        pairs.append((old[old_models[0]], new[new_models[0]]))
    return pairs


def _suggested_thresholds(run: Run, earlier: Sequence[Run], rules: Rules) -> Iterator[str]:
    """Suggest a value for each rate that has none yet, from how it varied between runs of the same items."""
    alike = [run]
    for other in earlier:
        if len(_unchanged_items(run, other)) == len(run.tasks) == len(other.tasks):
            alike.append(other)
    thresholds = rules.thresholds.get(run.suite, {})
    too_few_runs = False
    for rate, better in run.rates.items():
        threshold = thresholds.get(rate)
        if rate == COMPLETION or (threshold and threshold.value is not None):
            continue
        series = _readings(alike, rate, threshold.min_samples if threshold else 1)
        if any(len(readings) >= RUNS_TO_SUGGEST for readings in series):
            yield f"Suggested for {rate} in thresholds.json: {_suggested_limit(series, better)}."
        elif _readings([run], rate, min_samples=1):
            too_few_runs = True
    if too_few_runs:
        yield f"A threshold is suggested once {RUNS_TO_SUGGEST} runs of one model, mode and items reach its minSamples."


def _readings(runs: Sequence[Run], rate: str, min_samples: int) -> list[list[float]]:
    """Return the rate's values, in one list for each model and mode. A control's rate is no result."""
    readings = defaultdict(list)
    for run in runs:
        if any(cell.reused_replies for cell in run.cells):  # it repeats a reading, which would hide the spread
            continue
        metrics = run.metrics
        for model in run.models:
            metric = metrics.get(model.name, {}).get(rate)
            if not model.control and metric and metric.value is not None and metric.samples >= min_samples:
                readings[model.name.lower(), run.mode].append(metric.value)
    return list(readings.values())


def _suggested_limit(series: list[list[float]], better: Better) -> str:
    """Put the limit beyond the worst reading of any model, by twice the spread between runs."""
    spread = max(stdev(readings) for readings in series if len(readings) >= RUNS_TO_SUGGEST)
    margin = max(MIN_MARGIN, 2 * spread)
    low, high = min(map(min, series)), max(map(max, series))
    if better == "higher":
        direction, value = "min", max(0, floor(round((low - margin) * 100, 6)) / 100)
    else:
        direction, value = "max", min(1, ceil(round((high + margin) * 100, 6)) / 100)
    return f"{direction} {value:g}, given {plural(sum(map(len, series)), 'reading')} from {low:.2f} to {high:.2f}"
