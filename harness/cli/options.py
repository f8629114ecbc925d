"""Options that several commands share, and the reading of their values."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli import completion
from harness.errors import UsageError

Models = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Rows of models.py, controls, PROVIDER:ID, or all.", autocompletion=completion.models),
]
Tasks = Annotated[
    list[str] | None, Option(metavar="X,Y", help="Task ids. Default: every task.", autocompletion=completion.tasks)
]
Jobs = Annotated[int | None, Option(min=1, max=256, help="Cells at once. Default: from the cores and memory.")]
Out = Annotated[Path, Option(file_okay=False, metavar="DIR", help="The output folder.")]
SuiteFolder = Annotated[
    Path | None, Option("--suite", exists=True, file_okay=False, metavar="DIR", help="Another suite.")
]
RunId = Annotated[str | None, Option("--run", metavar="ID", help="A stored run. Default: the latest.")]
EnvFile = Annotated[Path | None, Option(metavar="FILE", help="Read keys and base URLs from this file too.")]
MaxUsd = Annotated[float | None, Option(min=0, help="Start no cell once this is spent. Default: 10.")]
Baseline = Annotated[Path | None, Option(metavar="FILE", help="Compare with this run file.")]
Strict = Annotated[bool, Option("--strict", help="Exit 1 on any miss.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would run, and stop.")]
Require = Annotated[list[str] | None, Option(metavar="A,B", help="Exit 1 unless these are measured.")]
Resume = Annotated[bool, Option("--resume", help="Continue the last unfinished run.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Run one of N parts, on 1/N of the budget.")]
Image = Annotated[str | None, Option(metavar="DIGEST|FILE", help="Run on this image; build none.")]
InjectKey = Annotated[bool, Option("--inject-key", help="Put the real key in the cell.")]
Runtime = Annotated[str | None, Option(metavar="NAME", help="A container runtime, such as runsc.")]


def names(flag: str, given: list[str] | None) -> tuple[str, ...]:
    """The names in `--flag a,b --flag "c d"`."""
    found = tuple(name for value in given or () for name in re.split(r"[,\s]+", value) if name)
    if any(value.strip() for value in given or ()) and not found:
        raise UsageError(f"{flag} has commas but no name. Give names, or leave it out.")
    return found


def shard_of(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {text!r}.")
    return int(match[1]), int(match[2])


def environment_with(env_file: Path | None) -> dict[str, str]:
    """The environment, and over it whatever the file sets to something."""
    if env_file is None:
        return dict(os.environ)
    from dotenv.main import resolve_variables
    from dotenv.parser import parse_stream

    try:
        with env_file.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except OSError as error:
        raise UsageError(f"Cannot read {env_file}: {error.strerror}. Check the path after --env-file.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{env_file} is not UTF-8 text. Save it as UTF-8.") from None
    for line in lines:
        if line.error or (line.key and line.value is None):  # never quoted: the line may be a key
            raise UsageError(f"{env_file}, line {line.original.line}, is not NAME=value. Correct or remove it.")
    values = resolve_variables(((line.key, line.value) for line in lines if line.key), override=True)
    return dict(os.environ) | {name.upper(): value for name, value in values.items() if value}
