"""Loads a suite from its folder: `models.py`, `tasks/*.py`, `experiments/*.py` and `mcp.json`."""

import codecs
import hashlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.contract.results import TaskInfo
from harness.errors import UsageError, unknown
from harness.paths import BUNDLED, PACKAGE
from harness.suite.experiment import Experiment
from harness.suite.model import Model
from harness.suite.servers import Server, read_servers
from harness.suite.task import Task
from harness.text import one_line


@dataclass(frozen=True)
class Suite:
    folder: Path
    models: dict[str, Model]
    tasks: dict[str, Task]
    task_files: dict[str, Path]
    servers: dict[str, Server]

    @property
    def check_files(self) -> list[Path]:
        return [*dict.fromkeys(self.task_files.values()), *_files(self.folder / "experiments")]

    def task(self, name: str) -> Task:
        if name.lower() not in self.tasks:
            raise unknown("task", name, self.tasks)
        return self.tasks[name.lower()]

    def experiment(self, name: str) -> Experiment:
        experiments = load_experiments(self.folder)
        if name not in experiments:
            raise unknown("experiment", name, experiments)
        return experiments[name]

    def describe(self, task: Task) -> TaskInfo:
        checked_in = Path(inspect.getfile(task.check)) if inspect.isfunction(task.check) else self.task_files[task.id]
        files = dict.fromkeys(path.resolve() for path in (self.task_files[task.id], checked_in))  # two, if it is reused
        shared = sorted(self.folder.glob("tasks/_*.py"))
        sources = (path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in (*files, *shared))
        digest = hashlib.sha256(b"\n".join(line for one in sources for line in one.splitlines())).hexdigest()[:12]
        return TaskInfo(id=task.id, summary=task.summary, digest=digest)


def load_suite(folder: str | Path | None = None) -> Suite:
    """The suite in that folder, or else the default one."""
    folder = Path(folder or BUNDLED)
    tasks: dict[str, Task] = {}
    files: dict[str, Path] = {}
    for path in _files(folder / "tasks"):
        for task in _tasks(path):
            if task.id in tasks:
                raise UsageError(f"The task id {task.id!r} is in both {files[task.id]} and {path}. Rename one.")
            tasks[task.id], files[task.id] = task, path
    if not tasks and not load_experiments(folder):
        raise UsageError(f"{folder} has no tasks/*.py. Give --suite a folder that has.")
    return Suite(folder, _models(folder / "models.py"), tasks, files, read_servers(BUNDLED) | read_servers(folder))


def _files(folder: Path) -> Iterator[Path]:
    """A file such as `_shared.py` is not loaded, but the others can import it."""
    if nested := next(folder.glob("[!_.]*/*.py"), None):
        raise UsageError(f"{nested} is in a subfolder, which is not loaded. Move it up, or start that name with _.")
    if any(folder.glob("_*.py")) and str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
    yield from sorted(folder.glob("[!_.]*.py"))


def _tasks(path: Path) -> list[Task]:
    names = _run(path)
    found = names.get("TASKS", [names.get("TASK")])
    if not isinstance(found, list | tuple) or not all(isinstance(task, Task) for task in found):
        raise UsageError(f"{path} has no `TASK = Task(...)` or `TASKS = [...]`. Add one, or start its name with _.")
    return list(found)


def load_experiments(folder: Path) -> dict[str, Experiment]:
    experiments: dict[str, Experiment] = {}
    for path in _files(folder / "experiments"):
        experiment = _run(path).get("EXPERIMENT")
        if not isinstance(experiment, Experiment):
            raise UsageError(f"{path} has no `EXPERIMENT = Experiment(...)`. Add one, or start the file's name with _.")
        if experiments.setdefault(experiment.id, experiment) is not experiment:
            raise UsageError(f"The experiment id {experiment.id!r} of {path} is another file's too. Rename one.")
    return experiments


def _models(path: Path) -> dict[str, Model]:
    rows = _run(path).get("MODELS") if path.exists() else []
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Model) for row in rows):
        raise UsageError(f"{path} has no `MODELS = [Model(...), ...]`. Add it.")
    models: dict[str, Model] = {}
    for row in rows:
        if (first := models.setdefault(row.name.lower(), row)) is not row:
            raise UsageError(f"The name {row.name!r} is in both {first.place} and {row.place}. Rename one.")
    for row in rows:
        for role, helper in (("partner", row.partner), ("describer", row.describer)):
            if helper and helper.lower() not in models:
                fix = f"Add that row, or give {row.name!r} {role}=None"
                raise UsageError(f"{path}, the {role} of {row.name!r}: {unknown('row', helper, models)} {fix}.")
    return models


def _run(path: Path) -> dict[str, Any]:
    try:
        return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise UsageError(where_it_broke(error)) from None


def where_it_broke(error: BaseException, called: object = None, *, private: bool = False) -> str:
    """One line for an error in a suite's own code, with the file and line where our code handed over to it.

    `called` is blamed if none of that code was running. A `private` error's message is left out.
    """
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith("<") and not _is_ours(Path(frame.filename))]
    last = [frame for frame in theirs if frame.filename == theirs[0].filename][-1] if theirs else frames[-1]
    place = f"{error.filename}:{error.lineno}" if isinstance(error, SyntaxError) else f"{last.filename}:{last.lineno}"
    if not theirs and inspect.isfunction(called):
        place = f"{called.__code__.co_filename}:{called.__code__.co_firstlineno}"
    return f"{place}: {type(error).__name__}" + ("" if private else f": {one_line(str(error))}")


def _is_ours(path: Path) -> bool:
    return path.name == "runpy.py" or (path.is_relative_to(PACKAGE) and not path.is_relative_to(PACKAGE / "bundled"))
