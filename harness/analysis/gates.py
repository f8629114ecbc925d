"""Whether a run meets its suite's rules, `--require` and `--strict`."""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import Literal

from harness.analysis.formatting import plural
from harness.analysis.rules import Rules, Threshold, read_metric
from harness.analysis.stats import Tally
from harness.contract.results import COMPLETION, Metric, Run
from harness.contract.review import Gate


def _threshold_gates(run: Run, rules: Rules) -> Iterator[Gate]:
    suite = run.suite if run.experiment else "tasks"
    thresholds = {COMPLETION: Threshold(direction="min", value=0.9), **rules.thresholds.get(suite, {})}
    for model in run.models:
        cells = [cell for cell in run.cells if cell.model == model.name]
        if model.skipped or not cells:
            continue
        for name, threshold in thresholds.items():
            if name == COMPLETION or not model.control:  # a control's score is not a result
                yield _gate(name, model.name, read_metric(run, name, cells), threshold, in_shard=bool(run.shard))


def _gate(name: str, model: str, metric: Metric, threshold: Threshold, *, in_shard: bool) -> Gate:
    value, samples, limit = metric.value, metric.samples, threshold.value
    state: Literal["passed", "failed", "not enforced"] = "not enforced"
    if value is None:
        why = "nothing to compare"
    elif limit is None:
        why = "no value is set"
    elif samples < threshold.min_samples:
        why = f"needs {plural(threshold.min_samples, 'sample')}"
    elif in_shard:
        why = "applies once the shards are merged"
    else:
        above = threshold.direction == "min"
        state = "passed" if isclose(value, limit) or (value > limit) == above else "failed"
        why = f"must be at {'least' if above else 'most'} {limit:g}"
    figure = "no samples" if value is None else f"{value:.4g} over {plural(samples, 'sample')}"
    return Gate(name=name, model=model, state=state, value=value, samples=samples, detail=f"{figure}; {why}")


def _required_gate(run: Run, name: str) -> Gate:
    model = next((model for model in run.models if model.name.lower() == name.lower()), None)
    name = model.name if model else name
    cells = [cell for cell in run.cells if cell.model == name]
    if measured := Tally.of(cells).measured:
        return Gate(name="--require", model=name, state="passed", detail=f"{plural(measured, 'cell')} measured")
    if model is None:
        why = "it is not among this run's models; add it to --models"
    elif run.shard and not cells and not model.skipped:
        return Gate(name="--require", model=name, state="not enforced", detail="its cells are in other shards")
    else:
        why = model.skipped or next((cell.reason for cell in cells), "it has no cells")
    return Gate(name="--require", model=name, state="failed", detail=f"not measured: {why}")


def _strict_gate(run: Run) -> Gate:
    missed = Tally.of(run.cells).missed
    return Gate(name="--strict", state="failed" if missed else "passed", detail=plural(missed, "miss", "misses"))


def gates(run: Run, rules: Rules, require: Sequence[str], strict: bool) -> list[Gate]:
    required = [_required_gate(run, name) for name in require]
    return [*_threshold_gates(run, rules), *required, *([_strict_gate(run)] if strict else [])]
