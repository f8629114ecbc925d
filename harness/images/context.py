"""Packs a user's build folder as `docker build` would, less the files that usually hold secrets."""

import hashlib
import os
import posixpath
import stat
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from docker.utils.fnmatch import fnmatchcase  # Docker's patterns, in which `*` stops at a slash and `**` does not

from harness.errors import UsageError
from harness.paths import is_private
from harness.store.files import read_text

MAX_CONTEXT_BYTES = 2 << 30


@dataclass
class BuildFolder:
    """Lists what a folder gives to a build. Links stay links, so none can bring in a file from elsewhere."""

    root: Path
    plain: bool = False  # nothing is withheld, and no mode is changed
    names: list[str] = field(default_factory=list)  # of files, folders and links, each after its parent
    withheld: list[str] = field(default_factory=list)  # as private, though `docker build` would have sent them

    def digest(self, *, portable: bool = False) -> bytes:
        """Hash the names, modes, contents and links' targets, which are all that a build depends on.

        A `portable` hash leaves out the bits of a mode that differ between two copies, as by a umask.
        """
        digest = hashlib.sha256()
        for name in self.names:
            path = self.root / name
            mode = path.lstat().st_mode
            content = b""
            if stat.S_ISLNK(mode):
                content = os.fsencode(path.readlink())
            elif stat.S_ISREG(mode):
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").digest()
            if portable:
                mode = stat.S_IFMT(mode) | mode & stat.S_IXUSR
            digest.update(repr((name, mode, content)).encode())
        return digest.digest()

    def add_to(self, archive: tarfile.TarFile) -> None:
        for name in self.names:
            archive.add(self.root / name, name, recursive=False, filter=self._for_any_user)

    def _for_any_user(self, entry: tarfile.TarInfo) -> tarfile.TarInfo:
        """Make the entry root's, and let a cell's user read it, and run it if it is a program."""
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        if self.plain:
            return entry
        runs = entry.mode & stat.S_IXUSR or (entry.isreg() and _is_program(self.root / entry.name))
        entry.mode |= 0o555 if runs else 0o444
        return entry


def read_build_folder(
    root: Path, dockerfile: str, replaced: tuple[str, ...] = (), *, plain: bool = False
) -> BuildFolder:
    """List a folder by the ignore file of its Dockerfile, without the names that the caller has `replaced`."""
    folder, size = BuildFolder(root, plain), 0
    for name in _not_ignored(root, "", _ignore_patterns(root, dockerfile), plain):
        if is_private(name) and not plain:
            folder.withheld.append(name)
        elif name not in replaced:
            folder.names.append(name)
            size += (root / name).lstat().st_size
        if size > MAX_CONTEXT_BYTES:
            raise UsageError(
                f"{root} holds over {MAX_CONTEXT_BYTES >> 30} GiB. Name what the build does not need in .dockerignore."
            )
    return folder


def _not_ignored(root: Path, parent: str, patterns: list[str], plain: bool) -> Iterator[str]:
    has_exceptions = any(pattern.startswith("!") for pattern in patterns)
    for path in sorted((root / parent).iterdir()):
        name = posixpath.join(parent, path.name)
        ignored = _is_ignored(name, patterns)
        inside: list[str] = []
        withheld = is_private(name) and not plain
        if path.is_dir() and not path.is_symlink() and not withheld and (has_exceptions or not ignored):
            inside = list(_not_ignored(root, name, patterns, plain))
        if inside or not ignored:
            yield name
            yield from inside


def _ignore_patterns(root: Path, dockerfile: str) -> list[str]:
    own = root / f"{dockerfile}.dockerignore"
    path = own if own.is_file() else root / ".dockerignore"
    patterns = []
    for line in read_text(path).splitlines() if path.is_file() else ():
        pattern = line.strip().removeprefix("!").strip()
        if pattern and not line.startswith("#"):
            sign = "!" if line.strip().startswith("!") else ""
            patterns.append(sign + posixpath.normpath(pattern).lstrip("/").replace("[^", "[!"))
    return patterns


def _is_ignored(name: str, patterns: list[str]) -> bool:
    """Let the last pattern that matches the name, or a folder above it, decide.

    The SDK's `exclude_paths` will not do: unlike Docker, it ignores letter case.
    """
    parts = name.split("/")
    paths = ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
    for pattern in reversed(patterns):
        if any(fnmatchcase(path, pattern.removeprefix("!")) for path in paths):
            return not pattern.startswith("!")
    return False


def _is_program(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF"))
