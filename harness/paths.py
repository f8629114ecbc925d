"""Finds what is bundled, in the wheel or else in the checkout, and says which paths may be read."""

import os
from fnmatch import fnmatch
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
DEFAULT_OUT = Path(".evals")
READY_MADE = BUNDLED / "suites"
# These usually hold secrets. They are left out of every folder that is copied, at any depth and in any letter case.
_PRIVATE = (
    *("*.env", ".env*", ".*secret*", ".*credential*", ".*token*", ".*_history", "_local", ".evals"),
    *(".git", ".hg", ".svn", ".ssh", ".gnupg", ".aws", ".azure", ".config", ".docker", ".kube"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".claude*", ".codex", ".gemini", ".mcp.json", ".dev.vars"),
)
_TEMPLATES = (".env.example", ".env.sample", ".env.template")


def suite_folder_named(given: Path) -> Path:
    """Return the folder that `--suite` means. A ready-made suite's name means that suite, if no such folder exists."""
    if given.is_dir():
        return given
    named = {folder.name: folder for folder in READY_MADE.iterdir()} | {"default": BUNDLED}
    return named.get(str(given).strip().lower(), given)


def inside(folder: Path, path: Path | str) -> Path | None:
    """Return where `folder / path` really is, or None if that is outside `folder` once links are resolved.

    `path` is relative to `folder`, or absolute. It need not exist.
    """
    try:
        root, real = (Path(os.path.realpath(each)) for each in (folder, folder / path))
    except ValueError:  # a null byte
        return None
    return real if real.is_relative_to(root) else None


def is_private(path: str) -> bool:
    """Say whether a file or folder is one that no build and no workspace gets along with its parent."""
    name = path.rpartition("/")[2].lower()
    return name not in _TEMPLATES and any(fnmatch(name, pattern) for pattern in _PRIVATE)
