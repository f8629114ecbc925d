"""Describes a run of two versions of a suite, as `--against` makes it. All of this is stored in the run file."""

from typing import Literal

from pydantic import BaseModel, Field

# The most urgent first. `failing` passed in neither version, and `new` had nothing to be compared with.
CaseKind = Literal["broken", "unsettled", "accepted", "mended", "flaky", "failing", "new"]


class Edit(BaseModel):
    """One difference in what cells are told. Its texts are those of the first task that it reaches."""

    what: str
    tasks: list[str] = Field(description="The first few that it reaches.")
    cases: int
    before: str | None = Field(default=None, description="`null` if it is no text, or may hold a secret.")
    after: str | None = None


class Against(BaseModel):
    """The other version, and how today's differs from it."""

    ref: str
    commit: str | None = Field(default=None, description="`null` if `ref` is a folder.")
    digest: str = Field(default="", description="Of all that its cells are told.")
    edits: list[Edit] = Field(default=[], description="Those that reach the most cases.")
    more_edits: int = 0
    unreached: int = Field(default=0, description="The cases that are told the same in both, and so are not run.")
    removed: list[str] = Field(default=[], description="The tasks that only it has.")
    renamed: dict[str, str] = Field(default={}, description="Its id for a task, by today's.")
    servers: dict[str, str] = Field(default={}, description="A digest of each column's model and server there.")

    @property
    def name(self) -> str:
        return self.ref if not self.commit or self.commit.startswith(self.ref) else f"{self.ref} ({self.commit[:7]})"


class CaseChange(BaseModel):
    """One model and task, unless it passed every time in both versions."""

    kind: CaseKind
    model: str
    task: str
    detail: str
    before_cell: str | None = Field(default=None, description="With `after_cell`, a pair that shows the difference.")
    after_cell: str


class RateComparison(BaseModel):
    """The pass rate of both versions over the planned trials of the cases that both measured."""

    model: str = Field(description="Or `*`, for all the models together.")
    before: int = Field(description="How many passed.")
    after: int
    of: int
    chance: float = Field(description="How often luck alone gives so large a change in that direction.")
    conclusion: Literal["worse", "accepted", "unsettled", "better", "noise"]


class Comparison(BaseModel):
    compared: int = Field(description="The cases that both versions were to run.")
    cases: list[CaseChange] = Field(default=[], description="The most urgent first.")
    rates: list[RateComparison] = []
    unmeasured: str | None = Field(default=None, description="Why too little was measured to pass the edit.")

    def of_kind(self, kind: CaseKind) -> list[CaseChange]:
        return [case for case in self.cases if case.kind == kind]

    @property
    def worse(self) -> bool:
        return bool(self.of_kind("broken")) or any(rate.conclusion == "worse" for rate in self.rates)

    @property
    def unsettled(self) -> bool:
        open_rates = any(rate.conclusion == "unsettled" for rate in self.rates)
        return bool(self.unmeasured or self.of_kind("unsettled")) or open_rates
