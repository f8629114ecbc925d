"""Defines the content of a file that a task puts in a container, and how it is stored as JSON."""

import base64
from pathlib import Path
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator


def _content_to_json(content: str | bytes | Path) -> str | dict[str, str]:
    if isinstance(content, bytes):
        return {"base64": base64.b64encode(content).decode()}
    if isinstance(content, Path):
        return {"path": content.as_posix()}
    return content


def _content_from_json(content: object) -> str | bytes | Path:
    match content:
        case {"base64": str(encoded)}:
            return base64.b64decode(encoded, validate=True)
        case {"path": str(path)}:
            return Path(path)
        case str() | bytes() | Path():
            return content
    raise ValueError(f"a file's content must be text, bytes or a Path, not {type(content).__name__}")


# Text, bytes, or a file or folder of the suite. The host reads a `Path` into bytes before a cell starts.
FileContent = Annotated[
    str | bytes | Path, PlainValidator(_content_from_json), PlainSerializer(_content_to_json, when_used="json")
]
