"""Finds Conch, the image's inputs and the default suite: in the wheel, or else in the checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
DEFAULT_OUT = Path(".evals")
