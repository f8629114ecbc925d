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
from harness.gateway.redact import Redactor
from harness.sandbox.backend import Backend


async def examine_workspace(
    backend: Backend, setup: CellSetup, record: Record, archive: bytes, redactor: Redactor
) -> WorkspaceResult:
    """Return the kept files and the result of `after`, without keys. Raises `Fault` if either cannot be had."""
    script = setup.spec.script
    if not archive or len(archive) > MAX_ARCHIVE_BYTES + tarfile.RECORDSIZE * 2:
        raise Fault("bad-record", "The cell left no copy of its workspace within the limit, for `after` and `keep`.")
    result = WorkspaceResult()
    if script.keep:
        for name, content in (await asyncio.to_thread(kept_files, archive, script.keep)).items():
            result.files[redactor.text(name)] = redactor.data(content)
    if script.after is not None:
        events = record.events if script.after_reads_events else []
        stdin = "".join(event.model_dump_json() + "\n" for event in events)
        result.after = await _run_after(backend, setup, script.after, stdin, archive, redactor)
    return result


def without_keys(result: WorkspaceResult | None, redactor: Redactor) -> WorkspaceResult:
    """Return what an environment's `after` and `keep` gave, without keys. Raises `Fault` if they never ran."""
    if result is None:
        raise Fault("bad-record", "The cell did not use its environment.")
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
    backend: Backend, setup: CellSetup, command: str, stdin: str, archive: bytes, redactor: Redactor
) -> AfterResult:
    has_agent = setup.spec.agent is not None
    # The copy has the path that the workspace had, since a file may name it.
    spec = AfterSpec(command=command, folder=WORKSPACE if has_agent else HOME_WORKSPACE, stdin=stdin)
    ended = await run_apart(backend, setup.image, spec, "`after`", archive, redactor.text)
    return AfterResult(status=ended.status, output=ended.output)
