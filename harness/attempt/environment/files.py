"""Moves files into and out of an environment. The container's own `tar` does it, with no right beyond the container."""

import asyncio
import glob
import io
import itertools
import posixpath
import tarfile
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from harness.attempt.environment.shell import ROOT, Shell
from harness.attempt.keep import MAX_KEPT_BYTES, MAX_KEPT_FILES, TOO_MUCH_KEPT, is_kept, kept_files
from harness.contract.outcomes import Fault
from harness.contract.workspace import FileContent
from harness.suite.files import MAX_COPY_BYTES, read_files

_UNPACK = 'cd "$1" && head -c "$2" | tar -xf -'
# Paths that do not exist are dropped from the arguments, and so is the folder in $1.
_WITH_THOSE_THAT_EXIST = """
cd "$1" 2>/dev/null || exit 0
shift
for path; do shift; [ ! -e "$path" ] || set -- "$@" "$path"; done
[ $# != 0 ] || exit 0
"""
# With status 1, GNU tar says that a file changed as it was read, which a running service may well cause.
_PACK = _WITH_THOSE_THAT_EXIST + 'tar -cf - "$@"; [ $? -le 1 ]'
_PACK_ONE = 'cd / && path=$1 && shift && [ -e "$path" ] || exit 0; tar -cf - "$@" "$path"; [ $? -le 1 ]'
_LIST = _WITH_THOSE_THAT_EXIST + 'command -v find >&2 || exit; find "$@" -xdev -type f -print0 2>/dev/null; exit 0'


async def put_files(shell: Shell, files: Mapping[str, FileContent], executables: Collection[str]) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            assert not isinstance(content, Path), "the suite's files have been read"
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.size, entry.mtime = len(data), int(time.time())
            entry.mode = 0o755 if name in executables else 0o644
            tar.addfile(entry, io.BytesIO(data))
    if files:
        await unpack(shell, archive.getvalue())


async def put_suite_files(shell: Shell, files: Mapping[str, FileContent], suite_folder: Path) -> None:
    """Write files by their absolute paths, as root, so that every user can read and run them."""
    read = await asyncio.to_thread(read_files, files, suite_folder, MAX_COPY_BYTES)
    await put_files(as_root(shell), read.contents, executables=read.contents)


async def put_starting_files(shell: Shell, files: Mapping[str, FileContent], suite_folder: Path) -> None:
    """Write files in the shell's folder, as root. Those that are executable in the suite stay so."""
    read = await asyncio.to_thread(read_files, files, suite_folder, MAX_COPY_BYTES)
    await put_files(replace(shell, user=ROOT), read.contents, read.executables)


async def unpack(shell: Shell, archive: bytes) -> None:
    """Extract an archive that the host has made, in the shell's folder."""
    doing = f"write files in {shell.folder} in the environment"
    await shell.housekeep(doing, _UNPACK, [shell.folder, str(len(archive))], archive)


async def keep_files(shell: Shell, globs: Sequence[str], folder: str) -> dict[str, bytes]:
    """Read the regular files that match the globs, by their paths from `folder`."""
    if not globs:
        return {}
    root, doing = as_root(shell), "read the files of `keep`"
    patterns = [PurePosixPath(pattern).parts for pattern in globs]
    starts = {_fixed_start(pattern) for pattern in patterns}
    listed = await root.housekeep(doing, _LIST, [folder, *sorted(starts)], max_bytes=32 << 20)
    names = []
    for name in dict.fromkeys(listed.decode(errors="replace").split("\0")):
        if name and any(is_kept(PurePosixPath(name).parts, pattern) for pattern in patterns):
            names.append(name)
    if len(names) > MAX_KEPT_FILES:
        raise Fault("broke-limit", TOO_MUCH_KEPT)
    if not names:
        return {}
    archive = await root.housekeep(doing, _PACK, [folder, *names], max_bytes=2 * MAX_KEPT_BYTES)
    files = await asyncio.to_thread(kept_files, archive, globs) if archive else {}
    return {str(PurePosixPath(name)): content for name, content in files.items()}


async def keep_paths(shell: Shell, globs: Sequence[str]) -> dict[str, bytes]:
    kept = await keep_files(shell, [path.lstrip("/") for path in globs], "/")
    return {f"/{name}": content for name, content in kept.items()}


async def overwrite(shell: Shell, contents: Mapping[str, bytes]) -> None:
    """Write small text files in place, since a mounted one cannot be replaced. One that is read-only is left."""
    script = 'while [ $# != 0 ]; do chmod 644 "$1"; printf %s "$2" > "$1"; shift 2; done 2>/dev/null; exit 0'
    arguments = [word for path, content in contents.items() for word in (path, content.decode(errors="replace"))]
    await as_root(shell).housekeep("put back the network's settings", script, arguments)


async def pack_paths(
    shell: Shell, paths: Sequence[str], exclude: Mapping[str, Sequence[str]], linkable: Sequence[str]
) -> dict[str, bytes]:
    """Return, by absolute path, an archive of what is there, with no link that leads out of it and of `linkable`."""
    archives: dict[str, bytes] = {}
    doing = "copy files from the model's container"
    for path in paths:
        # A pattern that starts with ./ starts from the folder that is copied.
        patterns = [f".{path}{one[1:]}" if one.startswith("./") else one for one in exclude.get(path, ())]
        arguments = [f".{path}", *(f"--exclude={pattern}" for pattern in patterns)]
        untrusted = await as_root(shell).housekeep(doing, _PACK_ONE, arguments, max_bytes=MAX_COPY_BYTES)
        if untrusted:
            archives[path] = await asyncio.to_thread(only_within, untrusted, [path], linkable)
        if sum(map(len, archives.values())) > MAX_COPY_BYTES:
            raise Fault("broke-limit", f"Could not {doing}: that is over {MAX_COPY_BYTES >> 20} MiB.")
    return archives


async def replace_paths(shell: Shell, archives: Mapping[str, bytes]) -> None:
    """Put what `pack_paths` gave in place of what the image has there, so that a deleted file stays deleted."""
    root = as_root(shell)
    if archives:
        await root.housekeep("make room for the copied files", 'rm -rf "$@" 2>/dev/null; exit 0', list(archives))
    for archive in archives.values():
        await unpack(root, archive)


def only_within(untrusted: bytes, paths: Sequence[str], linkable: Sequence[str] = ()) -> bytes:
    """Write an archive again without anything that lies or leads outside `paths`. The model may have replaced `tar`."""
    archive = io.BytesIO()
    size = 0
    links: dict[PurePosixPath, tarfile.TarInfo] = {}
    folders: set[PurePosixPath] = set()
    written: set[PurePosixPath] = set()
    try:
        with (
            tarfile.open(fileobj=io.BytesIO(untrusted or bytes(tarfile.RECORDSIZE)), mode="r:") as source,
            tarfile.open(fileobj=archive, mode="w") as target,
        ):
            for entry in source:
                path = PurePosixPath("/", entry.name)
                inside = ".." not in path.parts and any(path.is_relative_to(wanted) for wanted in paths)
                if not inside or not (entry.isreg() or entry.isdir() or entry.issym() or entry.islnk()):
                    continue
                copy = tarfile.TarInfo(str(path.relative_to("/")))
                copy.mode, copy.mtime, copy.uid, copy.gid = entry.mode & 0o777, entry.mtime, entry.uid, entry.gid
                folders.update(path.parents)
                if entry.issym():
                    if _stays_within(path, entry.linkname, [*paths, *linkable]):
                        copy.type, copy.linkname, links[path] = tarfile.SYMTYPE, entry.linkname, copy
                    continue
                if entry.islnk():
                    if (first := PurePosixPath("/", entry.linkname)) in written:
                        copy.type, copy.linkname = tarfile.LNKTYPE, str(first.relative_to("/"))
                        target.addfile(copy)
                    continue
                if entry.isreg():
                    written.add(path)
                copy.type, copy.size = (tarfile.DIRTYPE, 0) if entry.isdir() else (tarfile.REGTYPE, entry.size)
                size += copy.size  # a sparse file counts in full
                if size > MAX_COPY_BYTES:
                    raise tarfile.TarError(f"it is over {MAX_COPY_BYTES >> 20} MiB")
                target.addfile(copy, source.extractfile(entry))
            for path, link in links.items():  # last, and none with anything below it, so nothing is written through one
                if path not in folders:
                    target.addfile(link)
    except (tarfile.TarError, ValueError, KeyError, RecursionError) as error:
        raise Fault("bad-record", f"The copy of the files for `after` is not valid: {error}.") from None
    return archive.getvalue()


def _stays_within(link: PurePosixPath, target: str, paths: Sequence[str]) -> bool:
    """A `..` counts only at the target's start, since a part before it could be another link."""
    if ".." in itertools.dropwhile(lambda part: part == "..", PurePosixPath(target).parts):
        return False
    return any(map(PurePosixPath(posixpath.normpath(link.parent / target)).is_relative_to, paths))


def as_root(shell: Shell) -> Shell:
    return replace(shell, user=ROOT, folder="/")


def _fixed_start(pattern: Sequence[str]) -> str:
    """Return the part of a glob that comes before its first wildcard, which is all that needs searching."""
    fixed = itertools.takewhile(lambda part: glob.escape(part) == part, pattern)
    return "/".join([".", *fixed])
