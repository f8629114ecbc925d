"""A suite's committed rules: `thresholds.json` and `accepted.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, RootModel, field_validator

from harness.analysis.history import Pair
from harness.analysis.metrics import TASK_METRICS
from harness.contract.results import COMPLETION
from harness.errors import UsageError, unknown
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
