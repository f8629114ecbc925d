"""Holds what the user asked for. `None` and empty mean "not given", which `--resume` tells from a default."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import UsageError
from harness.paths import DEFAULT_OUT
from harness.sandbox.choice import NOT_CHOSEN, SandboxChoice
from harness.variables import NAME

if TYPE_CHECKING:
    from harness.contract.chat_setup import Mode

DEFAULT_MAX_USD = 10.0


@dataclass(frozen=True)
class ExperimentSettings:
    """Names an experiment, and says where its items come from."""

    name: str
    mode: "Mode | None" = None
    synthetic: bool = True
    dataset: str | None = None  # Langfuse's


@dataclass(frozen=True, kw_only=True)
class PlanSettings:
    """Holds the flags that decide a run's plan."""

    models: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    smoke: bool = False
    trials: int | None = None
    seed: int | None = None
    shard: tuple[int, int] | None = None
    max_usd: float | None = None
    runtime: str | None = None
    inject_key: bool = False
    allow_hosts: tuple[str, ...] = ()
    allow_env: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    failed: bool = False


@dataclass(frozen=True, kw_only=True)
class Settings(PlanSettings):
    """Holds all the flags of `conch-eval run`. `runner.py` gives each part what that uses."""

    experiment: ExperimentSettings | None = None  # with one, `tasks` are its items
    jobs: int | None = None
    out: Path = DEFAULT_OUT
    suite: Path | None = None
    models_file: Path | None = None
    image: str | None = None
    sandbox: SandboxChoice = NOT_CHOSEN
    resume: bool = False
    reuse: str | None = None  # a run's id, a run file, an output folder or `latest`
    baseline: Path | None = None
    confirm: bool = True
    strict: bool = False

    def __post_init__(self) -> None:
        if any(count is not None and count < 1 for count in (self.trials, self.jobs)):
            raise UsageError("Trials and jobs must be 1 or more.")
        if self.max_usd is not None and not 0 <= self.max_usd < math.inf:
            raise UsageError("--max-usd takes a number of dollars, such as 10.")
        self.sandbox.refuse_injected_key(self.inject_key)
        if not all(re.fullmatch(NAME, name) for name in self.allow_env):  # not quoted: it may be a value
            raise UsageError("--allow-env takes whole names, such as GITHUB_TOKEN. Values go in the environment.")
        if self.allow_hosts:
            self._spell_hosts()

    @property
    def kind(self) -> str:
        """Return what a run file calls this kind of run: `tasks`, or an experiment's id."""
        return self.experiment.name if self.experiment else "tasks"

    def _spell_hosts(self) -> None:
        from harness.contract.hosts import named_hosts  # which loads pydantic, and `--help` must be quick

        try:
            object.__setattr__(self, "allow_hosts", named_hosts(self.allow_hosts))  # the class is frozen
        except ValueError as error:
            raise UsageError(f"In --allow-hosts, {error}.") from None
