"""Finds what is bundled, in the wheel or else in the checkout, and keeps a path inside its folder."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
DEFAULT_OUT = Path(".evals")
READY_MADE = BUNDLED / "suites"


def suite_folder_named(given: Path) -> Path:
    """Return the folder that `--suite` means. A ready-made suite's name means that suite, if no such folder exists."""
    if given.is_dir():
        return given
    return {folder.name: folder for folder in READY_MADE.iterdir()}.get(str(given).strip().lower(), given)


def inside(folder: Path, path: Path | str) -> Path | None:
    """Return where `folder / path` really is, or None if that is outside `folder` once links are resolved.

    `path` is relative to `folder`, or absolute. It need not exist.
    """
    try:
        root, real = (Path(os.path.realpath(each)) for each in (folder, folder / path))
    except ValueError:  # a null byte
        return None
    return real if real.is_relative_to(root) else None
