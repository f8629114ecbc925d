"""Picks the files of a script's `keep` out of an untrusted archive."""

import io
import tarfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from harness.contract.outcomes import Fault
from harness.contract.workspace import MAX_ARCHIVE_ENTRIES

MAX_KEPT_BYTES = 8 << 20
MAX_KEPT_FILES = 1000
TOO_MUCH_KEPT = (
    f"What `keep` matched passes the limit of {MAX_KEPT_BYTES >> 20} MiB or {MAX_KEPT_FILES:,} files. Narrow its globs."
)


def kept_files(archive: bytes, globs: Sequence[str]) -> dict[str, bytes]:
    """Return the regular files that match a glob. The archive is untrusted, and nothing in it is extracted."""
    patterns = [PurePosixPath(glob).parts for glob in globs]
    files: dict[str, bytes] = {}
    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:", errors="replace") as tar:
            for count, entry in enumerate(tar, 1):
                if count > MAX_ARCHIVE_ENTRIES:
                    raise tarfile.TarError("it has too many entries")
                path = PurePosixPath(entry.name).parts
                if not entry.isreg() or not any(is_kept(path, pattern) for pattern in patterns):
                    continue
                size += entry.size
                if size > MAX_KEPT_BYTES or len(files) >= MAX_KEPT_FILES:
                    raise Fault("broke-limit", TOO_MUCH_KEPT)
                content = tar.extractfile(entry)
                files[entry.name] = content.read() if content else b""
    except tarfile.TarError as error:
        raise Fault("bad-record", f"The copy of the cell's workspace is not valid: {error}.") from None
    return files


def is_kept(path: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether the pattern is the very path or a folder of it, or else matches it as a glob."""
    return path[: len(pattern)] == pattern or _matches(path, pattern)


def _matches(path: Sequence[str], pattern: Sequence[str]) -> bool:
    """Match a path part by part, so that `*` stays within a folder and `**` crosses any number of them."""
    matched = {0}  # how many parts of the path the pattern so far may have used
    for part in pattern:
        if part == "**" and matched:
            matched = set(range(min(matched), len(path) + 1))
        else:
            matched = {used + 1 for used in matched if used < len(path) and fnmatchcase(path[used], part)}
    return len(path) in matched
