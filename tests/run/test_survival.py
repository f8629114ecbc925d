"""Runs that are interrupted, killed, cut off from their engine, or share it."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness.plan.settings import Settings
from harness.run.runner import run_suite
from tests.support import COMMAND, TASKS, command_environment, conch_eval, files_of, latest, leftovers, write_suite

pytestmark = pytest.mark.container


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.1)
    return False


@pytest.fixture
def held(tmp_path, provider):
    """Starts a run of two cells, and returns once the second is waiting on its model after one paid reply."""
    release, processes = threading.Event(), []
    server = provider(
        "mistral", TASKS["ask"].solve, intercept=lambda request: len(server.chats) == 4 and release.wait() and None
    )
    suite = write_suite(tmp_path / "suite", 'Model("a", "mistral", ["fake"], price=Price(1, 1))')

    def start(env=None):
        command = [*COMMAND, "run", "--suite", suite, "--tasks", "ask", "--trials", "2", "--jobs", "1"]
        environment = command_environment(server.env | (env or {}))
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=-1, stderr=-2, text=True))
        assert eventually(lambda: len(server.chats) == 4)
        (folder,) = (tmp_path / ".evals/runs").iterdir()
        return processes[-1], folder.name

    start.server, start.release = server, release
    yield start
    release.set()
    for process in processes:
        process.kill()
        process.communicate()


def resumed(tmp_path, server):
    assert conch_eval("run", "--resume", cwd=tmp_path, env=server.env).returncode == 0
    run = latest(tmp_path)
    assert ([cell.status for cell in run.cells], run.partial) == (["pass", "pass"], None)
    return run


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_removes_the_cells_and_leaves_a_partial_report(tmp_path, engine, held, number):
    process, run_id = held()
    process.send_signal(number)
    said, _ = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in said, leftovers(engine, run_id)) == (130, False, [])
    assert [cell.cause for cell in latest(tmp_path).cells] == ["passed", "interrupted"]
    assert "partial" in (tmp_path / ".evals/report.md").read_text().lower()


def test_after_kill_9_the_cell_exits_and_resume_keeps_the_spend(tmp_path, engine, held):
    process, run_id = held()
    process.kill()
    assert eventually(lambda: not engine.api.containers(filters={"label": f"conch-eval.run={run_id}"}))
    with (tmp_path / ".evals/runs" / run_id / "journal.jsonl").open("a") as journal:
        journal.write('{"id": "half a li')
    assert "another --seed" in conch_eval("run", "--resume", "--seed", 9, cwd=tmp_path, env=held.server.env).stderr
    run = resumed(tmp_path, held.server)
    assert (run.id, len(held.server.chats), leftovers(engine, run_id)) == (run_id, 6, [])
    killed, last = run.cells[1].attempts
    assert (killed.cause, killed.unknown_cost, 0 < killed.spent_usd < last.spent_usd) == ("interrupted", True, True)
    assert run.spent_usd == pytest.approx(sum(cell.cost_usd for cell in run.cells) + killed.spent_usd)
    assert conch_eval("run", "--resume", cwd=tmp_path).returncode == 2


def test_a_live_run_is_left_alone_by_clean_resume_and_another_run(tmp_path, engine, held):
    process, run_id = held()
    assert conch_eval("clean", cwd=tmp_path).returncode == 0
    assert "No unfinished run" in conch_eval("run", "--resume", cwd=tmp_path).stderr
    assert conch_eval("run", "--suite", "suite", "--models", "idle", "--tasks", "ask", cwd=tmp_path).returncode == 0
    assert len(leftovers(engine, run_id)) == 2  # the container and its volume, both labelled
    held.release.set()
    assert process.wait(timeout=120) == 0
    assert [len(cell.attempts) for cell in latest(tmp_path).cells] == [1, 1]
    assert len(list((tmp_path / ".evals/runs").glob("*.json"))) == 2
    assert {track.model for track in latest(tmp_path).review.tracks} == {"a", "idle"}  # neither history is lost


def test_a_killed_container_is_started_again_and_its_events_are_kept(tmp_path, engine, held):
    process, run_id = held()
    engine.api.kill(engine.api.containers(filters={"label": f"conch-eval.run={run_id}"})[0]["Id"])
    assert process.wait(timeout=120) == 0
    cell = latest(tmp_path).cells[1]
    assert [attempt.cause for attempt in cell.attempts] == ["killed", "passed"]
    assert "Which room" in (files_of(tmp_path, cell).parent / "1/events.jsonl").read_text()


@pytest.mark.parametrize(
    ("task", "victim", "cause", "said"),
    [
        ("deep-find", "chromium", "browser-crash", "The browser crashed"),
        ("deep-find", "fixtures.site", "fixture-crash", "The site exited with status -9"),
        ("app-tool", "fixtures.ledger", "fixture-crash", "The app ledger-invoices stopped"),
    ],
)
def test_a_crash_in_the_cell_is_named(tmp_path, engine, provider, task, victim, cause, said):
    def crash(request):
        if request.method == "POST" and request.content.count(b'"tool_call_id"') == (task == "deep-find"):
            (folder,) = (tmp_path / ".evals/runs").iterdir()
            (cell,) = engine.api.containers(filters={"label": f"conch-eval.run={folder.name}"})
            pattern = f"[{victim[0]}]{victim[1:]}"  # so that the script does not match itself
            script = f'cd /proc; for p in [0-9]*; do grep -qs "{pattern}" $p/cmdline && kill -9 $p; done'
            engine.api.exec_start(engine.api.exec_create(cell["Id"], ["sh", "-c", script]))

    server = provider("mistral", TASKS[task].solve, intercept=crash)
    conch_eval("run", "--models", "mistral:fake", "--tasks", task, cwd=tmp_path, env=server.env)
    (cell,) = latest(tmp_path).cells
    assert (cell.status, cell.cause, cell.steps > 0) == ("error", cause, True)
    assert said in cell.reason


class TcpEngine:
    """The engine's socket, offered on a loopback port as a remote engine would be."""

    def __init__(self, path):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = [self._listener]
        self.env = {"DOCKER_HOST": f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"}
        threading.Thread(target=self._accept, args=(path,), daemon=True).start()

    def cut(self):
        for one in self._open:
            with contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def _accept(self, path):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(path)
                self._open += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def test_a_remote_engine_works_and_its_loss_is_named(tmp_path, engine, held):
    if not engine.api.base_url.endswith("//localhost"):
        pytest.skip("the engine is already a remote one")
    remote = TcpEngine(engine.api.get_adapter(engine.api.base_url).socket_path)
    try:
        process, run_id = held(remote.env)
    finally:
        remote.cut()
    process.wait(timeout=120)
    run = latest(tmp_path)
    assert [cell.cause for cell in run.cells] == ["passed", "engine-lost"]
    assert "--resume" in run.partial
    resumed(tmp_path, held.server)
    assert leftovers(engine, run_id) == []


class Quiet:
    planned = started = finished = staticmethod(lambda _: None)


def test_a_full_disk_stops_the_run_with_the_reason(tmp_path, monkeypatch, engine):
    def full(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    run = run_suite(Settings(models=("idle",), tasks=("ask", "memory"), jobs=1, out=tmp_path), {}, Quiet())
    assert [cell.cause for cell in run.cells] == ["disk-full", "run-stopped"]
    assert [(gate.state, gate.samples) for gate in run.review.gates] == [("failed", 2)]
    assert "No space left on device. Free some space, then use --resume." in run.partial
    assert leftovers(engine, run.id) == []
