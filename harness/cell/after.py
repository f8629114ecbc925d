"""Runs a script's `after` command on a copy of the workspace. It is the entry point of a container of its own.

That container has no relay, no key and no records, because the command may run files that the model wrote. It sends
`READY` before the command starts and the output in a `DATA` frame, and exits with the command's status.
"""

import asyncio
import contextlib
import io
import os
import signal
import tarfile
import tempfile
from pathlib import Path

from conch.process_log import ProcessLog
from harness.cell.link import Link
from harness.cell.workspace import command_environment, give_git_a_user
from harness.contract.frames import Frame, FrameKind
from harness.contract.workspace import TIMED_OUT, AfterSpec


async def main() -> None:
    """Take the command and the workspace from the host, run the one on the other, and exit as the command did."""
    link = Link()
    head, _, archive = (await link.spec).partition(b"\n")
    spec = AfterSpec.model_validate_json(head)
    unpack(archive, Path(spec.folder))
    give_git_a_user()
    link.send(Frame(FrameKind.READY))
    status, output = await run_command(spec)
    link.send(Frame(FrameKind.DATA, payload=output))
    os._exit(status)


def unpack(archive: bytes, folder: Path) -> None:
    """Make the workspace again from its archive."""
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        # Modes and links stay as they were: this container holds nothing that a link could reach.
        tar.extraction_filter = lambda member, path: member
        tar.extractall(folder)


async def run_command(spec: AfterSpec) -> tuple[int, bytes]:
    """Run the command until it exits or its time is up, and return its status and its output."""
    log = ProcessLog()
    with tempfile.TemporaryFile() as stdin:
        stdin.write(spec.stdin.encode())
        stdin.seek(0)
        process = await asyncio.create_subprocess_shell(
            spec.command,
            cwd=spec.folder,
            env=command_environment(),
            stdin=stdin,
            stdout=log.file,
            stderr=None if spec.stderr_apart else log.file,
            start_new_session=True,
        )
    try:
        status = await asyncio.wait_for(process.wait(), spec.max_seconds)
    except TimeoutError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        return TIMED_OUT, _output(log, spec) + f"\n[Stopped at the limit of {spec.max_seconds:g} s.]".encode()
    return (status if status >= 0 else 128 - status), _output(log, spec)  # a signal, as a shell gives it


def _output(log: ProcessLog, spec: AfterSpec) -> bytes:
    """Return the output, without its middle if it is too long: a test runner's summary is at the end."""
    descriptor, size = log.file.fileno(), log.size()
    if size <= spec.max_output_bytes:
        return os.pread(descriptor, size, 0)
    half = spec.max_output_bytes // 2
    mark = f"\n[{size - 2 * half:,} bytes are left out here.]\n".encode()
    return os.pread(descriptor, half, 0) + mark + os.pread(descriptor, half, size - half)


if __name__ == "__main__":
    asyncio.run(main())
