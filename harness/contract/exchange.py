"""Defines a line of `exchanges.jsonl`: one request to a model and its reply, as the gateway saw them."""

from operator import not_
from typing import Any

from pydantic import BaseModel, Field

from harness.contract.roles import Role

EXCHANGES = "exchanges.jsonl"


class Tokens(BaseModel):
    """Counts tokens in the same way for every provider."""

    input: int = Field(default=0, description="Cached tokens included.")
    output: int = Field(default=0, description="Reasoning included.")
    cached: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            input=self.input + other.input, output=self.output + other.output, cached=self.cached + other.cached
        )


class Charge(BaseModel):
    """The part of an exchange that totals are made from."""

    role: Role = "tested"
    tokens: Tokens = Tokens()
    cost_usd: float | None = Field(default=0.0, description="`null` when unknown.")
    cost_estimated: bool = Field(default=False, description="The provider gave no usage, so the cost is an estimate.")
    assumed_usd: float = Field(
        default=0.0, exclude_if=lambda usd: usd == 0, description="What an unknown cost counts as toward the budget."
    )
    reused: bool = Field(default=False, exclude_if=not_, description="An earlier run recorded it.")
    saved_usd: float | None = Field(
        default=0.0, exclude_if=lambda usd: usd == 0, description="What a reused reply first cost. `null` when unknown."
    )
    seconds: float | None = Field(default=None, description="At the provider. A recorded reply keeps its first time.")
    retried: bool = Field(default=False, description="The gateway tried again, so the cell never saw this reply.")

    @property
    def first_usd(self) -> float | None:
        """Return what it cost when the provider gave it."""
        return None if self.cost_usd is None or self.saved_usd is None else self.cost_usd + self.saved_usd


class Exchange(Charge):
    target: str
    after_events: int = Field(default=0, description="How many events the cell had recorded when it asked.")
    request: Any = None
    status: int = Field(default=0, description="0 when no reply began.")
    content_type: str = ""
    body: str = ""
    seconds: float = 0
    tools_called: list[str] = []
    cause: str | None = Field(default=None, description="Why this was not an answer: a key of `RULES`.")
    reason: str = ""
    abandoned: bool = Field(default=False, description="The cell stopped waiting before the reply was whole.")
    probe: bool = Field(default=False, description="The gateway's own minimal request, sent to explain a refusal.")
