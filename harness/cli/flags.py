"""Gives each command the flags that `Settings` declares for it."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harness.cli import completion
from harness.errors import UsageError
from harness.plan.settings import Settings

Setting = dataclasses.Field[Any]

SETTINGS = [setting for setting in dataclasses.fields(Settings) if "flag" in setting.metadata]
_COMPLETIONS = {"models": completion.models, "tasks": completion.tasks}
_NAMES = tuple[str, ...]
_AS_TYPED: dict[object, object] = {_NAMES: list[str] | None, tuple[int, int] | None: str | None}
_METAVARS: dict[object, str] = {_NAMES: "A,B", Path | None: "FILE", str | None: "NAME"}


def with_flags(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """Spell out a command's first parameter, its `Settings`, in its signature, which is what Typer reads."""
    shared = [setting for setting in SETTINGS if name in setting.metadata["flag"].commands]
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def spelt_out(**typed: Any) -> None:
        command(Settings(**{setting.name: _read(setting, typed.pop(setting.name)) for setting in shared}), **typed)

    parameters = [*own, *map(_parameter, shared)]
    vars(spelt_out)["__signature__"] = inspect.Signature(parameters)
    spelt_out.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spelt_out


def flag_of(setting: Setting) -> str:
    return ("--no-" if setting.default is True else "--") + setting.name.replace("_", "-")


def names(flag: str, given: list[str] | None) -> tuple[str, ...]:
    """Return the names in `--flag a,b --flag "c d"`."""
    found = tuple(name for value in given or () for name in re.split(r"[,\s]+", value) if name)
    if any(value.strip() for value in given or ()) and not found:
        raise UsageError(f"{flag} has commas but no name. Give names, or leave it out.")
    return found


def _parameter(setting: Setting) -> inspect.Parameter:
    details = {"metavar": _METAVARS.get(setting.type), **setting.metadata["flag"].option}
    option = Option(flag_of(setting), autocompletion=_COMPLETIONS.get(setting.name), **details)
    annotation: object = Annotated[_AS_TYPED.get(setting.type, setting.type), option]
    default = False if setting.type is bool else setting.default or None
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _read(setting: Setting, typed: Any) -> Any:
    if setting.type == _NAMES:
        return names(flag_of(setting), typed)
    if setting.default is True:
        return not typed
    if typed is not None and (read := setting.metadata["flag"].read):
        return read(typed)
    return typed.strip() or None if isinstance(typed, str) else typed
