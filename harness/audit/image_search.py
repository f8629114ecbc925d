"""Searches an image's files on the host, so that a cell is never told what is sought."""

import tarfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

CHUNK_BYTES = 1 << 20


def search_files(stream: IO[bytes], sought: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return, by the name of each group of texts, the first file that holds one of them."""
    left = {name: [text.encode() for text in texts] for name, texts in sought.items()}
    overlap = max(len(text) for texts in left.values() for text in texts)
    found = {}
    for path, window in _windows(stream, overlap):
        for name in [name for name, texts in left.items() if any(text in window for text in texts)]:
            found[name] = path
            del left[name]
        if not left:
            break
    return found


def _windows(stream: IO[bytes], overlap: int) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        for entry in archive:
            window = b""
            if entry.isreg() and (file := archive.extractfile(entry)):
                while chunk := file.read(CHUNK_BYTES):
                    window = window[-overlap:] + chunk
                    yield f"/{entry.name}", window
