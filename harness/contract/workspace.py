"""Defines the files that a task puts in a workspace, and the limits on `setup`, `after` and the workspace's copy."""

import base64
from pathlib import Path
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

WORKSPACE_ARCHIVE = "workspace.tar"  # in the cell's volume; never stored
WORKSPACE_RESULT = "workspace.json"  # in the attempt's folder; the host alone writes it
HOME_WORKSPACE = "/tmp/conch-home/workspace"
# git refuses to commit for a user with no name. A repository's own settings come before these.
GIT_CONFIG = "[user]\n\tname = Test User\n\temail = user@example.com\n"

MAX_ARCHIVE_BYTES = 30 << 20
MAX_ARCHIVE_ENTRIES = 10_000
MAX_OUTPUT_BYTES = 64 << 10
SETUP_SECONDS = 120
AFTER_SECONDS = 120
TIMED_OUT = 124  # the exit status that `timeout` gives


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
