"""Takes from a cell's final workspace what its check reads: the files of `keep`, and the result of `after`."""

import asyncio
import tarfile
from pathlib import Path

from harness.attempt.after import run_after
from harness.attempt.apart import shell_apart
from harness.attempt.keep import kept_files
from harness.attempt.setup import CellSetup
from harness.attempt.trouble import read_check, trouble_of
from harness.contract.environment import After
from harness.contract.observed import AfterNotes
from harness.contract.outcomes import Fault
from harness.contract.record import Record
from harness.contract.spec import WORKSPACE
from harness.contract.workspace import AFTER_SECONDS, HOME_WORKSPACE, MAX_ARCHIVE_BYTES, WorkspaceResult
from harness.sandbox.backend import Backend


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
