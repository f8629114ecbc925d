"""The cell's side of a workspace: its files, `setup`, the archive, and `after`."""

import asyncio
import os
import subprocess

import pytest

from conch.history import Call
from conch.home import Home
from conch.toolbox import Toolbox
from harness.attempt.after import read_check, run_after
from harness.attempt.workspace import shell_apart
from harness.cell import workspace
from harness.cell.driver import cause_of
from harness.cell.tap import Tap
from harness.cell.workspace import pack, run_setup, write_files
from harness.contract.environment import After
from harness.contract.outcomes import Fault
from harness.contract.spec import Say, Script
from harness.contract.workspace import MAX_OUTPUT_BYTES
from harness.plan.plan import new_run_id
from harness.sandbox.docker.backend import DockerBackend


@pytest.mark.parametrize("files", [{"a": "", "a/b": ""}, {"a/b": "", "a": ""}, {"a" * 300: ""}, {"a\0": ""}])
def test_files_that_cannot_be_written_are_the_tasks_error(tmp_path, files):
    with pytest.raises(Fault, match="The script's file 'a") as raised:
        write_files(tmp_path, files)
    assert cause_of(raised.value)[0] == "task-crash"


def ending_of(work):
    with pytest.raises(Exception) as raised:
        work()
    return cause_of(raised.value)


def test_only_a_crash_inside_conch_is_conchs(tmp_path):
    (tmp_path / "headers.json").write_text("{")
    cause, reason = ending_of(lambda: Home(tmp_path).headers)
    assert (cause, "conch/home.py" in reason, "JSONDecodeError" in reason) == ("conch-crash", True, True)
    # Conch is on the stack here too, but it only called the tap.
    toolbox = Toolbox([], None, Tap(tmp_path / "missing"))
    cause, reason = ending_of(lambda: asyncio.run(toolbox.run(Call("1", "ask", {}))))
    assert (cause, "harness/cell/tap.py" in reason) == ("harness-crash", True)


def setup(command, folder):
    asyncio.run(run_setup(command, folder, {"PATH": os.environ["PATH"]}))


def test_setup_runs_in_the_workspace_and_does_not_wait_for_the_background(tmp_path):
    setup("sleep 2 && touch late & echo made > file", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo one; echo two >&2; exit 3", r"exited with status 3\. Its last lines: one \| two"),
        ("no-such-program", r"status 127\. Add .* image/packages\.txt.*not found"),
        ("echo waiting; sleep 600", r"did not end within 1 s\. Its last lines: waiting"),
    ],
)
def test_a_setup_that_fails_is_an_error_with_its_output(tmp_path, monkeypatch, command, reason):
    monkeypatch.setattr(workspace, "SETUP_SECONDS", 1)
    with pytest.raises(Fault, match=reason):
        setup(command, tmp_path)


def test_a_copy_has_the_bytes_modes_links_and_empty_folders(tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    write_files(before, {".git/HEAD": "ref", "run.sh": "true", "é/a.bin": b"\xff\0"}, executables=["run.sh"])
    (tmp_path / "outside").write_text("not the workspace's")
    (before / "link").symlink_to(tmp_path / "outside")
    (before / "up").symlink_to(tmp_path)
    (before / "empty").mkdir(mode=0o700)
    os.mkfifo(before / "pipe")
    archive = pack(before)
    after.mkdir()
    subprocess.run(["tar", "-xpf", "-", "-C", after], input=archive, check=True)
    assert sorted(path.name for path in after.iterdir()) == [".git", "empty", "link", "run.sh", "up", "é"]
    assert ((after / "é/a.bin").read_bytes(), (after / "link").readlink()) == (b"\xff\0", tmp_path / "outside")
    assert [(after / name).stat().st_mode & 0o777 for name in ("run.sh", "empty")] == [0o755, 0o700]
    assert b"not the workspace's" not in archive


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_ARCHIVE_ENTRIES"])
def test_a_workspace_past_its_limits_is_not_packed(tmp_path, monkeypatch, limit):
    write_files(tmp_path, {"a": "text", "b": "text"})
    monkeypatch.setattr(workspace, limit, 1)
    with pytest.raises(Fault, match="The workspace passed the limit"):
        pack(tmp_path)


@pytest.mark.container
def test_after_gives_its_status_and_the_start_and_end_of_its_output(tmp_path, engine, image):
    write_files(tmp_path / "work", {"check.sh": "#!/bin/sh\necho ran"}, executables=["check.sh"])
    wanted = {
        "echo out; echo err >&2; exit 3": (3, "out\nerr\n"),
        "echo begun; sleep 600": (124, "begun\n"),
        "[[ -f check.sh ]] && ./check.sh && grep -o Test.User ~/.gitconfig && node -p 1": (0, "ran\nTest User\n1\n"),
    }
    backend = DockerBackend(engine)

    async def run_all():
        async with shell_apart(backend, image, archive=pack(tmp_path / "work")) as shell:
            scripts = [Script(turns=[Say(text="Go.")], after=command) for command in [*wanted, "seq 100000"]]
            return [await run_after(shell, script, read_check(script, After(), tmp_path), 5) for script in scripts]

    with backend.owning(new_run_id(), tmp_path / "lock"):
        *results, long = asyncio.run(run_all())
    assert [(result.status, result.output) for result in results] == list(wanted.values())
    assert (long.output[:4], long.output[-7:]) == ("1\n2\n", "100000\n")
    assert "523,359 bytes are left out" in long.output and len(long.output) < MAX_OUTPUT_BYTES + 100
