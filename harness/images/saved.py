"""Copies an archive from `docker save` without its tags, and reads which images it holds.

An archive is data, and a tag in it could replace the image of later runs. Engines differ in how they read one, so
the copy is made of what is known to be harmless: plain files with plain names, and lists of images written here.

The classic image store names an image by the hash of its configuration. The containerd store, the default from
Engine 29, names it by the hash of its manifest or index. So one image has another id after it is moved between them.
"""

import hashlib
import io
import json
import posixpath
import re
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

MAX_DOCUMENT_BYTES = 4 << 20  # what a registry takes as a manifest
DAMAGE = (tarfile.TarError, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError, RecursionError)
_SETTINGS = ("Env", "Entrypoint", "Cmd", "Labels", "User", "WorkingDir", "Volumes", "Healthcheck")
_FILES_WITH_TAGS = ("manifest.json", "index.json", "repositories")
_PLAIN_NAME = re.compile(r"\w[\w.:/-]*", re.ASCII)


@dataclass(frozen=True)
class SavedImage:
    ids: set[str]  # each is a hash of what the archive holds, so it cannot claim another image's
    layers: list[str]  # the hashes of their uncompressed content, which no store changes
    settings: Mapping[str, Any]

    def is_same_as(self, inspected: Mapping[str, Any]) -> bool:
        if self.layers != (inspected["RootFS"].get("Layers") or []):
            return False
        # One engine gives an empty value where another gives none.
        return all((self.settings.get(name) or None) == (inspected["Config"].get(name) or None) for name in _SETTINGS)


def copy_without_tags(file: IO[bytes], copy: IO[bytes]) -> list[SavedImage]:
    """Copy an archive, which may be compressed, in one pass. Raises one of `DAMAGE` if it cannot be read."""
    documents: dict[str, bytes] = {}  # the small JSON files
    links: dict[str, str] = {}  # by which `docker save` keeps a repeated layer once
    with tarfile.open(fileobj=file) as archive, tarfile.open(fileobj=copy, mode="w") as output:
        for entry in archive:
            name = posixpath.normpath(entry.name)
            if entry.issym() or entry.islnk():
                start = posixpath.dirname(name) if entry.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(start, entry.linkname))
            elif entry.isfile() and _PLAIN_NAME.fullmatch(name) and (content := archive.extractfile(entry)):
                if entry.size <= MAX_DOCUMENT_BYTES:
                    content = io.BytesIO(small := content.read())
                    if small.lstrip().startswith((b"{", b"[")):
                        documents[name] = small
                if name.lower() not in _FILES_WITH_TAGS:
                    _add(output, name, entry.size, content)

        listed = []
        for image in json.loads(documents.get("manifest.json", b"[]")):
            listed.append({"Config": image["Config"], "Layers": [links.get(one, one) for one in image["Layers"] or ()]})
        indexed = []
        for manifest in json.loads(documents.get("index.json", b"{}")).get("manifests") or ():
            indexed.append({field: manifest[field] for field in ("mediaType", "digest", "size") if field in manifest})
        if listed:
            _add_json(output, "manifest.json", listed)
        if indexed:
            _add_json(output, "index.json", {"schemaVersion": 2, "manifests": indexed})

    by_digest = {content_digest(content): content for content in documents.values()}
    manifests = {manifest["digest"]: _config_ids(manifest["digest"], by_digest) for manifest in indexed}
    config_ids = {content_digest(documents[posixpath.normpath(image["Config"])]) for image in listed}
    images = []
    for config_id in sorted(config_ids.union(*manifests.values()) & by_digest.keys()):
        config = json.loads(by_digest[config_id])
        ids = {config_id} | {digest for digest, leads_to in manifests.items() if config_id in leads_to}
        images.append(SavedImage(ids, config.get("rootfs", {}).get("diff_ids") or [], config.get("config") or {}))
    return images


def _add(archive: tarfile.TarFile, name: str, size: int, content: IO[bytes]) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = size
    archive.addfile(entry, content)


def _add_json(archive: tarfile.TarFile, name: str, document: object) -> None:
    content = json.dumps(document).encode()
    _add(archive, name, len(content), io.BytesIO(content))


def content_digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _config_ids(digest: str, by_digest: Mapping[str, bytes]) -> set[str]:
    """Return the configurations that a manifest or an index leads to. Other platforms' are not in the archive."""
    found, waiting, seen = set(), [digest], set()
    while waiting:
        if (digest := waiting.pop()) not in seen:
            seen.add(digest)
            document = json.loads(by_digest.get(digest, b"{}"))
            if "config" in document:
                found.add(document["config"]["digest"])
            waiting += [manifest["digest"] for manifest in document.get("manifests") or ()]
    return found
