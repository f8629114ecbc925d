"""Takes from a cell's final workspace what its check reads: the files of `keep`, and the result of `after`."""

import asyncio
import io
import tarfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from harness.contract.frames import Frame, FrameError, FrameKind, FrameReader
from harness.contract.outcomes import Fault
from harness.contract.record import AfterResult
from harness.contract.spec import WORKSPACE
from harness.contract.workspace import (
    AFTER_SECONDS,
    HOME_WORKSPACE,
    MAX_ARCHIVE_BYTES,
    MAX_ARCHIVE_ENTRIES,
    MAX_OUTPUT_BYTES,
    AfterSpec,
    WorkspaceResult,
)
from harness.gateway.redact import Redactor
from harness.run.spec import CellSetup
from harness.run.supervise import GRACE_SECONDS
from harness.sandbox.backend import MEMORY_BYTES, PYTHON, Backend, Container, ContainerSpec
from harness.text import last_lines

AFTER_RUNNER = (PYTHON, "-m", "harness.cell.after")
MAX_KEPT_BYTES = 8 << 20
MAX_KEPT_FILES = 1000


async def examine_workspace(backend: Backend, setup: CellSetup, archive: bytes, redactor: Redactor) -> WorkspaceResult:
    """Return the kept files and the result of `after`, without keys. Raises `Fault` if either cannot be had."""
    script = setup.spec.script
    if not archive or len(archive) > MAX_ARCHIVE_BYTES + tarfile.RECORDSIZE * 2:
        raise Fault("bad-record", "The cell left no copy of its workspace within the limit, for `after` and `keep`.")
    result = WorkspaceResult()
    if script.keep:
        for name, content in (await asyncio.to_thread(kept_files, archive, script.keep)).items():
            result.files[redactor.text(name)] = redactor.data(content)
    if script.after is not None:
        result.after = await _run_after(backend, setup, script.after, archive, redactor)
    return result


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
                if not entry.isreg() or not any(_is_kept(path, pattern) for pattern in patterns):
                    continue
                size += entry.size
                if size > MAX_KEPT_BYTES or len(files) >= MAX_KEPT_FILES:
                    limit = f"{MAX_KEPT_BYTES >> 20} MiB or {MAX_KEPT_FILES:,} files"
                    raise Fault("broke-limit", f"What `keep` matched passes the limit of {limit}. Narrow its globs.")
                content = tar.extractfile(entry)
                files[entry.name] = content.read() if content else b""
    except tarfile.TarError as error:
        raise Fault("bad-record", f"The copy of the cell's workspace is not valid: {error}.") from None
    return files


def _is_kept(path: Sequence[str], pattern: Sequence[str]) -> bool:
    """Say whether the pattern is the very path or a folder of it, or else matches it as a glob."""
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


async def _run_after(
    backend: Backend, setup: CellSetup, command: str, archive: bytes, redactor: Redactor
) -> AfterResult:
    """Run the command on a copy of the workspace, in a new container that has no key, no relay and no records."""
    has_agent = setup.spec.agent is not None
    # The copy has the path that the workspace had, since a file may name it.
    spec = AfterSpec(command=command, folder=WORKSPACE if has_agent else HOME_WORKSPACE)
    message = Frame(FrameKind.SPEC, payload=spec.model_dump_json().encode() + b"\n" + archive)
    async with backend.start(ContainerSpec(setup.image, AFTER_RUNNER, shared_workspace=has_agent)) as container:
        try:
            async with asyncio.timeout(AFTER_SECONDS + GRACE_SECONDS):
                await container.stream.write(message.encode())
                frames = await _read_frames(container)
        except TimeoutError:
            raise Fault("hung", f"The container of `after` did not end within {AFTER_SECONDS} s.") from None
        container.stream.close()
        ended = await container.stop(ended=True)
        stderr = redactor.text(container.stream.stderr.decode(errors="replace"))

    if ended.out_of_memory:
        raise Fault("out-of-memory", f"`after` ran out of memory; its limit is {MEMORY_BYTES >> 20} MiB.")
    if FrameKind.DATA not in frames:
        when = "before the command ended" if FrameKind.READY in frames else "before the command started"
        raise Fault(
            "killed", f"The container of `after` exited with status {ended.status} {when}. {last_lines(stderr)}"
        )
    return AfterResult(status=ended.status, output=redactor.text(frames[FrameKind.DATA].decode(errors="replace")))


async def _read_frames(container: Container) -> dict[FrameKind, bytes]:
    """Read the container's stdout to its end, and return the last payload of each kind of frame."""
    reader = FrameReader()
    frames: dict[FrameKind, bytes] = {}
    size = 0
    try:
        while data := await container.stream.read():
            size += len(data)
            if size > 2 * MAX_OUTPUT_BYTES:
                raise FrameError("too much output")
            for frame in reader.feed(data):
                frames[frame.kind] = frame.payload
    except FrameError as error:
        raise Fault("broke-limit", f"The container of `after` sent {error} on the attach stream.") from None
    return frames
