"""Fills the workspace before the first turn, and packs it after the last."""

import asyncio
import contextlib
import errno
import io
import os
import signal
import stat
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Collection, Mapping
from pathlib import Path

from conch.process_log import ProcessLog
from harness.contract.outcomes import Fault
from harness.contract.spec import SUITE_ENVIRONMENTS
from harness.contract.workspace import GIT_CONFIG, MAX_ARCHIVE_BYTES, MAX_ARCHIVE_ENTRIES, SETUP_SECONDS, FileContent

# With a fixed date, the commits of `setup` have the same hashes in every cell, which replay relies on.
_GIT_DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T12:00:00Z")
_ADVICE = {
    126: "Nothing in the workspace can be executed here, so start a script with its interpreter, as in `sh make.sh`.",
    127: "Add the missing program's package to image/packages.txt.",
}


def command_variables() -> dict[str, str]:
    """Return the variables that a suite's programs start with. The model's key is not among them."""
    inherited = {name: os.environ[name] for name in ("HOME", "PYTHONPATH", "LANG") if name in os.environ}
    node_folder = Path(sysconfig.get_path("purelib"), "playwright/driver")  # last, so that a suite's own Node wins
    return inherited | {"PATH": f"{SUITE_ENVIRONMENTS}/python/bin:{os.environ['PATH']}:{node_folder}"}


def give_git_a_user() -> None:
    """Let git commit, unless the image has settings of its own for it."""
    with contextlib.suppress(FileExistsError), (Path.home() / ".gitconfig").open("x", encoding="utf-8") as file:
        file.write(GIT_CONFIG)


def write_files(workspace: Path, files: Mapping[str, FileContent], executables: Collection[str] = ()) -> None:
    """Write a script's files. Raises `Fault` for one that cannot be written, such as both `a` and `a/b`."""
    for name, content in files.items():
        assert not isinstance(content, Path), "the host reads the suite's files"
        path = workspace / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
                raise
            raise Fault("task-crash", f"The script's file {name!r} cannot be written: {error}.") from None
        if name in executables:
            path.chmod(0o755)


async def run_setup(command: str, workspace: Path, variables: Mapping[str, str]) -> None:
    """Run a script's `setup` in the workspace. Raises `Fault`, with its output, if it fails or takes too long.

    What it leaves running in the background lives until the cell ends.
    """
    log = ProcessLog()
    process = await asyncio.create_subprocess_shell(
        command,
        cwd=workspace,
        env=_GIT_DATES | dict(variables),
        stdin=subprocess.DEVNULL,
        stdout=log.file,
        stderr=log.file,
        start_new_session=True,
    )
    try:
        status = await asyncio.wait_for(process.wait(), SETUP_SECONDS)
    except TimeoutError:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        problem = f"did not end within {SETUP_SECONDS:g} s."
    else:
        if status == 0:
            return
        problem = f"exited with status {status}. {_ADVICE.get(status, '')}".strip()
    print(log.since(0), file=sys.stderr, flush=True)  # stored whole with the cell
    raise Fault("task-crash", f"The script's setup {problem} Its last lines: {log.last_lines() or 'none'}")


def pack(workspace: Path) -> bytes:
    """Return the workspace as a tar archive, with its modes, times and links. Raises `Fault` past the limits."""
    packed = io.BytesIO()
    root = workspace.resolve()
    entries = 0
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        # By descriptors, since an agent may still be running, and could swap a folder for a link out.
        for parent, folders, files, descriptor in os.fwalk(root):
            for name in sorted(folders + files):
                with contextlib.suppress(FileNotFoundError, PermissionError):  # it has gone, or nobody may read it
                    _add(archive, Path(parent, name).relative_to(root), descriptor)
                entries += 1
                if entries > MAX_ARCHIVE_ENTRIES or packed.tell() > MAX_ARCHIVE_BYTES:
                    limit = f"{MAX_ARCHIVE_BYTES >> 20} MiB or {MAX_ARCHIVE_ENTRIES:,} files"
                    raise Fault("broke-limit", f"The workspace passed the limit of {limit} for `after` and `keep`.")
    return packed.getvalue()


def _add(archive: tarfile.TarFile, path: Path, folder: int) -> None:
    """Add a file, a folder or a link. A socket or a pipe has nothing to copy."""
    status = os.stat(path.name, dir_fd=folder, follow_symlinks=False)
    entry = tarfile.TarInfo(path.as_posix())
    entry.mode = stat.S_IMODE(status.st_mode)
    entry.mtime = int(status.st_mtime)
    if stat.S_ISDIR(status.st_mode):
        entry.type = tarfile.DIRTYPE
        archive.addfile(entry)
    elif stat.S_ISLNK(status.st_mode):
        entry.type = tarfile.SYMTYPE
        entry.linkname = os.readlink(path.name, dir_fd=folder)
        archive.addfile(entry)
    elif stat.S_ISREG(status.st_mode):
        descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with os.fdopen(descriptor, "rb") as file:
            content = file.read(MAX_ARCHIVE_BYTES + 1)
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
