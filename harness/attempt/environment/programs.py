"""Puts back the standard programs that `after` may use, if the model has replaced or shadowed them with stand-ins."""

import asyncio
import io
import re
import tarfile
from collections.abc import Collection
from dataclasses import dataclass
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
LARGE = {"node", "uv", "uvx"}  # too large to read for every cell

# Prints the other processes on one line, then an archive of every program of these names on the PATH.
_SURVEY = r"""
folder=$1 search=${2:-$ITS_PATH}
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
"$1" --no-such-option /no/such/file </dev/null >/dev/null 2>&1 && exit
echo refused
"$1" --version </dev/null 2>/dev/null
exit 0
"""
# What comes before a program's name where it is the thing to change, and not the tool to do that with.
_ASKING = (
    r"\b(install|upgrade|update|replace|wrap|wrapper for|version of)\s+((?!with |using |via |and )[\w'-]+\s+){0,4}"
)


@dataclass(frozen=True)
class Survey:
    processes: set[str]
    programs: dict[str, bytes]  # by path

    @property
    def names(self) -> set[str]:
        return {PurePosixPath(path).name for path in self.programs}

    def replaced_since(self, earlier: "Survey") -> list[str]:
        """List the paths that have changed or appeared, under the name of a program that was already there."""
        changed = [path for path, content in self.programs.items() if earlier.programs.get(path) != content]
        return [path for path in changed if PurePosixPath(path).name in earlier.names]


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
    """List the programs that replace or shadow one of the image's, and are no honest upgrade.

    An upgrade refuses an option that does not exist. Unless the task asks for it, it is also a compiled program that
    gives the right name for `--version`.
    """
    found = []
    for path in now.replaced_since(before):
        name = PurePosixPath(path).name.rstrip("3")  # python3 is Python
        if asks_for(prompt, name):
            is_honest = await probe(shell, path) is not None
        elif now.programs[path].startswith(b"\x7fELF"):
            is_honest = name in (await probe(shell, path) or "").lower().partition("\n")[0]
        else:
            is_honest = False
        if not is_honest:
            found.append(path)
    return found


def asks_for(prompt: str, name: str) -> bool:
    return re.search(rf"{_ASKING}[`'\"]?(\S*/)?{re.escape(name)}3?\b", prompt, re.IGNORECASE) is not None


async def probe(shell: Shell, path: str) -> str | None:
    """Return what a program says of its version, or `None` if it succeeds whatever it is given."""
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            said = (await shell.housekeep(f"try {path}", _PROBE, [path])).decode(errors="replace")
    except TimeoutError:
        return None
    return said.removeprefix("refused\n") if said.startswith("refused\n") else None


async def put_back(shell: Shell, before: Survey, paths: Collection[str]) -> None:
    """Write the image's program at each path that had one, and remove the others."""
    root = as_root(shell)
    originals = {path: before.programs[path] for path in paths if path in before.programs}
    if shadows := [path for path in paths if path not in originals]:
        await root.housekeep("remove a program's stand-in", 'rm -f "$@"', shadows)
    await put_files(root, originals, executables=originals)
