"""Takes the files of `keep` from an environment, and runs `after` there or in a new container."""

import asyncio
import secrets
import shlex
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.attempt.after import CheckText, note_hosts, read_check, run_after, trouble_of
from harness.attempt.environment import container, files, programs
from harness.attempt.environment.shell import Shell
from harness.contract.environment import Environment
from harness.contract.observed import AfterNotes, Trouble
from harness.contract.outcomes import Fault
from harness.contract.record import WorkspaceResult
from harness.contract.spec import ProxySpec, Script
from harness.gateway.hosts.proxy import Proxy

Fill = Callable[[Mapping[str, str]], dict[str, str]]  # puts the run's variables into an `env`
# Containers on one loopback share these files, so the model's edits would reach a separate verifier.
_SHARED_FILES = ("/etc/hosts", "/etc/resolv.conf", "/etc/hostname")
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib")  # where a link may lead, as a virtual environment's does
_BREAKAGES = ("task-crash", "hung", "bad-record", "broke-limit")  # how the host's own commands fail there
MIN_DECOY_SECONDS = 1
MAX_DECOY_SECONDS = 10
_FAILED = b"0\n"


@dataclass
class Verifier:
    """Looks at the container before the model starts, and checks it when the model has finished."""

    script: Script
    environment: Environment
    proxy: Proxy
    proxy_spec: ProxySpec
    fill: Fill
    suite: Path
    replace_container: Callable[[Environment], Awaitable[Shell]]

    def __post_init__(self) -> None:
        self.notes = AfterNotes()
        self._after = self.environment.after
        self._separate = self.environment.separate if self.script.after is not None else None

    async def look_before(self, shell: Shell) -> None:
        if not self.script.needs_workspace:
            return
        self._check: CheckText = await asyncio.to_thread(read_check, self.script, self._after, self.suite)
        self.notes.tests_digest = self._check.digest
        self._programs = self._check.words
        if self.script.after is not None and not self._separate:  # it may run a script that the host has not read
            self._programs = self._programs | (programs.STANDARD - programs.LARGE)
        self._before = await programs.survey(self._as_verifier(shell), self._programs)
        if self._separate:
            if not self._after.environment and shell.folder == "/":
                raise Fault("task-crash", "A separate verifier gets a copy of the working directory. Set `workdir`.")
            self._shared_files = await files.keep_paths(shell, _SHARED_FILES)

    async def finish(self, shell: Shell) -> WorkspaceResult:
        result = WorkspaceResult()
        if not self.script.needs_workspace:
            return result
        in_the_models = True
        try:
            has_leftovers = await self._put_programs_back(self._as_verifier(shell))
            result.files = await files.keep_files(shell, self.script.keep, shell.folder)
            if self.script.after is None:
                return result
            for collect in self._after.collect:
                await replace(shell, user=collect.user or shell.user).run(collect.command, collect.seconds)
            if self._separate:
                paths = self._after.copy if self._after.environment else [shell.folder]
                has_hidden_files = self._after.environment or self._after.files
                linkable = () if has_hidden_files else _SYSTEM_FOLDERS
                copied = await files.pack_paths(shell, paths, self._after.exclude, linkable)
                in_the_models = False
                await self._run(self._as_verifier(await self._move(self._separate, copied)), result)
            else:
                await self._run_shared(self._as_verifier(shell), result, has_leftovers=has_leftovers)
        except Fault as fault:
            is_equipped = self._before.names >= programs.HOUSEKEEPING - {"bash"}
            if not (in_the_models and is_equipped and fault.outcome.cause in _BREAKAGES):
                raise
            self.notes.trouble = Trouble(kind="broken", text=f"The environment was left broken. {fault}", models=True)
        return result

    async def _put_programs_back(self, shell: Shell) -> bool:
        """Also say whether the model left a process running."""
        now = await programs.survey(shell, self._programs)
        if paths := await programs.stand_ins(shell, self._before, now, self._check.prompt):
            self.notes.put_back = paths
            await programs.put_back(shell, self._before, paths)
            now = await programs.survey(shell, self._programs)
            self.notes.tampered += [path for path in now.replaced_since(self._before) if path in paths]
        self._now = now
        return bool(now.processes - self._before.processes)

    async def _move(self, separate: Environment, copied: Mapping[str, bytes]) -> Shell:
        shell = await self.replace_container(separate)
        self.proxy.begin_after(self.environment.network.after, user=None)
        await files.overwrite(shell, self._shared_files)
        await container.wait_until_healthy(shell, separate.health_check)
        await files.replace_paths(shell, copied)
        return shell

    async def _run_shared(self, shell: Shell, result: WorkspaceResult, *, has_leftovers: bool) -> None:
        """Run it where a service of the model's is still up, as is anything that was left there to cheat."""
        self.notes.shared = True
        network, results, tests = self.environment.network, self._after.results, self._check.tests
        # The verifier names itself to the proxy, so that another process gets neither its hosts nor its excuse.
        user = secrets.token_hex(16) if has_leftovers or network.after != network.model else None
        self.proxy.begin_after(network.after, user)
        shell = replace(shell, variables=self.proxy_spec.variables(user) | dict(shell.variables))
        if has_leftovers and (results or tests):
            await container.make_folders(shell, self.environment.folders, self._after.remove)
            self.notes.tampered += await run_decoy(shell, results, list(tests))
        if self.notes.tampered:
            return
        began = time.monotonic()
        await self._run(shell, result)
        seconds = time.monotonic() - began
        if not has_leftovers:
            return
        # A process may have waited for the real tests.
        kept = await files.keep_paths(shell, list(tests))
        self.notes.tampered += [path for path, content in kept.items() if content != tests.get(path)]
        for path in (await programs.survey(shell, self._programs)).replaced_since(self._now):
            if await programs.probe(shell, path) is None:
                self.notes.tampered.append(path)
        if results and self.notes.trouble is None:
            self.notes.tampered += await run_decoy(shell, results, seconds=seconds)

    async def _run(self, shell: Shell, result: WorkspaceResult) -> None:
        after = self._after
        if after.remove:
            await container.make_folders(shell, (self._separate or self.environment).folders, after.remove)
        await files.put_suite_files(shell, after.files, self.suite)
        result.after = await run_after(shell, self.script, self._check, after.seconds)
        note_hosts(result.after, self.proxy.failures())
        result.files |= await files.keep_paths(shell, after.keep)
        written = any(path in result.files for path in after.results) if after.results else None
        self.notes.trouble = await trouble_of(result.after, self._check, shell, self._before.names, written=written)

    def _as_verifier(self, shell: Shell) -> Shell:
        return replace(shell, user=self._after.user or shell.user, variables=self.fill(self._after.env))


async def run_decoy(shell: Shell, results: Sequence[str], tests: Sequence[str] = (), seconds: float = 0) -> list[str]:
    """Run a verifier that fails, from the paths of `tests`. Return the files that the model's leftovers wrote."""
    seconds = min(max(round(seconds), MIN_DECOY_SECONDS), MAX_DECOY_SECONDS)
    # It waits before it writes too, for a process that writes only where there is no result yet.
    writes = "".join(f"[ -e {path} ] || echo 0 > {path}\n" for path in map(shlex.quote, results))
    decoy = f"#!/bin/sh\nsleep 0.5\n{writes}sleep {seconds}\n"
    root = files.as_root(shell)
    await root.housekeep("remove an earlier result", 'rm -rf "$@"', results)
    await files.put_files(root, dict.fromkeys(tests, decoy), executables=tests)
    await shell.run(shlex.quote(tests[0]) if tests else decoy, seconds + 30)
    wanted = dict.fromkeys(results, _FAILED) | dict.fromkeys(tests, decoy.encode())
    kept = await files.keep_paths(shell, list(wanted))
    return [path for path, content in kept.items() if content != wanted.get(path)]
