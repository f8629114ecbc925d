"""Describes what a run means beside the runs before it. All of this is stored in the run file."""

from datetime import datetime
from operator import not_
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from harness.contract.against import Comparison
from harness.contract.roles import RoleInfo

# These three are stored in fields named `verdict`, a word that is otherwise for cells alone.
# steady: every trial passed.  failing: it has no pass on record.  The rest are explained in docs/regressions.md.
Health = Literal["steady", "failing", "regression", "accepted", "unconfirmed", "flaky", "fixed"]
# The most urgent first. `open` is a confirmed regression that this run did not measure.
FindingKind = Literal["regression", "open", "costlier", "slower", "fixed", "unconfirmed", "flaky", "accepted"]
FINDING_KINDS = get_args(FindingKind)
RateConclusion = Literal["better", "worse", "noise", "unknown"]
VariantConclusion = Literal["better", "worse", "cannot tell"]
GateState = Literal["passed", "failed", "not enforced"]
Unit = Literal["rate", "usd", "steps", "seconds"]
EVERY = "*"  # in place of a model or a task, where a fall is pooled over them all
EVERY_MODEL, EVERY_TASK = "every model", "every task"  # the same, as a finding says it


class HistoryEntry(BaseModel):
    run: str
    marks: str = Field(pattern="^[PFpf]+$", description="P or F for each measured trial, then p or f for each rerun.")
    verdict: Health
    seed: int | None = Field(default=None, description="The run's. Older versions did not note it.")
    passed_trials: list[int] = Field(default=[], description="The trials whose values passed, with that seed.")
    fall: str | None = Field(
        default=None, exclude_if=not_, description="The run that confirmed a fall, if these results are part of one."
    )


class Track(BaseModel):
    """Follows one model and task over time. The fields after `history` describe its last entry."""

    model: str
    task: str
    history: list[HistoryEntry] = Field(min_length=1, description="Oldest first, and bounded.")
    older: str = Field(
        default="",
        pattern="^[PFpf ]*$",
        exclude_if=not_,
        description="The marks of the healthy runs before `history`, oldest first, with a space between runs.",
    )
    since: str | None = Field(default=None, description="The run that confirmed a regression that still stands.")
    confirmed_at: datetime | None = Field(default=None, exclude_if=not_, description="When that run ended.")
    model_id: str | None = None
    image: str | None = None
    digest: str = ""
    variant_digest: str | None = Field(default=None, exclude_if=not_)
    judge: RoleInfo | None = Field(default=None, exclude_if=not_, description="If the task has a rubric.")
    user: RoleInfo | None = Field(default=None, exclude_if=not_, description="If it has a simulated user.")
    cost_usd: float | None = Field(default=None, description="The median of the trials that passed.")
    seconds: float | None = Field(default=None, description="The median of the trials that passed.")


class Change(BaseModel):
    """A new model id, image, variant or task, so that a fall which is confirmed later can name it."""

    run: str
    model: str = EVERY
    task: str = EVERY
    text: str


class PooledFall(BaseModel):
    """A confirmed fall of one model on every task, of every model on one task, or of the whole run."""

    model: str
    task: str
    runs: list[str] = Field(min_length=1, description="From the run in which it began to the one that confirmed it.")
    confirmed: str = Field(description="The last of `runs`.")
    confirmed_at: datetime | None = Field(default=None, exclude_if=not_, description="When that run ended.")
    ended: str | None = Field(default=None, description="The run in which it recovered. The next one drops it.")
    pairs: int
    before: float = Field(gt=0, le=1, description="The pass rate that the pairs' history gives for the same cells.")
    passed: int = Field(ge=0, description="In `runs`, reruns included.")
    missed: int = Field(gt=0)
    evidence: float
    changes: list[str] = Field(default=[], description="What changed in `runs`.")


class Finding(BaseModel):
    """Reports a change in one model and task. A pooled fall has `EVERY_MODEL` or `EVERY_TASK`, or both."""

    kind: FindingKind
    model: str
    task: str
    detail: str


class RateChange(BaseModel):
    model: str
    rate: str
    verdict: RateConclusion
    before: str
    after: str
    detail: str


class PairedDifference(BaseModel):
    """Compares a variant with its base on one figure, over the cases that both measured. Each case counts once."""

    measure: str = Field(description="`passRate`, `meanCostUsd`, `meanSteps`, or one of the run's rates.")
    unit: Unit
    cases: int
    base: float
    variant: float
    change: float = Field(description="The variant's figure less the base's.")
    low: float = Field(description="The lower end of the change's 95% interval.")
    high: float
    verdict: VariantConclusion
    more_cases: int | None = Field(default=None, description="About how many more would show `detectable`.")
    detectable: float | None = None
    estimated: bool = Field(default=False, description="Some of the costs are estimates.")


class FlippedCase(BaseModel):
    """Names a task that a variant passed more or less often than its base, and one trial that shows it."""

    task: str
    trials: int
    base_passed: int
    variant_passed: int
    base_cell: str
    variant_cell: str


class VariantComparison(BaseModel):
    """Compares one variant with its base, on one model or over several."""

    variant: str
    against: str = Field(description="`base`, or the first variant if the base was not run.")
    rows: list[str] = Field(description="The one model or control, or else all the models.")
    control: bool = False
    differences: list[PairedDifference] = Field(min_length=1, description="The pass rate comes first.")
    flipped: list[FlippedCase] = Field(default=[], description="Given for one model, not over several.")


class Gate(BaseModel):
    name: str = Field(description="A metric, `--require` or `--strict`.")
    model: str | None = None
    state: GateState
    value: float | None = None
    samples: int = 0
    detail: str


class Review(BaseModel):
    """A run's comparison with earlier runs, that of its variants, its gates, and the history to hand on."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    baseline: str | None = None
    against: Comparison | None = Field(default=None, exclude_if=not_, description="The verdict of `--against`.")
    findings: list[Finding] = Field(default=[], description="The most urgent first.")
    rate_changes: list[RateChange] = Field(default=[], alias="shifts")  # a stored name never changes
    variants: list[VariantComparison] = []
    gates: list[Gate] = []
    warnings: list[str] = Field(default=[], description="What needs attention, but fails no gate.")
    notes: list[str] = Field(default=[], description="What to know when reading the comparison.")
    falls: list[PooledFall] = Field(default=[], exclude_if=not_, description="Oldest first. Handed on as `tracks`.")
    changes: list[Change] = Field(default=[], exclude_if=not_, description="Of the runs that `tracks` hold.")
    accepted_since: dict[str, str] = Field(
        default={}, exclude_if=not_, description="The first run that met each entry of `accepted.json`."
    )
    tracks: list[Track] = Field(
        default=[], description="Every pair measured so far. A shard or a partial run leaves its own results out."
    )

    @property
    def shifts(self) -> list[RateChange]:
        """Return `rate_changes` under its stored name, which the manual shows."""
        return self.rate_changes

    @property
    def failed(self) -> bool:
        """Whether a gate failed, a confirmed regression stands, or an edit is worse than the version before it."""
        regressed = any(finding.kind == "regression" for finding in self.findings)
        is_worse = self.against is not None and self.against.worse
        return regressed or is_worse or any(gate.state == "failed" for gate in self.gates)
