"""Finds the task folders of a Harbor set."""

from pathlib import Path

from harness.errors import UsageError

_SIGNS = ("task.toml", "instruction.md", "tests/test.sh")


def task_folders(suite: Path) -> list[Path]:
    """List the suite's own folder if it is a task, or else the tasks that are in it, or else those in its `tasks/`.

    A folder that has a task's other files is listed even with no task.toml, so that the loader can say what it lacks.
    """
    try:
        if (suite / "task.toml").exists():
            return [suite]
        for parent in (suite, suite / "tasks"):
            if folders := [folder for folder in sorted(parent.glob("[!.]*/")) if _looks_like_a_task(folder)]:
                return folders
        return [suite] if _looks_like_a_task(suite) else []
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Make it readable, or move it.") from None


def _looks_like_a_task(folder: Path) -> bool:
    return any((folder / name).exists() for name in _SIGNS)
