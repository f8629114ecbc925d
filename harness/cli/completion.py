"""Tells the shell what to offer after a flag or a command. A suite or a run that cannot be read offers nothing."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Context

from harness.errors import HarnessError
from harness.paths import DEFAULT_OUT

if TYPE_CHECKING:
    from harness.suite.load import Suite


def _offering(names: Callable[[Context], Iterable[str]]) -> Callable[[Context, str], list[str]]:
    def complete(ctx: Context, incomplete: str) -> list[str]:
        before = incomplete[: incomplete.rfind(",") + 1]
        try:
            return [before + name for name in names(ctx)]
        except HarnessError:
            return []

    return complete


def _suite(ctx: Context) -> "Suite":
    from harness.suite.load import load_suite

    models_file = ctx.params.get("models_file")
    return load_suite(ctx.params.get("suite"), Path(models_file) if models_file else None)


@_offering
def models(ctx: Context) -> Iterable[str]:
    return [*_suite(ctx).models, "reference", "idle", "all"]


@_offering
def tasks(ctx: Context) -> Iterable[str]:
    known = _suite(ctx).tasks
    return [*known, *dict.fromkeys(tag for task in known.values() for tag in task.tags)]


@_offering
def experiments(ctx: Context) -> Iterable[str]:
    from harness.suite.load import load_experiments

    return load_experiments(_suite(ctx).folder)


@_offering
def cells(ctx: Context) -> Iterable[str]:
    """Offer the cells that the latest run started."""
    from harness.store.layout import Output

    return [cell.id for cell in Output(Path(ctx.params.get("out") or DEFAULT_OUT)).load().cells if cell.attempts]
