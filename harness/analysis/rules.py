"""A suite's thresholds and accepted regressions, and the gates: those thresholds, `--require` and `--strict`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isclose
from statistics import fmean
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from harness.analysis.formatting import plural
from harness.analysis.regressions.history import Pair, by_model
from harness.analysis.stats import Tally, percentile
from harness.contract.results import COMPLETION, Cell, Metric, ModelInfo, Run
from harness.contract.review import Gate, GateState

# The sample that one cell gives each metric of a suite of tasks. `None` is no sample.
TASK_METRICS: dict[str, Callable[[Cell], float | None]] = {
    COMPLETION: lambda cell: cell.measured if cell.owed else None,
    "passRate": lambda cell: cell.status == "pass" if cell.measured else None,
    "meanCostUsd": lambda cell: cell.full_cost_usd if cell.measured else None,
    "meanSeconds": lambda cell: cell.seconds if cell.measured else None,
    "p95ModelSeconds": lambda cell: cell.model_seconds if cell.measured else None,
}


class Threshold(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, validate_by_name=True)

    direction: Annotated[Literal["min", "max"], BeforeValidator(lambda word: str(word).strip().lower())]
    value: float | None = Field(ge=0, allow_inf_nan=False)
    min_samples: int = Field(default=0, ge=0, alias="minSamples", strict=False)  # so that 11.0 will do

    @field_validator("min_samples", mode="before")
    @classmethod
    def _not_a_boolean(cls, given: object) -> object:
        if isinstance(given, bool):  # pydantic would count true as 1
            raise ValueError("give a whole number, not true or false")
        return given


DEFAULT_THRESHOLDS = {COMPLETION: Threshold(direction="min", value=0.9)}


@dataclass(frozen=True)
class Rules:
    """Holds what a suite's `thresholds.json` and `accepted.json` say."""

    thresholds: dict[str, dict[str, Threshold]] = field(default_factory=dict)  # by suite, then metric
    accepted: dict[Pair, str] = field(default_factory=dict)  # the reason for each
    # By model, task and the run that confirmed it. With no run, an entry is for the oldest such fall that stands.
    accepted_falls: dict[tuple[str, str, str | None], str] = field(default_factory=dict)


def read_metric(run: Run, name: str, cells: Sequence[Cell]) -> Metric:
    if name in run.rates or name not in TASK_METRICS:  # the tasks that give a rate may not have been chosen
        return Metric.of(list(cells), name)
    samples = [sample for sample in map(TASK_METRICS[name], cells) if sample is not None]
    if not samples:
        return Metric(value=None, samples=0)
    return Metric(value=percentile(samples, 95) if name.startswith("p95") else fmean(samples), samples=len(samples))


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
