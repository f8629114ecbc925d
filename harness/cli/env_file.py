"""Reads `--env-file`, and keeps the keys in it out of what is printed."""

import os
from pathlib import Path

from harness.errors import UsageError

_FROM_THE_FILE: dict[str, str] = {}  # what --env-file set


def variables_with(env_file: Path | None) -> dict[str, str]:
    """Return this process's variables, and over them whatever the file sets to something."""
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
    from harness.gateway.markers import Markers
    from harness.gateway.redact import Redactor
    from harness.suite.keys import model_keys, other_keys

    keys: list[str] = []
    for variables in (os.environ, _FROM_THE_FILE):
        keys += [*model_keys(variables), *other_keys(variables)]
    return Markers(Redactor(keys), {}).clean(message)
