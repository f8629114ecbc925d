"""The committed rules of a suite, and whether a run meets them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isclose
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, RootModel, field_validator

from harness.contract.results import COMPLETION, Metric, Run
from harness.contract.review import Gate
from harness.errors import UsageError, unknown
from harness.report.history import Pair
from harness.report.metrics import TASK_METRICS, read_metric
from harness.report.stats import Tally
from harness.report.words import plural
from harness.store.files import read_model
from harness.suite.load import load_experiments

_SHAPE = 'thresholds such as {"tasks": {"passRate": {"direction": "min", "value": 0.9, "minSamples": 10}}}'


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


class Acceptance(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, str_min_length=1)

    model: str
    task: str
    reason: str


@dataclass(frozen=True)
class Rules:
    thresholds: dict[str, dict[str, Threshold]] = field(default_factory=dict)  # by suite, then metric
    accepted: dict[Pair, str] = field(default_factory=dict)  # the reason for each


def load_rules(suite_folder: Path) -> Rules:
    """Reads `thresholds.json` and `accepted.json`. Either may be absent."""
    return Rules(_thresholds(suite_folder / "thresholds.json"), _accepted(suite_folder / "accepted.json"))


def _thresholds(path: Path) -> dict[str, dict[str, Threshold]]:
    if not path.exists():
        return {}
    suites = read_model(path, RootModel[dict[str, dict[str, Threshold]]], _SHAPE).root
    experiments = load_experiments(path.parent) if suites.keys() - {"tasks"} else {}
    metrics = {name: [COMPLETION, *(rate.name for rate in one.rates)] for name, one in experiments.items()}
    metrics["tasks"] = list(TASK_METRICS)
    for suite, thresholds in suites.items():
        if suite not in metrics:
            raise UsageError(f"{path}: {unknown('suite', suite, metrics)}")
        for name, threshold in thresholds.items():
            if name not in metrics[suite]:
                raise UsageError(f"{path}: {unknown('metric', name, metrics[suite])}")
            if name.endswith("Rate") and (threshold.value or 0) > 1:
                raise UsageError(f"{path}: {name} is {threshold.value:g}. Give a rate from 0 to 1, such as 0.9.")
    return suites


def _accepted(path: Path) -> dict[Pair, str]:
    if not path.exists():
        return {}
    entries = read_model(path, RootModel[list[Acceptance]], "a list of entries with a model, a task and a reason").root
    return {(entry.model, entry.task.lower()): entry.reason for entry in entries}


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
