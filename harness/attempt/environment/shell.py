"""Runs shell commands in an environment container, which needs no program of ours."""

import asyncio
import contextlib
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.contract.environment import CommandReply
from harness.contract.outcomes import Fault
from harness.contract.workspace import MAX_OUTPUT_BYTES, TIMED_OUT
from harness.sandbox.backend import Container, Process
from harness.text import last_lines

ROOT = "0:0"
HOUSEKEEPING_SECONDS = 300  # for each of the host's own commands, such as one that copies files

# This shell leads a process group of its own, and runs one command in it:
# - A watcher kills the group if stdin closes first, which is how the host stops a command.
# - A mark, and not the end of the output, says that the command is over, since what it left running holds the pipe.
# - Once the host has stopped reading, the second `cat` takes over, so that what was left running can still print.
# - When memory runs out, the kernel picks one of the command's processes, and not one of these.
# - A name that /etc/hosts gives to the loopback is a service of the task's, so it is kept from the proxy as that is.
_WRAPPER = r"""
mark=$1 input_bytes=$2 folder=$3 command=$CONCH_EVAL_COMMAND
unset CONCH_EVAL_COMMAND
shell=$(command -v bash) || shell=/bin/sh
set -f
[ -z "$no_proxy" ] || [ ! -r /etc/hosts ] || while read -r address names && [ ${#no_proxy} -lt 8000 ]; do
    case $address in 127.*)
        for name in ${names%%#*}; do
            [ "$name" = localhost ] || export no_proxy="$no_proxy,$name" NO_PROXY="$NO_PROXY,$name"
        done
    esac
done </etc/hosts
input=/dev/null
if [ "$input_bytes" != 0 ]; then
    input=$(mktemp) && head -c "$input_bytes" > "$input" || exit
fi
exec 3<&0 <"$input"
[ "$input_bytes" = 0 ] || rm -f "$input"
{ read -r _ <&3; kill -9 -$$; } >/dev/null 2>&1 &
watcher=$!
exec 3<&-
{
    (echo 1000 2>/dev/null >/proc/self/oom_score_adj; cd "$folder"; exec "$shell" -c "$command")
    status=$?
    kill -9 $watcher 2>/dev/null
    printf '\036%s %s\036' "$mark" $status
} 2>&1 | { cat; exec cat >/dev/null 2>&1; }
"""
# So that nothing in /usr/local stands in for a tool that the host's own scripts use.
_SYSTEM_PATH = "ITS_PATH=$PATH PATH=/usr/bin:/bin:$PATH\n"
_MARK_BYTES = 64  # more than the mark and its status take


@dataclass(frozen=True)
class Shell:
    container: Container
    user: str | None  # `None` is the image's
    folder: str = "/"
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # beside the container's own

    async def run(
        self, command: str, seconds: float, max_bytes: int = MAX_OUTPUT_BYTES, stdin: bytes = b""
    ) -> CommandReply:
        """Run a command with bash, or else sh. The time limit, or a cancellation, ends its whole process group."""
        mark = secrets.token_hex(8)
        ending = re.compile(rb"\x1e%s (\d{1,3})\x1e" % mark.encode())
        wrapped = ["/bin/sh", "-c", _WRAPPER, "sh", mark, str(len(stdin)), self.folder]
        variables = {**self.variables, "CONCH_EVAL_COMMAND": command}
        output = _Output(max_bytes)
        unsearched = b""
        async with self.container.start_command(wrapped, user=self.user, folder="/", variables=variables) as process:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await process.stream.write(stdin)
                    while data := await process.stream.read():
                        unsearched += data
                        if found := ending.search(unsearched):
                            output.add(unsearched[: found.start()])
                            return output.reply(int(found[1]))
                        output.add(unsearched[:-_MARK_BYTES])
                        unsearched = unsearched[-_MARK_BYTES:]
                    # The wrapper did not start, or the command killed it.
                    output.add(unsearched + process.stream.stderr)
                    return output.reply(await process.wait())
        output.add(unsearched)
        return output.reply(TIMED_OUT, timed_out=True)

    def start(self, command: Sequence[str]) -> contextlib.AbstractAsyncContextManager[Process]:
        return self.container.start_command(command, user=self.user, folder=self.folder, variables=self.variables)

    async def housekeep(
        self, doing: str, script: str, arguments: Sequence[str] = (), stdin: bytes = b"", max_bytes: int = 8 << 20
    ) -> bytes:
        """Run a script of the host's own, and return its stdout. Raises `Fault`, which says what it was `doing`."""
        command = ["/bin/sh", "-c", _SYSTEM_PATH + script, "sh", *arguments]
        async with self.container.start_command(command, user=self.user, folder="/") as process:
            return await output_of(process, doing, stdin, max_bytes)


async def output_of(process: Process, doing: str, stdin: bytes = b"", max_bytes: int = MAX_OUTPUT_BYTES) -> bytes:
    """Return all of a process's stdout. Raises `Fault` if it fails, takes too long or prints over `max_bytes`."""
    output = bytearray()
    sending = asyncio.create_task(process.stream.write(stdin))
    try:
        async with asyncio.timeout(HOUSEKEEPING_SECONDS):
            while data := await process.stream.read():
                output += data
                if len(output) > max_bytes:
                    raise Fault("broke-limit", f"Could not {doing}: that is over {max_bytes >> 20} MiB.")
            status = await process.wait()
    except TimeoutError:
        raise Fault("hung", f"Could not {doing} within {HOUSEKEEPING_SECONDS} s.") from None
    finally:
        sending.cancel()
    if status != 0:
        said = (process.stream.stderr or output[-1000:]).decode(errors="replace")
        raise Fault("task-crash", f"Could not {doing} (status {status}). {last_lines(said)}")
    return bytes(output)


class _Output:
    """Keeps the start and the end of a command's output, and counts the rest."""

    def __init__(self, max_bytes: int) -> None:
        self._start_bytes = max_bytes // 2
        self._end_bytes = max_bytes - self._start_bytes
        self._start = self._end = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._start_bytes - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-self._end_bytes :]

    def reply(self, status: int, *, timed_out: bool = False) -> CommandReply:
        left_out = self._size - len(self._start) - len(self._end)
        return CommandReply(status=status, start=self._start, left_out=left_out, end=self._end, timed_out=timed_out)
