"""Takes from a cell's final workspace what its check reads: the files of `keep`, and the result of `after`."""

import asyncio
import tarfile

from harness.contract.frames import Frame, FrameError, FrameKind, FrameReader
from harness.contract.outcomes import Fault
from harness.contract.record import AfterResult
from harness.contract.spec import WORKSPACE
from harness.contract.workspace import (
    AFTER_SECONDS,
    HOME_WORKSPACE,
    MAX_ARCHIVE_BYTES,
    MAX_OUTPUT_BYTES,
    AfterSpec,
    WorkspaceResult,
)
from harness.gateway.redact import Redactor
from harness.run.keep import kept_files
from harness.run.spec import CellSetup
from harness.run.supervise import GRACE_SECONDS
from harness.sandbox.backend import MEMORY_BYTES, PYTHON, Backend, Container, ContainerSpec
from harness.text import last_lines

AFTER_RUNNER = (PYTHON, "-m", "harness.cell.after")
NO_ENVIRONMENT = "The cell did not use its environment. Its image may be too old to have one."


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


def without_keys(result: WorkspaceResult | None, redactor: Redactor) -> WorkspaceResult:
    """Return what an environment's `after` and `keep` gave, without keys. Raises `Fault` if they never ran."""
    if result is None:
        raise Fault("bad-record", NO_ENVIRONMENT)
    after = result.after
    if after:
        redacted = {
            "output": redactor.text(after.output),
            "refused_hosts": [redactor.text(host) for host in after.refused_hosts],
            "unreachable_hosts": [redactor.text(host) for host in after.unreachable_hosts],
        }
        after = after.model_copy(update=redacted)
    files = {redactor.text(name): redactor.data(content) for name, content in result.files.items()}
    return WorkspaceResult(after=after, files=files)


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
