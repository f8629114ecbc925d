"""Checks a run against its suite's thresholds, `--require` and `--strict`."""

from collections.abc import Iterator, Sequence
from math import isclose

from harness.analysis.formatting import plural
from harness.analysis.regressions.history import by_model
from harness.analysis.rules import Rules, Threshold, read_metric
from harness.analysis.stats import Tally
from harness.contract.results import COMPLETION, Metric, ModelInfo, Run
from harness.contract.review import Gate, GateState

DEFAULT_THRESHOLDS = {COMPLETION: Threshold(direction="min", value=0.9)}


def check_gates(run: Run, rules: Rules, require: Sequence[str], strict: bool) -> list[Gate]:
    gates = list(_threshold_gates(run, rules))
    for name in require:
        gates += _required_gates(run, name)
    if strict:
        missed = Tally.of(run.cells).missed
        detail = plural(missed, "miss", "misses")
        gates.append(Gate(name="--strict", state="failed" if missed else "passed", detail=detail))
    return gates


def _threshold_gates(run: Run, rules: Rules) -> Iterator[Gate]:
    thresholds = DEFAULT_THRESHOLDS | rules.thresholds.get(run.suite, {})
    cells = by_model(run.cells)
    for model in run.models:
        if model.skipped or not cells[model.name]:
            continue
        for name, threshold in thresholds.items():
            if name == COMPLETION or not model.control:  # a control's score is not a result
                metric = read_metric(run, name, cells[model.name])
                gate = _threshold_gate(name, model.name, metric, threshold, run)
                if name == "meanCostUsd" and any(cell.cost_estimated for cell in cells[model.name] if cell.measured):
                    gate.detail = f"an estimated {gate.detail}"
                yield gate


def _threshold_gate(name: str, model: str, metric: Metric, threshold: Threshold, run: Run) -> Gate:
    value, samples, limit = metric.value, metric.samples, threshold.value
    state: GateState = "not enforced"
    if value is None:
        why = "nothing to compare"
    elif limit is None:
        why = "no value is set"
    elif samples < threshold.min_samples:
        why = f"needs {plural(threshold.min_samples, 'sample')}"
    elif run.failed_in and name != COMPLETION:
        why = "--failed chose the cells, so they are no fair sample"
    elif run.shard:
        why = "applies once the shards are merged"
    else:
        is_minimum = threshold.direction == "min"
        state = "passed" if isclose(value, limit) or (value > limit) == is_minimum else "failed"
        why = f"must be at {'least' if is_minimum else 'most'} {limit:g}"
    figure = "no samples" if value is None else f"{value:.4g} over {plural(samples, 'sample')}"
    return Gate(name=name, model=model, state=state, value=value, samples=samples, detail=f"{figure}; {why}")


def _required_gates(run: Run, name: str) -> list[Gate]:
    """Require the column of that name. A row's name requires each of the row's columns."""
    columns = [model for model in run.models if name.lower() in (model.name.lower(), (model.row or "").lower())]
    if not columns:
        detail = "not measured: it is not among this run's models; add it to --models"
        return [Gate(name="--require", model=name, state="failed", detail=detail)]
    return [_required_gate(run, model) for model in columns]


def _required_gate(run: Run, model: ModelInfo) -> Gate:
    cells = [cell for cell in run.cells if cell.model == model.name]
    measured = Tally.of(cells).measured
    state: GateState
    if measured:
        state, detail = "passed", f"{plural(measured, 'cell')} measured"
    elif run.shard and not cells and not model.skipped:
        state, detail = "not enforced", "its cells are in other shards"
    else:
        why = model.skipped or (cells[0].reason if cells else "it has no cells")
        state, detail = "failed", f"not measured: {why}"
    return Gate(name="--require", model=model.name, state=state, detail=detail)
