"""How an experiment's rates moved from one run to another."""

from collections.abc import Iterator
from typing import Literal

from harness.analysis.formatting import image_changed, listed, model_id_changed, plural
from harness.analysis.rates import MIN_ITEMS, Clusters, clusters, difference, worded
from harness.contract.results import Run
from harness.contract.review import RateChange


def shifts(run: Run, baseline: Run) -> Iterator[RateChange]:
    """Over the items that have samples in both runs and did not change between them."""
    same = _same_items(run, baseline)
    for old_model, model in _paired_models(run, baseline):
        for rate, better in run.rates.items():
            before, after = (
                clusters((cell for cell in side.cells if cell.model == name and cell.task in same), rate)
                for side, name in ((baseline, old_model), (run, model))
            )
            if shared := sorted(before.keys() & after.keys()):
                before, after = ({name: side[name] for name in shared} for side in (before, after))
                verdict, detail = _judged(before, after, better)
                figures = {"before": worded(before), "after": worded(after)}
                yield RateChange(model=model, rate=rate, verdict=verdict, detail=detail, **figures)


def _judged(
    before: Clusters, after: Clusters, better: str
) -> tuple[Literal["better", "worse", "noise", "unknown"], str]:
    change, noise = difference(before, after)
    points, items = f"{change * 100:+.0f} points", plural(len(before), "item")
    if noise is None:
        return "unknown", f"{points}: {items} cannot tell it from noise, which takes {MIN_ITEMS}"
    size = f"(±{noise * 100:.0f} over {items})"
    if abs(change) <= noise:
        return "noise", f"{points}: within the noise {size}" if change else "no change"
    if (change > 0) == (better == "higher"):
        return "better", f"{points}: better, larger than the noise {size}"
    return "worse", f"{points}: worse, larger than the noise {size}"


def notes(run: Run, baseline: Run) -> Iterator[str]:
    pairs = _paired_models(run, baseline)
    if not pairs:
        yield "The two runs measured no model in common, so no rate is compared."
    old_ids, ids = ({model.name: model.model_id for model in side.models} for side in (baseline, run))
    for old, new in pairs:
        if old.lower() != new.lower():
            yield f"{new} is compared with {old}, the one model of the earlier run."
        elif old_ids.get(old) != ids.get(new):
            yield model_id_changed(new, old_ids.get(old), ids.get(new))
    if baseline.mode != run.mode:
        yield f"The mode changed from {baseline.mode} to {run.mode}."
    if run.image and baseline.image and run.image != baseline.image:
        yield image_changed(baseline.image, run.image)
    both = {task.id for task in run.tasks} & {task.id for task in baseline.tasks}
    if edited := sorted(both - _same_items(run, baseline)):
        yield f"Left out of the comparison, because the item itself changed: {listed(edited)}."


def _same_items(run: Run, baseline: Run) -> set[str]:
    digests = {task.id: task.digest for task in baseline.tasks}
    return {task.id for task in run.tasks if digests.get(task.id) == task.digest}


def _paired_models(run: Run, baseline: Run) -> list[tuple[str, str]]:
    """By name. Two runs of one model each are a swap of models."""
    old, new = ({cell.model.lower(): cell.model for cell in side.cells if cell.scores} for side in (baseline, run))
    controls = {name.lower() for name in baseline.controls | run.controls}
    pairs = [(old[name], new[name]) for name in new if name in old]
    old_real, new_real = ([side[name] for name in side if name not in controls] for side in (old, new))
    swapped = len(old_real) == len(new_real) == 1 and old_real[0].lower() != new_real[0].lower()
    return [*pairs, (old_real[0], new_real[0])] if swapped else pairs
