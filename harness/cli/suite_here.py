"""Tells whether the current folder is a suite, without running anything in it."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.plan.settings import Settings

log = logging.getLogger(__name__)

_CASES = re.compile(rb"""^(?:\xef\xbb\xbf)?(?:\{.*)?["']?cases["']? *:""", re.MULTILINE)
_TASKS = re.compile(rb"^(?:TASKS?|EXPERIMENT)\b", re.MULTILINE)
_OURS = re.compile(
    rb"^(?:\xef\xbb\xbf)?[ \t]*(?:from|import) harness\b|^(?:MODELS|VARIANTS)\s*=\s*\[\s*\]", re.MULTILINE
)
_READ_BYTES = 16 << 20  # no task file is larger


def with_suite_here(settings: Settings) -> Settings:
    """Return the settings with the current folder as their suite, if none is named. A resumed run keeps its own."""
    if settings.suite or settings.resume or not is_suite(Path()):
        return settings
    log.info("Using the suite in this folder. For Conch's own, add: --suite default")
    return replace(settings, suite=Path())


def is_suite(folder: Path) -> bool:
    """Names are not enough: a Django app has a `models.py`, which must not be run, and an Ansible role has `tasks/`."""
    if (folder / "harness").is_dir() and (folder / "conch").is_dir():
        return False  # a checkout of this project, whose tasks are the default suite
    with suppress(OSError):  # such as a subfolder that is another user's
        if _is_harbor_set(folder):
            return True
    python = [*folder.glob("tasks/*.py"), *folder.glob("experiments/*.py")]
    if (models := folder / "models.py").exists() and not _has(models, _OURS):
        return False
    if any(_has(path, _CASES) for path in folder.glob("tasks/[!_.]*") if path.suffix.lower() in (".yaml", ".yml")):
        return all(_has(path, _TASKS) or _has(path, _OURS) for path in python if path.name[0] not in "_.")
    return any(_has(path, _TASKS) for path in python) and any(_has(path, _OURS) for path in python)


def _is_harbor_set(folder: Path) -> bool:
    """A folder that merely has one task among its other folders is not."""
    if (folder / "task.toml").is_file():
        return (folder / "instruction.md").is_file()
    for parent in (folder, folder / "tasks"):
        if 2 * len(list(parent.glob("[!.]*/task.toml"))) > len(list(parent.glob("[!.]*/"))):
            return True
    return False


def _has(path: Path, pattern: re.Pattern[bytes]) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(pattern.search(file.read(_READ_BYTES)))
    return False
