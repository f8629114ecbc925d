"""Reads the schemas and the Python functions that a task file names, each once."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.checks.schemas import SchemaError, checked_schema
from harness.contract.record import Record
from harness.errors import UsageError, unknown
from harness.grants.folders import is_data, require_own_file
from harness.suite.loaders.python_files import load_functions
from harness.suite.loaders.task_file.document import line_of, read_document, read_limited
from harness.text import one_line


def is_file(folder: Path, name: str) -> bool:
    return name.isprintable() and len(name) < 256 and (folder / name).is_file()


@dataclass
class NamedFiles:
    """Is the context in which a case is validated. Its `ValueError` gets the line that named the file."""

    folder: Path  # the suite's
    _schemas: dict[str, dict[str, Any]] = field(default_factory=dict)
    _programs: dict[str, tuple[dict[str, Any], str]] = field(default_factory=dict)

    def schema(self, name: str) -> dict[str, Any]:
        if name not in self._schemas:
            if not is_file(self.folder, name):
                raise ValueError(f"{self.folder} has no {one_line(name, 80)}. Give a path within the suite")
            try:
                path = require_own_file(self.folder, name)
            except UsageError as error:
                raise ValueError(str(error).removesuffix(".")) from None
            self._schemas[name] = _read_schema(path)
        return self._schemas[name]

    def function(self, file: str, name: str) -> Callable[[Record], object]:
        if file not in self._programs:
            if not is_file(self.folder / "tasks", file):
                raise ValueError(f"{self.folder / 'tasks'} has no {one_line(file, 80)}. Put the file there")
            if is_data(self.folder):
                raise ValueError(f"{self.folder} is data, so its Python is not run")
            self._programs[file] = load_functions(self.folder / "tasks" / file, self.folder)
        functions, _ = self._programs[file]
        if name not in functions:
            raise ValueError(f"{file} lacks it. {unknown('function', name, functions)}".rstrip("."))
        function: Callable[[Record], object] = functions[name]
        return function

    def digest(self, function: str) -> str:
        """Return the digest of the code behind FILE:NAME, which `function` has loaded."""
        return self._programs[function.partition(":")[0]][1]


def _read_schema(path: Path) -> dict[str, Any]:
    try:
        is_yaml = path.suffix.lower() in (".yaml", ".yml")
        written = read_document(path) if is_yaml else json.loads(read_limited(path, "a schema"))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: This is not JSON: {error.msg}. Mend it, or name it .yaml.") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path}:1: This is nested too deeply, or has too long a number.") from None
    if not isinstance(written, dict):
        raise UsageError(f'{path}:1: A schema is a mapping, such as {{"type": "object"}}.')
    try:
        return checked_schema(written)
    except SchemaError as error:
        line = 1
        with contextlib.suppress(UsageError):  # nearly all JSON is YAML too, whose reader keeps the lines
            line = line_of(read_document(path), error.location)
        raise UsageError(f"{path}:{line}: This schema is wrong: {error}.") from None
