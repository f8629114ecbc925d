"""The run file: `runs/<id>.json` and `latest.json`."""

import hashlib
import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from harness.contract.exchange import Tokens
from harness.contract.outcomes import Status
from harness.contract.review import Review
from harness.contract.spec import Role

SAFE_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$"  # ids become folder names and words of a command


def cell_id(model: str, task: str, trial: int) -> str:
    name = re.sub(r"[^A-Za-z0-9_.@-]", "_", model)[:100]
    if name != model:  # `a/b` and `a:b` must not share a folder
        name += "-" + hashlib.sha256(model.encode()).hexdigest()[:4]
    return f"{name}.{task}.{trial}"


class Refusal(BaseModel):
    by: Literal["approver", "gateway"]
    tool: str = Field(description="The tool, or the path of a refused model request.")
    reason: str


class Helper(BaseModel):
    """Another model that took part in a cell."""

    role: Role
    model: str
    tokens: Tokens = Tokens()
    cost_usd: float | None = None


class Attempt(BaseModel):
    """One container started for a cell. Its files are in `runs/<id>/<cell>/<number>/`."""

    number: int
    cause: str
    spent_usd: float = Field(description="All known cost, of every role.")
    unknown_cost: bool = Field(description="Some exchange had no known cost, so the true figure is higher.")


class Cell(BaseModel):
    """One model, task and trial. The figures are those of its last attempt."""

    id: str = Field(pattern=SAFE_NAME)
    model: str
    task: str
    trial: int
    status: Status
    cause: str = Field(default="", description="A key of `RULES`.")
    reason: str = ""
    steps: int = 0
    repairs: int = 0
    tokens: Tokens = Tokens()
    cost_usd: float | None = Field(default=None, allow_inf_nan=False, description="The tested model's and its describer's.")
    seconds: float = Field(default=0, allow_inf_nan=False)
    refusals: list[Refusal] = []
    image: str | None = None
    agent_image: str | None = None
    helpers: list[Helper] = []
    attempts: list[Attempt] = []
    rerun: bool = Field(default=False, description="Run to confirm a flip, so not part of any pass rate.")


class ModelInfo(BaseModel):
    name: str
    provider: str = ""
    model_id: str | None = Field(default=None, description="The id that was used; `null` when skipped.")
    control: bool = False
    skipped: str | None = Field(default=None, description="Why none of its cells was started.")


class TaskInfo(BaseModel):
    id: str
    summary: str = ""
    digest: str = Field(default="", description="Changes when the task's file does.")


class Run(BaseModel):
    format: Literal[1] = 1
    id: str = Field(pattern=SAFE_NAME)
    suite: str = "tasks"
    started: datetime | None = None
    finished: datetime | None = None
    partial: str | None = Field(default=None, description="Why the run stopped before its plan was done.")
    image: str | None = None
    pushed_image: str | None = Field(default=None, description="Where `image` can be pulled, as NAME@DIGEST.")
    seed: int = 0
    trials: int = 1
    max_usd: float | None = None
    shard: tuple[int, int] | None = Field(default=None, description="I of N. `models` and `tasks` are the whole plan.")
    inject_key: bool = False
    runtime: str | None = None
    models: list[ModelInfo] = []
    tasks: list[TaskInfo] = []
    cells: list[Cell] = []
    reruns: list[Cell] = []
    review: Review | None = Field(default=None, description="History, comparison and gates.")

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for cell in (*self.cells, *self.reruns) for attempt in cell.attempts]

    @property
    def images(self) -> list[str]:
        """The default one first."""
        of_cells = (image for cell in self.cells for image in (cell.image, cell.agent_image))
        return list(dict.fromkeys(filter(None, (self.image, *of_cells))))

    @property
    def spent_usd(self) -> float:
        return sum(attempt.spent_usd for attempt in self.attempts)
