"""The run file: `runs/<id>.json` and `latest.json`."""

import hashlib
import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from harness.contract.chat_setup import Mode
from harness.contract.exchange import Tokens
from harness.contract.outcomes import Status
from harness.contract.review import Review
from harness.contract.spec import Role

SAFE_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$"  # ids become folder names and words of a command
COMPLETION = "completionRate"

Source = Literal["synthetic", "local", "langfuse"]  # all but the first are private
Better = Literal["higher", "lower"]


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
    cost_estimated: bool = Field(default=False, description="Part of `spent_usd` is an estimate.")


class Score(BaseModel):
    """How often something happened, and how often it could have."""

    hits: int = Field(default=0, ge=0)
    samples: int = Field(default=0, ge=0)

    def __add__(self, other: "Score") -> "Score":
        return Score(hits=self.hits + other.hits, samples=self.samples + other.samples)

    @property
    def value(self) -> float | None:
        return self.hits / self.samples if self.samples else None


class Metric(BaseModel):
    value: float | None
    samples: int

    @classmethod
    def of(cls, cells: list["Cell"], rate: str) -> "Metric":
        whole = sum((cell.score(rate) for cell in cells), Score())
        return cls(value=whole.value, samples=whole.samples)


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
    cost_usd: float | None = Field(
        default=None, allow_inf_nan=False, description="The tested model's and its describer's."
    )
    cost_estimated: bool = Field(default=False, description="Part of `cost_usd` is an estimate.")
    seconds: float = Field(default=0, allow_inf_nan=False)
    refusals: list[Refusal] = []
    image: str | None = None
    agent_image: str | None = None
    helpers: list[Helper] = []
    attempts: list[Attempt] = []
    rerun: bool = Field(default=False, description="Run to confirm a flip, so not part of any pass rate.")
    scores: dict[str, Score] = Field(default={}, description="In an experiment, by rate.")
    private: bool = Field(default=False, description="Its reasons are withheld, and its files are under `_local/`.")
    shard_run: str | None = Field(default=None, pattern=SAFE_NAME, description="Whose folder has those, once merged.")

    @property
    def measured(self) -> bool:
        return self.status in ("pass", "fail")

    @property
    def owed(self) -> bool:
        """Whether it counts against completion when it has no result."""
        return self.cause not in ("unavailable", "interrupted")

    def score(self, rate: str) -> Score:
        return self.scores.get(rate) or Score(samples=int(rate == COMPLETION and self.owed))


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
    source: Source | None = Field(default=None, description="Where an experiment's item came from.")


class ExperimentInfo(BaseModel):
    mode: Mode | None = Field(default=None, description="`null` when every item has its own.")
    rates: dict[str, Better] = {}
    synthetic: bool = True
    dataset: str | None = Field(default=None, description="Langfuse's, if one was asked for.")


class Run(BaseModel):
    format: Literal[1] = 1
    id: str = Field(pattern=SAFE_NAME)
    suite: str = Field(default="tasks", description="Or an experiment's id.")
    own_suite: bool = Field(default=False, description="Whether it came from --suite.")
    experiment: ExperimentInfo | None = None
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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def metrics(self) -> dict[str, dict[str, Metric]]:
        """An experiment's rates, by model. They are written to the file, but always read from the cells."""
        models = self.models if self.experiment else []
        own = {model.name: [cell for cell in self.cells if cell.model == model.name] for model in models}
        return {name: {rate: Metric.of(cells, rate) for rate in self.rates} for name, cells in own.items()}

    @property
    def rates(self) -> dict[str, Better]:
        return {**self.experiment.rates, COMPLETION: "higher"} if self.experiment else {}

    @property
    def mode(self) -> Mode | None:
        return self.experiment.mode if self.experiment else None

    @property
    def own_budget(self) -> float:
        """A shard has its share."""
        return (self.max_usd or 0) / (self.shard or (1, 1))[1]

    @property
    def controls(self) -> set[str]:
        return {model.name for model in self.models if model.control}

    @property
    def all_cells(self) -> list[Cell]:
        return [*self.cells, *self.reruns]

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for cell in self.all_cells for attempt in cell.attempts]

    @property
    def images(self) -> list[str]:
        """The default one first."""
        of_cells = (image for cell in self.cells for image in (cell.image, cell.agent_image))
        return list(dict.fromkeys(filter(None, (self.image, *of_cells))))

    @property
    def spent_usd(self) -> float:
        return sum(attempt.spent_usd for attempt in self.attempts)
