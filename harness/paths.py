"""Finds Conch, the image's inputs and the default suite: in the wheel, or else in the checkout."""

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
