"""Tells a program from data, and keeps data to the files in its own folder."""

from pathlib import Path

from harness.errors import UsageError
from harness.paths import inside

_HARBOR_TASKS = ("task.toml", "[!.]*/task.toml", "tasks/[!.]*/task.toml")


def is_harbor_set(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _HARBOR_TASKS)


def python_files(folder: Path) -> list[Path]:
    """List the files that would make a folder a program, unless it is a Harbor set."""
    return sorted([*folder.glob("models.py"), *folder.glob("tasks/*.[pP][yY]"), *folder.glob("experiments/*.[pP][yY]")])


def is_data(folder: Path) -> bool:
    return not python_files(folder) or is_harbor_set(folder)


def require_own_file(folder: Path, path: Path | str) -> Path:
    """Return `folder / path`. Raises `UsageError` if the folder is data and that leads out of it."""
    if inside(folder, path) is None and is_data(folder):
        raise UsageError(
            f"{folder / path} leads outside {folder}. A suite that is only data may use no file but its own, "
            "so put a copy inside it."
        )
    return folder / path
