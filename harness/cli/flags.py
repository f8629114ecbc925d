"""Defines the flags that `run` and `experiment` share."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.options import (
    AllowEnv,
    AllowHosts,
    EnvFile,
    Jobs,
    ModelsFile,
    Namespace,
    Out,
    Registry,
    Runtime,
    Sandbox,
    SuiteFolder,
    names,
)
from harness.errors import UsageError
from harness.paths import DEFAULT_OUT
from harness.plan.settings import Settings
from harness.sandbox.choice import choose_sandbox


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """Holds the shared flags as they were typed."""

    variants: Annotated[
        list[str] | None, Option(metavar="A,B", help="Variants of models.py; the plain row is base. Default: all.")
    ] = None
    jobs: Jobs = None
    max_usd: Annotated[float | None, Option(min=0, help="Start no cell once this is spent. Default: 10.")] = None
    out: Out = DEFAULT_OUT
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Compare with this run file.")] = None
    strict: Annotated[bool, Option("--strict", help="Exit 1 on any miss.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would run, and stop.")] = False
    require: Annotated[list[str] | None, Option(metavar="A,B", help="Exit 1 unless these are measured.")] = None
    resume: Annotated[bool, Option("--resume", help="Continue the last unfinished run.")] = False
    reuse: Annotated[
        str | None,
        Option(metavar="RUN", help="Pay only for requests that this run did not make: an id, a file or latest."),
    ] = None
    failed: Annotated[bool, Option("--failed", help="Run only what missed or erred last time.")] = False
    shard: Annotated[str | None, Option(metavar="I/N", help="Run one of N parts, on 1/N of the budget.")] = None
    image: Annotated[str | None, Option(metavar="DIGEST|FILE", help="Run on this image; build none.")] = None
    suite: SuiteFolder = None
    env_file: EnvFile = None
    inject_key: Annotated[bool, Option("--inject-key", help="Put the real key in the cell.")] = False
    allow_hosts: AllowHosts = None
    allow_env: AllowEnv = None
    models_file: ModelsFile = None
    runtime: Runtime = None
    sandbox: Sandbox = None
    namespace: Namespace = None
    registry: Registry = None

    def settings(self) -> Settings:
        """Read the flags into settings."""
        return Settings(
            variants=names("--variants", self.variants),
            jobs=self.jobs,
            max_usd=self.max_usd,
            out=self.out,
            baseline=self.baseline,
            strict=self.strict,
            require=names("--require", self.require),
            resume=self.resume,
            reuse=(self.reuse or "").strip() or None,
            failed=self.failed,
            shard=_shard(self.shard),
            image=self.image.strip() if self.image else None,
            suite=self.suite,
            inject_key=self.inject_key,
            allow_hosts=names("--allow-hosts", self.allow_hosts),
            allow_env=names("--allow-env", self.allow_env),
            models_file=self.models_file,
            runtime=self.runtime,
            sandbox=choose_sandbox(self.sandbox, self.namespace, self.registry),
        )


def with_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Spell out a command's first parameter, a `RunFlags`, in its signature, which is what Typer reads."""
    shared = inspect.signature(RunFlags).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def spelt_out(**given: object) -> None:
        command(RunFlags(**{name: given.pop(name) for name in shared}), **given)  # type: ignore[arg-type]

    vars(spelt_out)["__signature__"] = inspect.Signature([*own, *shared.values()])
    spelt_out.__annotations__ = {one.name: one.annotation for one in (*own, *shared.values())}
    return spelt_out


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {text!r}.")
    return int(match[1]), int(match[2])
