"""Runs a script's `after` command, in an environment or on a copy of the cell's workspace."""

import shlex
from collections.abc import Sequence

from harness.attempt.environment.shell import Shell
from harness.attempt.trouble import CheckText
from harness.contract.hosts import Connection, Destination
from harness.contract.record import AfterResult
from harness.contract.spec import Script


async def run_after(shell: Shell, script: Script, check: CheckText, seconds: float, events: bytes = b"") -> AfterResult:
    assert script.after is not None
    if check.own_scripts:  # a file that the task gives as text has no mode
        await shell.run(shlex.join(["chmod", "+x", "--", *check.own_scripts]), seconds)
    reply = await shell.run(script.after, seconds, stdin=events if script.after_reads_events else b"")
    return AfterResult(status=reply.status, output=reply.text, timed_out=reply.timed_out)


def note_hosts(after: AfterResult, failures: Sequence[Connection]) -> None:
    """Add the hosts that the command itself asked for in vain."""
    for failure in failures:
        destination = Destination.parse(failure.host)
        # A port of the loopback on which nothing listens is a service that is down, not a host.
        if not failure.by_after or (failure.outcome == "refused" and destination.is_loopback):
            continue
        hosts = after.refused_hosts if failure.outcome == "refused" else after.unreachable_hosts
        if destination.to_name not in hosts:
            hosts.append(destination.to_name)
