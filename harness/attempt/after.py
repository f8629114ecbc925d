"""Runs a script's `after` command, and finds what kept it from giving a fair result and who is to blame for that."""

import glob
import hashlib
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.attempt.environment.shell import Shell
from harness.contract.environment import After
from harness.contract.hosts import Connection, Destination
from harness.contract.observed import Trouble
from harness.contract.record import AfterResult
from harness.contract.spec import Script
from harness.contract.workspace import FileContent
from harness.sandbox.backend import KILLED
from harness.suite.files import MAX_COPY_BYTES, read_files

MAX_SCRIPT_BYTES = 256 << 10  # a larger file among the tests is data
_WORD = re.compile(r"\[|[\w.+-]+")
_MISSING = re.compile(
    r"(?P<program>[^\s:]{1,200}): (?:command )?not found$"
    r"|(?:sh|env): (?:line \d+: |\d+: )?\W?(?P<file>[\w./-]{1,200})\W?: No such file or directory$"
    r"|No module named '?(?P<module>\w+)",
    re.MULTILINE,
)
# The shell that runs `after` goes by its whole path. One that the command starts goes by the name that it is given.
_SYNTAX_ERROR = re.compile(r"^(/\S*bash): -c: line \d+: (?:syntax error|unexpected)", re.MULTILINE)
_MEMORY_KILLS = "grep -hs '^oom_kill [1-9]' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; :"


@dataclass(frozen=True)
class CheckText:
    """What the suite says of a check, from which the host tells what it uses and what the model was to make."""

    command: str
    prompt: str
    words: set[str]  # of `after`, and of the scripts that it may run
    tests: dict[str, bytes]  # the files of `After` that the command itself names
    own_scripts: list[str]  # in the workspace, which the command runs and the prompt does not speak of
    digest: str  # of all the files of `After`
    suite: Path


def read_check(script: Script, after: After, suite: Path) -> CheckText:
    command = script.after or ""
    prompt = "\n".join([script.system or "", *(say.text for say in script.turns)])
    given = _as_bytes(read_files(after.files, suite, MAX_COPY_BYTES).contents)
    named = _as_bytes({name: content for name, content in script.files.items() if name in command})
    words, digest = set(_WORD.findall(command)), hashlib.sha256()
    for content in (*given.values(), *named.values()):
        if len(content) <= MAX_SCRIPT_BYTES:
            words.update(_WORD.findall(content.decode(errors="replace")))
    for path, content in sorted(given.items()):
        digest.update(path.encode() + hashlib.sha256(content).digest())
    tests = {path: content for path, content in given.items() if path in command and len(content) <= MAX_SCRIPT_BYTES}
    run = [name for name in named if re.search(rf"(^|-c|[;&|('\n]) *\./{re.escape(name)}(?![\w.])", command)]
    own_scripts = [name for name in run if not _mentions(prompt, PurePosixPath(name).name)]
    return CheckText(command, prompt, words, tests, own_scripts, digest.hexdigest() if given else "", suite)


async def run_after(shell: Shell, script: Script, check: CheckText, seconds: float, events: bytes = b"") -> AfterResult:
    assert script.after is not None
    if check.own_scripts:  # a file that the task gives as text has no mode
        await shell.run(shlex.join(["chmod", "+x", "--", *check.own_scripts]), seconds)
    reply = await shell.run(script.after, seconds, stdin=events if script.after_reads_events else b"")
    return AfterResult(status=reply.status, output=reply.text, timed_out=reply.timed_out)


def note_hosts(after: AfterResult, failures: Sequence[Connection]) -> None:
    for failure in failures:
        destination = Destination.parse(failure.host)
        # A port of the loopback on which nothing listens is a service that is down, not a host.
        if not failure.by_after or (failure.outcome == "refused" and destination.is_loopback):
            continue
        hosts = after.refused_hosts if failure.outcome == "refused" else after.unreachable_hosts
        if destination.to_name not in hosts:
            hosts.append(destination.to_name)


async def trouble_of(
    after: AfterResult, check: CheckText, shell: Shell, had: Collection[str] = (), *, written: bool | None = None
) -> Trouble | None:
    """`had` names the programs that were there at the start, and `written` says whether a result file was written."""
    if after.timed_out:
        return Trouble(kind="timeout", text="The check did not end within its time limit.", models=True)
    missing = _missing(after.output, check, had)
    if after.status == 0 and written is None:  # `! program` succeeds where there is no such program
        return Trouble(kind="not-run", text=missing.text) if missing and not missing.models else None
    if written is None and (found := _SYNTAX_ERROR.search(after.output)) and found[1] not in check.command:
        return Trouble(kind="not-run", text="The check is not a valid shell command.")
    if after.refused_hosts:
        hosts = ",".join(after.refused_hosts[:5])
        return Trouble(kind="host", text=f"The check was refused a host. If it needs that, add --allow-hosts {hosts}.")
    if after.unreachable_hosts:
        return Trouble(kind="host", text=f"The check could not reach {', '.join(after.unreachable_hosts[:5])}.")
    if missing:
        return missing
    may_be_killed = after.status == KILLED or re.search(r"\bKilled\b|exit status 137", after.output)
    if may_be_killed and await shell.housekeep("ask whether memory ran out", _MEMORY_KILLS):
        return Trouble(kind="memory", text="The check was killed for want of memory.")
    return Trouble(kind="no-result", text="The check wrote no result.") if written is False else None


def _missing(output: str, check: CheckText, had: Collection[str]) -> Trouble | None:
    """Find a program or module that the check itself names and lacks. One that the model removed is no trouble."""
    for found in _MISSING.finditer(output):
        path = found["program"] or found["file"] or found["module"]
        name = PurePosixPath(path).name
        if name not in check.words or name in had:
            continue
        is_asked_for = _mentions(check.prompt, name)
        if not found["file"] and "/" not in path:
            text = f"The check needs {name}, which is not there. Unless the model is to add it, put it in the image."
            return Trouble(kind="missing", text=text, models=is_asked_for)
        in_the_suite = [*check.suite.glob(glob.escape(name)), *check.suite.glob(f"*/{glob.escape(name)}")]
        if in_the_suite and not is_asked_for:
            return Trouble(kind="missing", text=f"The check needs {path}, which is not there. Give it in `files`.")
    return None


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text, re.IGNORECASE) is not None


def _as_bytes(files: Mapping[str, FileContent]) -> dict[str, bytes]:
    read = {name: content for name, content in files.items() if not isinstance(content, Path)}
    return {name: content.encode() if isinstance(content, str) else content for name, content in read.items()}
