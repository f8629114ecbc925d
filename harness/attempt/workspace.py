"""Takes the files of `keep` from a cell's final workspace, and runs `after` on a copy in a container of its own."""

import asyncio
import contextlib
import tarfile
from collections.abc import AsyncIterator
from pathlib import Path

from harness.attempt.after import read_check, run_after, trouble_of
from harness.attempt.environment.shell import Shell
from harness.attempt.keep import kept_files
from harness.attempt.setup import CellSetup
from harness.contract.environment import After
from harness.contract.observed import AfterNotes
from harness.contract.outcomes import Fault
from harness.contract.record import Record, WorkspaceResult
from harness.contract.spec import SUITE_ENVIRONMENTS, WORKSPACE
from harness.contract.workspace import AFTER_SECONDS, GIT_CONFIG, HOME_WORKSPACE, MAX_ARCHIVE_BYTES
from harness.sandbox.backend import Backend, ContainerSpec

_UNTIL_STDIN_CLOSES = ("/bin/sh", "-c", "read -r _")
# Modes and links stay as they were: this container holds nothing that a link could reach.
# It prints the PATH that a suite's programs have in a cell.
_PREPARE = f"""
mkdir -p "$1" && head -c "$2" | tar -xpf - -C "$1" || exit
[ -e ~/.gitconfig ] || printf %s "$3" > ~/.gitconfig
printf %s:%s:%s {SUITE_ENVIRONMENTS}/python/bin "$ITS_PATH" /opt/venv/lib/*/site-packages/playwright/driver
"""


async def examine_workspace(
    backend: Backend, setup: CellSetup, record: Record, archive: bytes, suite: Path, notes: AfterNotes
) -> WorkspaceResult:
    """Return the kept files and the result of `after`. Raises `Fault` if either cannot be had."""
    script = setup.spec.script
    if not archive or len(archive) > MAX_ARCHIVE_BYTES + tarfile.RECORDSIZE * 2:
        raise Fault("bad-record", "The cell left no copy of its workspace within the limit, for `after` and `keep`.")
    result = WorkspaceResult()
    if script.keep:
        result.files = await asyncio.to_thread(kept_files, archive, script.keep)
    if script.after is not None:
        events = "".join(event.model_dump_json() + "\n" for event in record.events).encode()
        # The copy has the path that the workspace had, since a file may name it.
        folder = WORKSPACE if setup.spec.agent else HOME_WORKSPACE
        async with shell_apart(backend, setup.image, folder, archive) as shell:
            check = read_check(script, After(), suite)
            result.after = await run_after(shell, script, check, AFTER_SECONDS, events)
            notes.trouble = await trouble_of(result.after, check, shell)
    return result


@contextlib.asynccontextmanager
async def shell_apart(
    backend: Backend, image: str, folder: str = HOME_WORKSPACE, archive: bytes = bytes(tarfile.RECORDSIZE)
) -> AsyncIterator[Shell]:
    """Give a shell in `folder`, which holds the files of `archive`. The container is removed after the block."""
    spec = ContainerSpec(image, _UNTIL_STDIN_CLOSES, shared_workspace=folder == WORKSPACE, executes_files=True)
    async with backend.start(spec) as container:
        arguments = [folder, str(len(archive)), GIT_CONFIG]
        path = await Shell(container, None).housekeep("copy the workspace", _PREPARE, arguments, archive)
        yield Shell(container, None, folder, {"PATH": path.decode()})
