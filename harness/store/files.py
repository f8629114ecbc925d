"""Writes a file so that a crash leaves the old one or the new one, and reads one with a clear error."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from harness.errors import UsageError
from harness.text import one_line

M = TypeVar("M", bound=BaseModel)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("w+b") as file:
            if private:
                draft.chmod(0o600)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def append_line(path: Path, entry: BaseModel) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(entry.model_dump_json() + "\n")


def read_lines(path: Path, model: type[M]) -> list[M]:
    """Read a JSON Lines file, less a last entry that its writer was killed in the middle of."""
    return list(each_line(path, model))


def each_line(path: Path, model: type[M]) -> Iterator[M]:
    """Yield the same entries one at a time. A file that is not there has none."""
    try:
        with path.open("rb") as file:
            for line in file:
                if line.endswith(b"\n") and line.strip():
                    yield parse_line(path, line, model)
    except FileNotFoundError:
        return


def parse_line(path: Path, line: bytes, model: type[M]) -> M:
    try:
        return model.model_validate_json(line)
    except ValidationError as error:
        raise UsageError(f"{path} is damaged: {first_problem(error)}. Restore it, or run again.") from None


def read_text(path: Path, what: str = "a text file") -> str:
    """Read a UTF-8 file. `what` names it for the user, as in "a run file"."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give the path of {what}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_model(path: Path, model: type[M], what: str) -> M:
    """Read a JSON file into a model, or raise `UsageError` with its first problem."""
    try:
        return model.model_validate_json(read_text(path, what))
    except ValidationError as error:
        raise UsageError(f"{path} is not {what}: {first_problem(error)}.") from None


def first_problem(error: ValidationError) -> str:
    """Word a validation error in one line, without quoting the input."""
    problem = error.errors(include_input=False)[0]
    place = ".".join(map(str, problem["loc"]))
    return one_line(f"{place}: {problem['msg']}" if place else problem["msg"])
