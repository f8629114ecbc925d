"""Defines `TaskListing`: tasks that come from a package that must not run on the host."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.suite.digests import digest_of
from harness.suite.guest import guarded, where_it_broke
from harness.suite.task import Task
from harness.suite.validation import require_types
from harness.text import one_line


@dataclass(frozen=True)
class TaskListing:
    """Stands for a file's `TASKS`. The command runs in the suite's image, and prints a JSON object a line."""

    command: str
    make_task: Callable[[dict[str, Any]], Task]
    digest: str = ""  # of its file, which the loader sets

    def __post_init__(self) -> None:
        require_types(self)

    def tasks_from(self, printed: str, path: Path) -> list[Task]:
        """Make a task of each line that the command printed. Raises `UsageError`, which names the file `path`."""
        tasks = [self._task(item, path) for item in _items(printed, path)]
        if not tasks:
            raise UsageError(f"The listing of {path} printed no task. It must print a JSON object for each.")
        return tasks

    def _task(self, item: dict[str, Any], path: Path) -> Task:
        digest = digest_of(self.digest, json.dumps(item, sort_keys=True))
        quoted = one_line(json.dumps(item), 100)
        with guarded(lambda error: f"{where_it_broke(error, self.make_task)}, for the item {quoted}"):
            task = self.make_task(item)
        if not isinstance(task, Task):
            raise UsageError(f"In {path}, make_task must return a Task, not {type(task).__name__}.")
        return task.with_origin(digest=digest)


def _items(printed: str, path: Path) -> Iterator[dict[str, Any]]:
    # Not `splitlines`, which also splits at characters that JSON's strings may hold.
    for number, line in enumerate(printed.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            item = json.loads(line)
        except (ValueError, RecursionError):
            item = None
        if not isinstance(item, dict):
            raise UsageError(
                f"Line {number} of the listing of {path} is not a JSON object: {one_line(line, 100)}. "
                "Print one object a line, and anything else to stderr."
            )
        yield item
