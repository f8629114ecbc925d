"""What the user asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

DEFAULT_MAX_USD = 10.0


@dataclass(frozen=True)
class ExperimentSettings:
    name: str
    mode: Literal["adaptive", "quick"] | None = None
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
    out: Path = Path(".evals")
    suite: Path | None = None
    image: str | None = None
    runtime: str | None = None
    inject_key: bool = False
    resume: bool = False
    baseline: Path | None = None
    confirm: bool = True
    strict: bool = False
    require: tuple[str, ...] = ()
