"""Defines the options that several commands share, and reads their values."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli import completion
from harness.errors import UsageError
from harness.paths import READY_MADE, suite_folder_named

_FROM_THE_FILE: dict[str, str] = {}  # what --env-file set


def _suite_folder(given: Path | None) -> Path | None:
    folder = suite_folder_named(given) if given else None
    if folder and not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        ready_made = " or ".join(sorted(path.name for path in READY_MADE.iterdir()))
        raise UsageError(f"--suite {str(given)!r} {problem}. Give a suite's folder, or {ready_made}.")
    return folder


Models = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Rows of models.py, controls, PROVIDER:ID, or all.", autocompletion=completion.models),
]
Tasks = Annotated[
    list[str] | None, Option(metavar="X,Y", help="Ids, tags or globs. Default: all.", autocompletion=completion.tasks)
]
Jobs = Annotated[int | None, Option(min=1, max=1000, help="Cells at once. Default: from the cores and memory.")]
Out = Annotated[Path, Option(file_okay=False, metavar="DIR", help="The output folder.")]
SuiteFolder = Annotated[
    Path | None,
    Option("--suite", metavar="DIR", help="Another suite, Harbor tasks, agentdojo or bfcl.", callback=_suite_folder),
]
RunId = Annotated[str | None, Option("--run", metavar="ID", help="A stored run. Default: the latest.")]
EnvFile = Annotated[Path | None, Option(metavar="FILE", help="Read keys and base URLs from this file too.")]
ModelsFile = Annotated[Path | None, Option(metavar="FILE", help="Rows and variants for any suite, as in models.py.")]
AllowEnv = Annotated[list[str] | None, Option(metavar="A,B", help="Give these variables to data that asks for them.")]
AllowHosts = Annotated[
    list[str] | None, Option(metavar="A,B", help="Let every task's apps and site reach these, as NAME or NAME:PORT.")
]
Runtime = Annotated[str | None, Option(metavar="NAME", help="A container runtime such as runsc, or a RuntimeClass.")]
Sandbox = Annotated[str | None, Option(metavar="docker|kubernetes", help="Where cells run. Default: docker.")]
Namespace = Annotated[str | None, Option(metavar="NAME", help="Of the cluster. Default: kubectl's.")]
Registry = Annotated[str | None, Option(metavar="HOST/PREFIX", help="Where to push images for the cluster.")]


def names(flag: str, given: list[str] | None) -> tuple[str, ...]:
    """Return the names in `--flag a,b --flag "c d"`."""
    found = tuple(name for value in given or () for name in re.split(r"[,\s]+", value) if name)
    if any(value.strip() for value in given or ()) and not found:
        raise UsageError(f"{flag} has commas but no name. Give names, or leave it out.")
    return found


def environment_with(env_file: Path | None) -> dict[str, str]:
    """Return the environment, and over it whatever the file sets to something."""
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
            # The parser counts from the first of the blank lines before it.
            text = line.original.string
            number = line.original.line + text.removesuffix(text.lstrip()).count("\n")
            raise UsageError(f"{env_file}, line {number}, is not NAME=value. Correct or remove it.")
    values = resolve_variables(((line.key, line.value) for line in lines if line.key), override=True)
    as_written = {name: value for name, value in values.items() if value}
    in_capitals = {name.upper(): value for name, value in as_written.items()}  # as the providers' variables are
    _FROM_THE_FILE.update(in_capitals)
    return dict(os.environ) | in_capitals | as_written


def without_keys(message: str) -> str:
    """Return a message fit to print. It may quote a line of a suite's file, or what the suite's code raised."""
    from harness.gateway.redact import Redactor
    from harness.suite.keys import model_keys, other_keys

    keys: list[str] = []
    for variables in (os.environ, _FROM_THE_FILE):
        keys += [*model_keys(variables), *other_keys(variables)]
    return Redactor(keys).text(message)
