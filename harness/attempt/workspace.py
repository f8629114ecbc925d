"""Takes from a cell's final workspace what its check reads: the files of `keep`, and the result of `after`."""

import asyncio
import tarfile

from harness.attempt.apart import run_apart
from harness.attempt.keep import kept_files
from harness.attempt.setup import CellSetup
from harness.contract.outcomes import Fault
from harness.contract.record import AfterResult, Record
from harness.contract.spec import WORKSPACE
from harness.contract.workspace import HOME_WORKSPACE, MAX_ARCHIVE_BYTES, AfterSpec, WorkspaceResult
from harness.gateway.markers import Markers
from harness.sandbox.backend import Backend


async def examine_workspace(
    backend: Backend, setup: CellSetup, record: Record, archive: bytes, markers: Markers
) -> WorkspaceResult:
    """Return the kept files and the result of `after`, fit to store. Raises `Fault` if either cannot be had."""
    script = setup.spec.script
    if not archive or len(archive) > MAX_ARCHIVE_BYTES + tarfile.RECORDSIZE * 2:
        raise Fault("bad-record", "The cell left no copy of its workspace within the limit, for `after` and `keep`.")
    result = WorkspaceResult()
    if script.keep:
        result.files = markers.hide(await asyncio.to_thread(kept_files, archive, script.keep))
    if script.after is not None:
        events = markers.restore(record.events) if script.after_reads_events else []
        stdin = "".join(event.model_dump_json() + "\n" for event in events)
        result.after = await _run_after(backend, setup, script.after, stdin, archive, markers)
    return result


def without_secrets(result: WorkspaceResult | None, markers: Markers) -> WorkspaceResult:
    """Return what an environment's `after` and `keep` gave, fit to store. Raises `Fault` if they never ran."""
    if result is None:
        raise Fault("bad-record", "The cell did not use its environment.")
    return markers.hide(result)


async def _run_after(
    backend: Backend, setup: CellSetup, command: str, stdin: str, archive: bytes, markers: Markers
) -> AfterResult:
    has_agent = setup.spec.agent is not None
    # The copy has the path that the workspace had, since a file may name it.
    spec = AfterSpec(command=command, folder=WORKSPACE if has_agent else HOME_WORKSPACE, stdin=stdin)
    ended = await run_apart(backend, setup.image, spec, "`after`", archive, markers.hide)
    return AfterResult(status=ended.status, output=ended.output)
