"""Describes a suite's rules: its thresholds, the metrics that they may name, and the regressions that it accepts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from harness.analysis.regressions.history import Pair
from harness.contract.results import COMPLETION, Cell, Metric, Run

# The sample that one cell gives each metric of a suite of tasks. `None` is no sample.
TASK_METRICS: dict[str, Callable[[Cell], float | None]] = {
    COMPLETION: lambda cell: cell.measured if cell.owed else None,
    "passRate": lambda cell: cell.status == "pass" if cell.measured else None,
    "meanCostUsd": lambda cell: cell.full_cost_usd if cell.measured else None,
    "meanSeconds": lambda cell: cell.seconds if cell.measured else None,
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


@dataclass(frozen=True)
class Rules:
    """Holds what a suite's `thresholds.json` and `accepted.json` say."""

    thresholds: dict[str, dict[str, Threshold]] = field(default_factory=dict)  # by suite, then metric
    accepted: dict[Pair, str] = field(default_factory=dict)  # the reason for each
    # By model, task and the run that confirmed it. With no run, an entry is for the oldest such fall that stands.
    accepted_falls: dict[tuple[str, str, str | None], str] = field(default_factory=dict)


def read_metric(run: Run, name: str, cells: Sequence[Cell]) -> Metric:
    """Work out one of the run's rates, or one of `TASK_METRICS`, over these cells."""
    if name in run.rates or name not in TASK_METRICS:  # the tasks that give a rate may not have been chosen
        return Metric.of(list(cells), name)
    samples = [sample for sample in map(TASK_METRICS[name], cells) if sample is not None]
    return Metric(value=fmean(samples) if samples else None, samples=len(samples))
