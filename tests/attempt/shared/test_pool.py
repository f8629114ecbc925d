"""The real shared driver and the real host, with a process in the container's place."""

import asyncio
import json
import os
import signal
import threading
import time
from collections import Counter

import pytest

from harness.attempt.shared import cell as pooled
from harness.attempt.shared import container, pool
from harness.store.cell_files import read_events
from harness.store.layout import Output
from tests.attempt.shared.processes import ProcessBackend
from tests.in_process import InProcessBackend, run_in_process
from tests.support import sse, streamed, write_suite

CASES = 6
ODD = "w3"  # the word of the case that a test treats otherwise
# Gives the driver a fault for one reply.
ON_THE_ODD_REPLY = f"""
import itertools, os, time
from conch.engines import chat
read_reply = chat.read_reply
def faulty(body):
    if read_reply(body).text == "{ODD}":
        %s
    return read_reply(body)
chat.read_reply = faulty
"""


def asked(request):
    return json.loads(request.content)["messages"][-1]["content"] if request.method == "POST" else ""


@pytest.fixture
def run(tmp_path, provider):
    """Runs cases of two turns, each of which passes only if it gets its own word back."""

    def run(backend, intercept=None, cases=CASES, top="", **settings):
        if not hasattr(run, "server"):
            run.server = provider("mistral", lambda chat: chat.prompt.text.split()[-1], intercept=intercept)
            suite = write_suite(tmp_path / "suite", 'Model("m", "mistral", ["fake"], price=Price(1, 1))', {"_": ""})
            lines = (f'- {{id: c{n}, prompt: ["Hi h{n}", "Say w{n}"], expect: [equals: w{n}]}}\n' for n in range(cases))
            (suite / "tasks/words.yaml").write_text(f"{top}\nsystem: Be brief.\ncases:\n{''.join(lines)}")
        settings = {"suite": tmp_path / "suite", "container_per_cell": False} | settings
        made = run_in_process(tmp_path / "out", env=run.server.env, backend=backend, **settings)
        run.repeated = [text for text, count in Counter(map(asked, run.server.chats)).items() if count > 1]
        run.folders = {cell.task: Output(tmp_path / "out").cell_folder(made.id, cell) for cell in made.cells}
        run.cells = {cell.task: cell for cell in made.cells}
        return {cell.task: [attempt.cause for attempt in cell.attempts] for cell in made.cells}

    return run


def all_pass_but(*causes, cases=CASES):
    return {f"c{n}": ["passed"] for n in range(cases)} | ({"c3": list(causes)} if causes else {})


def at_once(limit):
    """An `intercept` that holds the second turns until that many are open, or a moment has passed."""
    full, lock, open_now = threading.Event(), threading.Lock(), set()

    def intercept(request):
        if asked(request).startswith("Say"):
            with lock:
                open_now.add(request)
                intercept.most = max(intercept.most, len(open_now))
            if len(open_now) >= limit:
                full.set()
            full.wait(30)
            time.sleep(0.05)
            open_now.remove(request)

    intercept.most = 0
    return intercept


def test_more_cells_run_at_once_than_there_are_cores_for_in_one_container(run):
    backend, intercept = InProcessBackend(), at_once(20)
    assert run(backend, intercept, cases=20) == all_pass_but(cases=20)
    assert (intercept.most, backend.started) == (20, 1)


def test_jobs_bounds_them(run):
    intercept = at_once(2)
    assert run(InProcessBackend(), intercept, jobs=2) == all_pass_but()
    assert intercept.most == 2


def test_a_full_container_is_joined_by_another(run, monkeypatch):
    monkeypatch.setattr(pool, "MAX_CELLS", 2)
    backend = InProcessBackend()
    assert run(backend, at_once(CASES)) == all_pass_but()
    assert backend.started == 3


@pytest.mark.parametrize("settings", [{"container_per_cell": True}, {"inject_key": True}, {"top": "tools: [recall]"}])
def test_other_cells_have_a_container_each(run, settings):
    backend = InProcessBackend()
    assert (run(backend, **settings), backend.started) == (all_pass_but(), CASES)


def test_a_resumed_run_keeps_a_container_for_each_cell(run):
    run(InProcessBackend(), container_per_cell=True, max_usd=0)
    backend = InProcessBackend()
    assert (run(backend, resume=True, max_usd=10), backend.started) == (all_pass_but(), CASES)


def test_a_container_with_no_cell_is_removed(run, monkeypatch):
    monkeypatch.setattr(container, "IDLE_SECONDS", 0)
    backend = InProcessBackend()
    assert (run(backend, jobs=1), backend.started) == (all_pass_but(), CASES)


@pytest.mark.slow
def test_a_killed_container_costs_no_attempt_and_no_reply_even_one_on_its_way(run):
    backend = ProcessBackend()
    everyone = threading.Barrier(CASES, action=lambda: backend.signal_all(signal.SIGKILL), timeout=60)

    def kill_during_the_second_turns(request):
        if asked(request).startswith("Say"):
            everyone.wait()

    assert run(backend, kill_during_the_second_turns) == all_pass_but()
    assert (run.repeated, backend.started) == ([], 2)
    assert [event.text for event in read_events(run.folders["c3"])] == ["Hi h3", "h3", "Say w3", "w3", ""]
    assert all(0 < cell.cost_usd == pytest.approx(cell.attempts[0].spent_usd) for cell in run.cells.values())


def test_cells_that_lose_two_containers_go_on_in_a_few_small_ones(run):
    loops = []

    def kill_soon(container):
        loops.append(asyncio.get_running_loop())
        if backend.started == 2:
            container.stream.write = lambda data: asyncio.sleep(0)  # so that it ends no cell
            loops[0].call_later(0.5, container.kill)

    def kill_the_first():
        (first,) = backend.running
        loops[0].call_soon_threadsafe(first.kill)

    backend, everyone = InProcessBackend(kill_soon), threading.Barrier(20, action=kill_the_first, timeout=60)

    def intercept(request):
        if asked(request).startswith("Say"):
            everyone.wait()

    assert (run(backend, intercept, cases=20), run.repeated) == (all_pass_but(cases=20), [])
    assert backend.started <= 6


@pytest.mark.slow
def test_a_reply_that_kills_its_container_costs_only_its_own_cell(run, monkeypatch):
    monkeypatch.setattr(pooled, "COMPANY", ("many", "alone"))
    assert run(ProcessBackend(ON_THE_ODD_REPLY % "os._exit(139)"), cases=4) == all_pass_but("killed", "killed", cases=4)
    assert run.repeated == []


@pytest.mark.slow
def test_a_crash_costs_only_its_cell_and_its_traceback_is_stored_there(run):
    backend = ProcessBackend(ON_THE_ODD_REPLY % "1 / 0")
    assert (run(backend), backend.started) == (all_pass_but("conch-crash"), 1)
    assert [task for task, folder in run.folders.items() if (folder / "stderr.txt").exists()] == ["c3"]
    assert "ZeroDivisionError" in (run.folders["c3"] / "stderr.txt").read_text()


@pytest.mark.slow
def test_a_reply_that_is_slow_to_parse_is_moved_and_that_is_nobodys_time(run):
    spin = "end = time.process_time() + 2; all(time.process_time() < end for _ in itertools.count())"
    backend = ProcessBackend(ON_THE_ODD_REPLY % spin + "shared.STUCK_SECONDS = 1")
    assert run(backend, top="minutes: 0.03") == all_pass_but()
    assert (run.repeated, backend.started) == ([], 2)


@pytest.mark.slow
def test_a_frozen_container_is_replaced(run, monkeypatch):
    backend = ProcessBackend()

    def freeze(request):
        if asked(request) == f"Say {ODD}":
            backend.signal_all(signal.SIGSTOP)
            monkeypatch.setattr(pooled, "STALL_SECONDS", 0.5)

    backend.on_start = lambda: monkeypatch.setattr(pooled, "STALL_SECONDS", 60)
    assert (run(backend, freeze), run.repeated) == (all_pass_but(), [])


@pytest.mark.parametrize("limit", ["MAX_REPLY_BYTES", "MAX_HELD_BYTES"])
def test_a_long_reply_is_moved_before_it_can_fill_the_container(run, monkeypatch, limit):
    monkeypatch.setattr(pooled, limit, 64_000 if limit == "MAX_HELD_BYTES" else 50_000)
    monkeypatch.setattr(pool, "MAX_HELD_BYTES", pooled.MAX_HELD_BYTES)
    padding = {"choices": [{"delta": {"reasoning": "x" * 60_000}}]}
    together = at_once(CASES)

    def long_reply(request):
        together(request)
        if asked(request) == f"Say {ODD}":
            return streamed(sse(padding, {"choices": [{"delta": {"content": ODD}, "finish_reason": "stop"}]}, "[DONE]"))
        return None

    backend = InProcessBackend()
    assert (run(backend, long_reply), run.repeated, backend.started) == (all_pass_but(), [], 2)


@pytest.mark.slow
def test_each_cell_has_its_own_time_limit(run):
    def never_ends():
        while True:
            yield sse({"choices": [{"delta": {"content": "and "}}]}).encode()
            time.sleep(0.05)

    def intercept(request):
        return streamed(never_ends()) if asked(request) == f"Say {ODD}" else None

    backend = ProcessBackend()
    assert (run(backend, intercept, top="minutes: 0.03"), backend.started) == (all_pass_but("time-limit"), 1)
    assert run.cells["c3"].seconds >= 1.8


@pytest.mark.slow
def test_a_cut_stream_is_tried_again_from_the_reply_that_was_cut(run):
    cuts = [streamed(sse({"choices": [{"delta": {"content": "w"}}]}))]

    def intercept(request):
        return cuts.pop() if cuts and asked(request) == f"Say {ODD}" else None

    assert (run(ProcessBackend(), intercept), run.repeated) == (all_pass_but("cut-stream", "passed"), [f"Say {ODD}"])


def test_a_resumed_cell_does_not_pay_again_and_is_still_evidence(run):
    interrupts = [signal.SIGINT]

    def interrupt(request):
        if interrupts and asked(request) == f"Say {ODD}":
            os.kill(os.getpid(), interrupts.pop())
            time.sleep(0.5)

    run(InProcessBackend(), interrupt, jobs=1)
    assert run(InProcessBackend(), resume=True) == all_pass_but("interrupted", "passed")
    resumed, other = run.cells["c3"], run.cells["c4"]
    assert (run.repeated, resumed.is_evidence) == ([f"Say {ODD}"], True)
    assert resumed.cost_usd < resumed.full_cost_usd == pytest.approx(other.cost_usd)
