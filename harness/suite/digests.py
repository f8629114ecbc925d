"""Makes the digests by which `--resume` and the history know that a task has changed.

Raise `SCHEME` when a release changes what a digest covers. Digests of two schemes are never compared.
"""

import codecs
import hashlib
from collections.abc import Mapping

SCHEME = 3


def digest_of(*texts: str | bytes) -> str:
    """Return the digest of some texts. A byte order mark or another kind of line ending does not change it."""
    digest = hashlib.sha256()
    for text in texts:
        data = text.encode(errors="replace") if isinstance(text, str) else text
        lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
        digest.update(hashlib.sha256(b"\n".join(lines)).digest())
    return f"{SCHEME}:{digest.hexdigest()[:12]}"


def digest_of_files(files: Mapping[str, bytes]) -> str:
    return digest_of(*(f"{name} {hashlib.sha256(content).hexdigest()}" for name, content in sorted(files.items())))
