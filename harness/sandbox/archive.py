"""Reads a cell's volume from a tar stream, as untrusted input. Nothing is ever extracted."""

import re
import tarfile
from dataclasses import dataclass, field
from typing import IO

from harness.contract.events import EVENTS, LOGS, RECEIVED, STATE, TOOLS, VERSIONS
from harness.contract.workspace import WORKSPACE_ARCHIVE
from harness.text import one_line

MAX_BYTES = 64 << 20
MAX_FILES = 1000
_RECORDS = (EVENTS, LOGS, VERSIONS, STATE, RECEIVED, TOOLS, WORKSPACE_ARCHIVE)
RECORD_NAME = re.compile("|".join([*map(re.escape, _RECORDS), r"image-[0-9]{1,4}\.(png|jpg|gif|webp)"]))


@dataclass
class Volume:
    files: dict[str, bytes] = field(default_factory=dict)  # the records, by a name that is safe to write
    problem: str | None = None


def read_volume(stream: IO[bytes]) -> Volume:
    """Read the records, and stop at the first limit. Raises `tarfile.TarError` if the stream is broken."""
    volume, size = Volume(), 0
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        for count, entry in enumerate(archive):
            name = entry.name.partition("/")[2]
            if count == 0 and entry.isdir() and not name:
                continue
            size += entry.size  # a sparse file counts in full
            if count > MAX_FILES or size > MAX_BYTES:
                limit = f"{MAX_FILES:,} files" if count > MAX_FILES else f"{MAX_BYTES >> 20} MiB"
                volume.problem = f"The cell's volume passed the limit of {limit}."
                break
            if not entry.isreg():
                volume.problem = f"The cell left {one_line(name, 80)!r} in its volume, which is not a regular file."
            elif RECORD_NAME.fullmatch(name) and (content := archive.extractfile(entry)):
                volume.files[name] = content.read()
    return volume


def read_one_file(stream: IO[bytes]) -> bytes | None:
    """Read the archive of a single path. Return `None` unless that is a regular file within the limit."""
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        entry = archive.next()
        content = archive.extractfile(entry) if entry and entry.isreg() and entry.size <= MAX_BYTES else None
        return content.read() if content else None
