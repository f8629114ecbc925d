"""`init`: a small working suite to start from."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, echo

from harness.errors import UsageError
from harness.paths import BUNDLED

STARTER = BUNDLED / "starter"


def init(folder: Annotated[Path, Argument(metavar="DIR", file_okay=False, help="It is made if need be.")]) -> None:
    """Write a suite with one task, a tiny MCP server, a test and a nightly workflow. No file is overwritten."""
    found = (path.relative_to(STARTER) for path in STARTER.rglob("*") if path.is_file())
    names = sorted(name for name in found if "__pycache__" not in name.parts)
    if taken := [str(name) for name in names if (folder / name).exists()]:
        raise UsageError(f"{folder} already has {', '.join(taken)}. Nothing was written; choose another folder.")
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((STARTER / name).read_bytes())
        echo(f"Wrote {folder / name}")
    echo(f"\nNext: conch-eval verify --suite {shlex.quote(str(folder))}")
