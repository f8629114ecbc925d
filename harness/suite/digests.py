"""Makes the digests by which `--resume` and the history know that a task has changed.

A digest starts with the number of its recipe. Recipe 1, of the first release, has no number.
"""

import codecs
import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from harness.paths import BUNDLED

RECIPE = 2
# For each default task's file: its text in the first release, and the digest of the file that still means the same.
RELEASED_TASKS = BUNDLED / "tasks/_released.json"


def digest_of(*texts: str | bytes) -> str:
    """Return the digest of some texts. A byte order mark or another kind of line ending does not change it."""
    digest = hashlib.sha256()
    for text in texts:
        lines = _lines(text.encode(errors="replace") if isinstance(text, str) else text)
        digest.update(hashlib.sha256(b"\n".join(lines)).digest())
    return f"{RECIPE}:{digest.hexdigest()[:12]}"


def digest_of_files(files: Mapping[str, bytes]) -> str:
    """Return the digest of some files' names and exact bytes."""
    return digest_of(*(f"{name} {hashlib.sha256(content).hexdigest()}" for name, content in sorted(files.items())))


def first_recipe_digest(texts: Sequence[bytes]) -> str:
    """Return the digest that the first release gave these texts."""
    lines = [line for text in texts for line in _lines(text)]
    return hashlib.sha256(b"\n".join(lines)).hexdigest()[:12]


def as_released(path: Path) -> bytes:
    """Return a file's text, or that of the first release if it is a default task that still means the same."""
    text = path.read_bytes()
    return _released_texts().get(digest_of(text), text)


@cache
def _released_texts() -> dict[str, bytes]:
    files = json.loads(RELEASED_TASKS.read_bytes())
    return {file["same_as"]: file["text"].encode() for file in files.values()}


def _lines(text: bytes) -> list[bytes]:
    return text.removeprefix(codecs.BOM_UTF8).splitlines()
