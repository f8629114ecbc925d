"""Defines all that the host learnt of one attempt. It is stored, and the verdict is a pure function of it."""

from pydantic import BaseModel, Field

from harness.contract.exchange import Charge
from harness.contract.hosts import Connection
from harness.contract.outcomes import Outcome
from harness.contract.record import Record
from harness.contract.results import Refusal
from harness.contract.roles import Role

OBSERVED = "observed.json"


class Traffic(BaseModel):
    """Holds what the gateway saw of a cell's requests to its models."""

    charges: list[Charge] = []
    admitted: int = Field(default=0, description="Requests that passed the screening.")
    tool_calls: int = Field(default=0, description="That the tested model asked for, an agent's own tools included.")
    refusals: list[Refusal] = []
    first_refused: Role = "tested"
    failure: Outcome | None = Field(default=None, description="Of the latest exchange.")
    failed_role: Role = "tested"


class Observed(BaseModel):
    record: Record = Field(exclude=True, description="It is stored in files of its own.")
    fault: Outcome | None = Field(default=None, description="The host had to end the attempt, or could not run it.")
    exit_status: int = 0
    out_of_memory: bool = False
    stderr: str = Field(default="", description="Its end, if the cell recorded no ending.")
    seconds: float = 0
    traffic: Traffic = Traffic()
    failed_connections: list[Connection] = []
