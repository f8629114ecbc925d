"""What the user asked for."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import UsageError
from harness.paths import DEFAULT_OUT

if TYPE_CHECKING:
    from harness.contract.chat_setup import Mode

DEFAULT_MAX_USD = 10.0


@dataclass(frozen=True)
class ExperimentSettings:
    name: str
    mode: "Mode | None" = None
    synthetic: bool = True
    dataset: str | None = None  # Langfuse's


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `conch-eval run`. `None` and empty mean "not given", which `--resume` tells from a default."""

    experiment: ExperimentSettings | None = None  # with one, `tasks` are its items
    models: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    smoke: bool = False
    trials: int | None = None
    seed: int | None = None
    shard: tuple[int, int] | None = None
    jobs: int | None = None
    max_usd: float | None = None
    out: Path = DEFAULT_OUT
    suite: Path | None = None
    image: str | None = None
    runtime: str | None = None
    inject_key: bool = False
    resume: bool = False
    baseline: Path | None = None
    confirm: bool = True
    strict: bool = False
    require: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if any(count is not None and count < 1 for count in (self.trials, self.jobs)):
            raise UsageError("Trials and jobs must be 1 or more.")
        if self.max_usd is not None and not 0 <= self.max_usd < math.inf:
            raise UsageError("--max-usd takes a number of dollars, such as 10.")
