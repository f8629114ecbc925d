"""Loads a suite's Python files: `models.py`, `tasks/*.py` and `experiments/*.py`."""

import inspect
import runpy
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import UsageError, unknown
from harness.suite.digests import digest_of
from harness.suite.experiment import Experiment
from harness.suite.guest import guarded, where_it_broke
from harness.suite.listing import TaskListing
from harness.suite.model import Model
from harness.suite.task import Task
from harness.suite.variant import Variant

_on_the_path: dict[str, Path] = {}  # the suite of each folder that we have put on the import path
_loading: list[Path] = []  # a suite's file may load another suite


class ModelsFile(NamedTuple):
    rows: dict[str, Model]
    variants: dict[str, Variant]
    roles: dict[str, str]  # the models that `JUDGE` and `USER` name


def load_tasks(path: Path, suite_folder: Path) -> list[Task] | TaskListing:
    names = _run_file(path, suite_folder)
    tasks = names.get("TASKS", [names.get("TASK")])
    if isinstance(tasks, TaskListing):
        return replace(tasks, digest=_digest(path, _sources(path, tasks.make_task)))
    if isinstance(names.get("TASK"), TaskListing):
        raise UsageError(f"{path} has a listing as `TASK`. Name it `TASKS`.")
    if not _is_list_of(tasks, Task):
        raise UsageError(f"{path} has no `TASK = Task(...)` or `TASKS = [...]`. Add one, or start its name with _.")
    digests: dict[tuple[Path, ...], str] = {}  # the tasks of one file mostly have the same sources
    loaded = []
    for task in tasks:
        sources = _sources(path, task.check)
        if sources not in digests:
            digests[sources] = _digest(path, sources)
        loaded.append(task.with_origin(digest=digests[sources]))
    return loaded


def load_functions(path: Path, suite_folder: Path) -> tuple[dict[str, Any], str]:
    """Return the functions that a task file may name in a file, and the digest of their code."""
    names = _run_file(path, suite_folder)
    functions = {name: value for name, value in names.items() if callable(value) and not inspect.isclass(value)}
    return functions, _digest(path, (path,))


def load_experiment(path: Path, suite_folder: Path) -> Experiment:
    experiment = _run_file(path, suite_folder).get("EXPERIMENT")
    if not isinstance(experiment, Experiment):
        raise UsageError(f"{path} has no `EXPERIMENT = Experiment(...)`. Add one, or start the file's name with _.")
    return replace(experiment, digest=_digest(path, _sources(path, experiment.evaluate)))


def load_models(path: Path, known: Collection[str] = ()) -> ModelsFile:
    """Load `MODELS` and `VARIANTS`, each by its name in lower case. A row's helper may be a `known` one."""
    if not path.exists():
        return ModelsFile({}, {}, {})
    names = _run_file(path, path.parent)
    for name, value in names.items():
        if "VARIANTS" not in names and isinstance(value, list | tuple) and _has(value, Variant):
            raise UsageError(f"{path} lists variants as `{name}`, which is not read. Name that list `VARIANTS`.")
    roles = {role: names[role] for role in ("JUDGE", "USER") if names.get(role) is not None}
    for role, name in roles.items():
        if not (isinstance(name, str) and name.strip()):
            raise UsageError(f'In {path}, {role} must be the name of a row, in quotes: {role} = "claude".')
    rows: Any = names.get("MODELS", [] if "VARIANTS" in names or roles else None)
    if not _is_list_of(rows, Model):
        raise UsageError(f"{path} has no `MODELS = [Model(...), ...]`. Add it.")
    return ModelsFile(_rows_by_name(rows, path, known), _variants_by_name(names.get("VARIANTS", []), path), roles)


def _rows_by_name(rows: list[Model], path: Path, known: Collection[str]) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for row in rows:
        first = models.setdefault(row.name.lower(), row)
        if first is not row:
            raise UsageError(f"The name {row.name!r} is in both {first.place} and {row.place}. Rename one.")
    for row in rows:
        for role, helper in (("partner", row.partner), ("describer", row.describer)):
            if helper and helper.lower() not in (*models, *known):
                fix = f"Add that row, or give {row.name!r} {role}=None"
                raise UsageError(f"{path}, the {role} of {row.name!r}: {unknown('row', helper, models)} {fix}.")
    return models


def _variants_by_name(listed: Any, path: Path) -> dict[str, Variant]:
    variants: dict[str, Variant] = {}
    # A suite from before there were variants may use the name for something of its own.
    if not _has(listed if isinstance(listed, list | tuple) else [listed], Variant):
        return variants
    if not _is_list_of(listed, Variant):
        raise UsageError(f"In {path}, write `VARIANTS = [Variant(...), ...]`, with nothing else in the list.")
    for variant in listed:
        if variants.setdefault(variant.name.lower(), variant) is not variant:
            raise UsageError(f"{path} has two variants named {variant.name!r}. Rename one.")
    return variants


def _has(values: Any, kind: type) -> bool:
    return any(isinstance(value, kind) for value in values)


def _is_list_of(values: Any, kind: type) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(value, kind) for value in values)


def _sources(path: Path, function: object) -> tuple[Path, ...]:
    """Return the file, and also the one that defines `function` if that is reused from elsewhere."""
    files = [path.resolve()]
    if inspect.isfunction(function) and Path(inspect.getfile(function)).is_file():
        files.append(Path(inspect.getfile(function)).resolve())
    return tuple(dict.fromkeys(files))


def _digest(path: Path, sources: tuple[Path, ...]) -> str:
    return digest_of(*(file.read_bytes() for file in (*sources, *_shared_files(path.parent))))


def _shared_files(folder: Path) -> list[Path]:
    """List the files, such as `_shared.py`, that are not loaded but that the others can import."""
    return sorted(folder.glob("_*.py"))


def _run_file(path: Path, suite_folder: Path) -> dict[str, Any]:
    def explain(error: BaseException) -> str:
        said = where_it_broke(error)
        return said if str(path) in said else f"{path} cannot be loaded: {said}"

    with _imports_of(suite_folder.resolve()), guarded(explain):
        return runpy.run_path(str(path))


@contextmanager
def _imports_of(suite: Path) -> Iterator[None]:
    """Let a suite import its own shared files, and not those of a suite that was loaded before it."""
    folders = [folder for folder in (suite / "tasks", suite / "experiments") if _shared_files(folder)]
    for folder, owner in list(_on_the_path.items()):
        # A suite that is still being loaded keeps its files, unless this one's names could clash with them.
        if owner != suite and (folders or owner not in _loading):
            _forget(folder)
    for folder in map(str, folders):
        if folder not in _on_the_path:
            _on_the_path[folder] = suite
            sys.path.append(folder)
    _loading.append(suite)
    try:
        yield
    finally:
        _loading.pop()


@contextmanager
def own_imports() -> Iterator[None]:
    """Let the block load suites as if none had been. The caller puts `sys.path` and `sys.modules` back."""
    owners = dict(_on_the_path)
    for folder in owners:
        _forget(folder)
    try:
        yield
    finally:
        for folder in list(_on_the_path):
            _forget(folder)
        _on_the_path.update(owners)


def _forget(folder: str) -> None:
    del _on_the_path[folder]
    if folder in sys.path:
        sys.path.remove(folder)
    for name, module in list(sys.modules.items()):
        if name.startswith("_") and str(getattr(module, "__file__", "")).startswith(f"{folder}/"):
            del sys.modules[name]
