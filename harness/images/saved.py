"""Reads which images an archive from `docker save` holds, under each id that an engine may know them by.

The classic image store names an image by the hash of its configuration. The containerd store, the default from
Engine 29, names it by the hash of its manifest or index. So one image has another id after it is moved between them.
"""

import hashlib
import json
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

MAX_DOCUMENT_BYTES = 4 << 20  # what a registry takes as a manifest
_SETTINGS = ("Env", "Entrypoint", "Cmd", "Labels", "User", "WorkingDir")


@dataclass(frozen=True)
class SavedImage:
    """Holds one image of an archive."""

    ids: set[str]
    layers: list[str]  # the hashes of their uncompressed content, which no store changes
    settings: Mapping[str, Any]

    def is_same_as(self, inspected: Mapping[str, Any]) -> bool:
        """Say whether an image that the engine has described has the same files and settings."""
        if self.layers != (inspected["RootFS"].get("Layers") or []):
            return False
        # One engine gives an empty value where another gives none.
        return all((self.settings.get(name) or None) == (inspected["Config"].get(name) or None) for name in _SETTINGS)


def read_saved_images(file: IO[bytes]) -> list[SavedImage]:
    """Return the images in an archive, which may be compressed. There are none in any other file."""
    try:
        documents = _json_files(file)
        index = json.loads(documents.get("index.json", b"{}"))
        images = []
        for entry in json.loads(documents["manifest.json"]):
            stored = documents[entry["Config"]]
            config, config_id = json.loads(stored), f"sha256:{hashlib.sha256(stored).hexdigest()}"
            ids = {config_id}
            for manifest in index.get("manifests") or ():
                if config_id in _config_ids(manifest["digest"], documents):
                    ids.add(manifest["digest"])
            images.append(SavedImage(ids, config["rootfs"].get("diff_ids") or [], config.get("config") or {}))
    except (tarfile.TarError, EOFError, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return []  # the engine says what is wrong with it
    return images


def _json_files(file: IO[bytes]) -> dict[str, bytes]:
    """Read the small JSON files in one pass, since a compressed archive is slow to go back in."""
    documents = {}
    with tarfile.open(fileobj=file) as archive:
        for entry in archive:
            if entry.isfile() and entry.size <= MAX_DOCUMENT_BYTES and (member := archive.extractfile(entry)):
                content = member.read()
                if content.startswith((b"{", b"[")):
                    documents[entry.name.removeprefix("./")] = content
    return documents


def _config_ids(digest: str, documents: Mapping[str, bytes]) -> set[str]:
    """Return the configurations that a manifest or an index leads to. Other platforms' are not in the archive."""
    document = json.loads(documents.get(f"blobs/{digest.replace(':', '/')}", b"{}"))
    found = {document["config"]["digest"]} if "config" in document else set()
    for manifest in document.get("manifests") or ():
        found |= _config_ids(manifest["digest"], documents)
    return found
