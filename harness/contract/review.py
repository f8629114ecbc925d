"""What a run means beside the runs before it."""

from typing import Literal

from pydantic import BaseModel, Field

# steady: every trial passed.  failing: it has no pass on record.  The rest are explained in docs/regressions.md.
Verdict = Literal["steady", "failing", "regression", "accepted", "unconfirmed", "flaky", "fixed"]


class Past(BaseModel):
    """One run's results for one model and task."""

    run: str
    marks: str = Field(pattern="^[PFpf]+$", description="P or F for each measured trial, then p or f for each rerun.")
    verdict: Verdict


class Track(BaseModel):
    """One model and task over time. The fields after `history` describe its last entry."""

    model: str
    task: str
    history: list[Past] = Field(min_length=1, description="Oldest first, and bounded.")
    since: str | None = Field(default=None, description="The run that confirmed a regression that still stands.")
    model_id: str | None = None
    image: str | None = None
    digest: str = ""
    cost_usd: float | None = Field(default=None, description="The median of the trials that passed.")
    seconds: float | None = Field(default=None, description="The median of the trials that passed.")


class Finding(BaseModel):
    """`open` is a confirmed regression that this run did not measure."""

    kind: Literal["regression", "open", "costlier", "slower", "fixed", "unconfirmed", "flaky", "accepted"]
    model: str
    task: str
    detail: str


class RateChange(BaseModel):
    """One of an experiment's rates, beside the baseline's."""

    model: str
    rate: str
    verdict: Literal["better", "worse", "noise", "unknown"]
    before: str
    after: str
    detail: str


class Gate(BaseModel):
    name: str = Field(description="A metric, `--require` or `--strict`.")
    model: str | None = None
    state: Literal["passed", "failed", "not enforced"]
    value: float | None = None
    samples: int = 0
    detail: str


class Review(BaseModel):
    baseline: str | None = None
    findings: list[Finding] = Field(default=[], description="The most urgent first.")
    shifts: list[RateChange] = []
    gates: list[Gate] = []
    warnings: list[str] = Field(default=[], description="What needs attention, but fails no gate.")
    notes: list[str] = Field(default=[], description="What to know when reading the comparison.")
    tracks: list[Track] = Field(
        default=[], description="Every pair measured so far. A shard or a partial run leaves its own results out."
    )

    @property
    def failed(self) -> bool:
        regressed = any(finding.kind == "regression" for finding in self.findings)
        return regressed or any(gate.state == "failed" for gate in self.gates)
