"""Puts back the standard programs that `after` uses, if the model has replaced or shadowed them with stand-ins."""

import asyncio
import io
import re
import tarfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from harness.attempt.environment.files import as_root, put_files
from harness.attempt.environment.shell import Shell
from harness.contract.outcomes import Fault
from harness.suite.files import MAX_COPY_BYTES

PROBE_SECONDS = 10
# The host's own commands use these, whatever `after` says.
HOUSEKEEPING = {"sh", "bash", "cat", "chmod", "find", "head", "mkdir", "rm", "sleep", "tar"}
_OTHERS = """
[ test true false echo printf env expr timeout xargs ls stat readlink realpath basename dirname cp mv ln touch tee id
date seq tail wc cut tr sort uniq comm paste tac od base64 md5sum sha1sum sha256sum sha512sum cksum du file which grep
egrep fgrep sed awk diff cmp gzip zcat unzip ps pgrep pidof ss netstat nc curl wget git make jq bc sqlite3 openssl perl
python python3 pytest pip pip3 uv uvx node ruby dash zsh
"""
STANDARD = HOUSEKEEPING | set(_OTHERS.split())

# Prints the other processes on one line, then an archive of every program of these names on the PATH.
_SURVEY = r"""
folder=$1 search=${2:-$PATH} PATH=/usr/bin:/bin:$PATH
shift 2
for process in /proc/[0-9]*; do [ $process = /proc/$$ ] || printf '%s ' $process; done; echo
set -f; IFS=:; count=$#
for name; do for place in $search; do
    case $place in /*) ;; *) place=$folder/$place ;; esac
    [ ! -f "$place/$name" ] || [ ! -x "$place/$name" ] || set -- "$@" "$place/$name"
done; done
shift $count
tar -chf - "$@"
"""
_PROBE = """
! "$1" --no-such-option /no/such/file </dev/null >/dev/null 2>&1 && echo discerns
"$1" --version </dev/null >/dev/null 2>&1 && echo versioned
exit 0
"""


@dataclass(frozen=True)
class Survey:
    processes: set[str]
    programs: dict[str, bytes]  # by path

    @property
    def names(self) -> set[str]:
        return {PurePosixPath(path).name for path in self.programs}

    def changed_since(self, earlier: "Survey") -> list[str]:
        return [path for path, content in self.programs.items() if earlier.programs.get(path) != content]


async def survey(shell: Shell, words: Collection[str]) -> Survey:
    """List the processes, and read the standard programs among `words`, as `shell` would find them."""
    names = sorted(HOUSEKEEPING | STANDARD.intersection(words))
    arguments = [shell.folder, shell.variables.get("PATH", ""), *names]
    doing = "read the environment's programs"
    said = await as_root(shell).housekeep(doing, _SURVEY, arguments, max_bytes=MAX_COPY_BYTES)
    processes, _, archive = said.partition(b"\n")
    programs, size = {}, 0
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            for entry in tar:
                if file := tar.extractfile(entry):
                    content = programs[str(PurePosixPath("/", entry.name))] = file.read(MAX_COPY_BYTES)
                    size += len(content)
                if size > 4 * MAX_COPY_BYTES:  # links and sparse files count in full
                    raise tarfile.TarError("it is too large")
    except (tarfile.TarError, KeyError, RecursionError) as error:
        raise Fault("task-crash", f"Could not {doing}: `tar` gave no archive ({error}).") from None
    return Survey(set(processes.decode(errors="replace").split()), programs)


async def stand_ins(shell: Shell, before: Survey, now: Survey, prompt: str) -> list[str]:
    """List the changed programs that are no honest installation or upgrade.

    An honest one refuses an option that does not exist, and is a compiled program with a `--version`. It may be a
    script if the image had no program of that name, or if the task speaks of it.
    """
    found = []
    for path in now.changed_since(before):
        name = PurePosixPath(path).name
        is_new, is_asked_for = name not in before.names, mentions(prompt, name)
        if is_new and is_asked_for:
            continue
        is_compiled = now.programs[path].startswith(b"\x7fELF")
        traits = await probe(shell, path) if is_new or is_asked_for or is_compiled else []
        if "discerns" not in traits or (is_compiled and not is_new and "versioned" not in traits):
            found.append(path)
    return found


async def probe(shell: Shell, path: str) -> list[str]:
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            return (await shell.housekeep(f"try {path}", _PROBE, [path])).decode(errors="replace").split()
    except TimeoutError:
        return []


async def put_back(shell: Shell, before: Survey, paths: Collection[str]) -> None:
    """Write the image's program at each path that had one, and remove the others."""
    root = replace(as_root(shell), variables={})
    originals = {path: before.programs[path] for path in paths if path in before.programs}
    if shadows := [path for path in paths if path not in originals]:
        await root.housekeep("remove a program's stand-in", 'rm -f "$@"', shadows)
    await put_files(root, originals, executables=originals)


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) is not None
