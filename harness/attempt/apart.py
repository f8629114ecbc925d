"""Runs a suite's command in a sealed container of its own, which has no key, no relay and no cell's volume."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from harness.attempt.supervise import GRACE_SECONDS
from harness.contract.frames import MAX_FRAME_BYTES, Frame, FrameError, FrameKind, FrameReader
from harness.contract.outcomes import Fault
from harness.contract.spec import WORKSPACE
from harness.contract.workspace import AfterSpec
from harness.sandbox.backend import MEMORY_BYTES, PYTHON, Backend, Container, ContainerSpec
from harness.text import last_lines

AFTER_RUNNER = (PYTHON, "-m", "harness.cell.after")
EMPTY_ARCHIVE = bytes(1024)  # the two blocks that end a tar archive


@dataclass(frozen=True)
class Ended:
    """Says how the command ended."""

    status: int
    output: str
    stderr: str  # the end of it, if it was kept apart from the output


async def run_apart(
    backend: Backend,
    image: str,
    spec: AfterSpec,
    name: str,
    archive: bytes = EMPTY_ARCHIVE,
    redact: Callable[[str], str] = str,
) -> Ended:
    """Run the command on the files of `archive`. Raises `Fault`, which calls it `name`, unless it ran to its end."""
    payload = spec.model_dump_json().encode() + b"\n" + archive
    if len(payload) > MAX_FRAME_BYTES:
        raise Fault("broke-limit", f"The workspace and the events for {name} are over {MAX_FRAME_BYTES >> 20} MiB.")
    async with backend.start(
        ContainerSpec(image, AFTER_RUNNER, shared_workspace=spec.folder == WORKSPACE)
    ) as container:
        try:
            async with asyncio.timeout(spec.max_seconds + GRACE_SECONDS):
                await container.stream.write(Frame(FrameKind.SPEC, payload=payload).encode())
                frames = await _read_frames(container, 2 * spec.max_output_bytes)
        except TimeoutError:
            raise Fault("hung", f"The container of {name} did not end within {spec.max_seconds:g} s.") from None
        except FrameError as error:
            raise Fault("broke-limit", f"The container of {name} sent {error} on the attach stream.") from None
        container.stream.close()
        ended = await container.stop(ended=True)
        stderr = redact(container.stream.stderr.decode(errors="replace"))

    if ended.out_of_memory:
        raise Fault("out-of-memory", f"{name} ran out of memory; its limit is {MEMORY_BYTES >> 20} MiB.")
    if FrameKind.DATA not in frames:
        when = "before the command ended" if FrameKind.READY in frames else "before the command started"
        raise Fault("killed", f"The container of {name} exited with status {ended.status} {when}. {last_lines(stderr)}")
    return Ended(ended.status, redact(frames[FrameKind.DATA].decode(errors="replace")), stderr)


async def _read_frames(container: Container, max_bytes: int) -> dict[FrameKind, bytes]:
    """Read the container's stdout to its end, and return the last payload of each kind of frame."""
    reader = FrameReader()
    frames: dict[FrameKind, bytes] = {}
    size = 0
    while data := await container.stream.read():
        size += len(data)
        if size > max_bytes:
            raise FrameError("too much output")
        for frame in reader.feed(data):
            frames[frame.kind] = frame.payload
    return frames
