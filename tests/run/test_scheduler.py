"""The scheduler, the journal and the budget, over the in-process back end."""

import asyncio
import os
import signal

import httpx
import pytest

from harness.errors import UsageError
from tests.in_process import LOCKER, InProcessBackend, Listener, at_start, engine_lost, run_in_process, solve_locker
from tests.support import write_suite

PAID = 'Model("paid", "mistral", ["fake"], price=Price(1000, 1000))'


@pytest.fixture
def suite(tmp_path):
    return write_suite(tmp_path / "suite", PAID, {"locker": LOCKER})


@pytest.fixture
def run(tmp_path, suite):
    return lambda **settings: run_in_process(tmp_path / "out", suite=suite, **settings)


def test_every_cell_runs_once_and_no_more_than_jobs_at_a_time(run):
    backend = InProcessBackend()
    made = run(models=("reference", "idle"), trials=10, jobs=3, backend=backend)
    assert [cell.status for cell in made.cells] == ["pass", "fail"] * 10
    assert backend.started == 20
    assert 1 < backend.most_at_once <= 3


def test_a_killed_cell_is_attempted_once_more(run):
    made = run(models=("reference",), backend=at_start({1}, lambda container: container.kill()))
    assert [attempt.cause for attempt in made.cells[0].attempts] == ["killed", "passed"]


def test_a_cell_that_is_killed_twice_is_an_error(run):
    backend = InProcessBackend(lambda container: container.kill())
    made = run(models=("reference",), backend=backend)
    assert (made.cells[0].status, backend.started) == ("error", 2)


def test_a_bug_of_ours_costs_one_cell(run):
    made = run(models=("reference",), trials=3, jobs=1, backend=at_start({2}, lambda container: 1 / 0))
    assert [cell.cause for cell in made.cells] == ["passed", "harness-crash", "passed"]
    assert "ZeroDivisionError" in made.cells[1].reason


def test_a_lost_engine_stops_the_run_and_resume_does_only_the_rest(run):
    stopped = run(models=("reference",), trials=5, jobs=1, backend=at_start({3}, engine_lost))
    assert [cell.cause for cell in stopped.cells] == ["passed", "passed", "engine-lost", "run-stopped", "run-stopped"]
    assert stopped.partial == "The engine went away."

    backend = InProcessBackend()
    resumed = run(resume=True, backend=backend)
    assert (resumed.id, resumed.partial, backend.started) == (stopped.id, None, 3)
    assert {cell.status for cell in resumed.cells} == {"pass"}


def test_ctrl_c_leaves_a_run_that_can_be_resumed(run):
    def interrupt(container):
        os.kill(os.getpid(), signal.SIGINT)

    stopped = run(models=("reference",), trials=20, jobs=1, backend=at_start({2}, interrupt))
    assert stopped.partial
    assert stopped.cells[0].status == "pass"
    assert stopped.cells[-1].cause == "interrupted"
    assert {cell.status for cell in run(resume=True).cells} == {"pass"}


def test_half_a_line_in_the_journal_costs_only_its_cell(run, tmp_path):
    stopped = run(models=("reference",), trials=3, jobs=1, backend=at_start({3}, engine_lost))
    journal = tmp_path / "out/runs" / stopped.id / "journal.jsonl"
    first, second, _ = journal.read_text().splitlines()
    journal.write_text(f"{first}\n{second[:40]}")
    backend = InProcessBackend()
    assert {cell.status for cell in run(resume=True, backend=backend).cells} == {"pass"}
    assert backend.started == 2


def test_resume_refuses_an_edited_task(run, suite):
    run(models=("reference",), trials=2, jobs=1, backend=at_start({2}, engine_lost))
    (suite / "tasks/locker.py").write_text(LOCKER.replace("Read it.", "Read that."))
    with pytest.raises(UsageError, match="The task locker has changed"):
        run(resume=True)


def test_resume_refuses_an_edit_to_a_file_that_the_script_names(run, suite):
    (suite / "data").mkdir()
    (suite / "data/price.bin").write_bytes(b"1\r\n")
    source = LOCKER.replace("files={", 'files={"data": __import__("pathlib").Path("data"), ')
    (suite / "tasks/locker.py").write_text(source)
    for _ in range(2):
        run(models=("idle",), trials=2, jobs=1, backend=at_start({2}, engine_lost))
    assert run(resume=True).partial is None
    (suite / "data/price.bin").write_bytes(b"1\n")
    with pytest.raises(UsageError, match="The task locker has changed"):
        run(resume=True)


def test_a_resumed_run_that_is_stopped_ends(run, provider):
    """A model's later cells wait for its first, which a stopped run may never start."""
    server = provider("mistral", solve_locker)
    settings = {"env": server.env, "jobs": 1, "max_usd": 1000}
    run(models=("reference", "paid"), trials=3, backend=InProcessBackend(engine_lost), **settings)
    resumed = run(resume=True, backend=InProcessBackend(engine_lost), **settings)
    assert resumed.partial == "The engine went away."
    assert not server.chats


def test_the_budget_skips_paid_cells_and_a_higher_one_resumes_them(run, provider):
    server = provider("mistral", solve_locker)
    first = run(models=("paid", "reference"), trials=6, jobs=1, max_usd=0.3, env=server.env)
    paid = [cell for cell in first.cells if cell.model == "paid"]
    assert (paid[0].status, paid[-1].cause) == ("pass", "budget-spent")
    assert {cell.status for cell in first.cells if cell.model == "reference"} == {"pass"}
    assert 0.3 <= first.spent_usd < 0.3 + paid[0].cost_usd

    resumed = run(resume=True, max_usd=100, env=server.env)
    assert {cell.status for cell in resumed.cells} == {"pass"}
    assert resumed.cells[0] == paid[0]
    assert resumed.spent_usd == pytest.approx(sum(cell.cost_usd for cell in resumed.cells))


def test_a_rejected_key_is_sent_once_and_stops_only_that_model(run, provider):
    def reject(request):
        return httpx.Response(401, json={"message": "Unauthorized"}) if request.method == "POST" else None

    server = provider("mistral", intercept=reject)
    made = run(models=("paid", "reference"), trials=3, env=server.env)
    assert [cell.cause for cell in made.cells if cell.model == "paid"] == ["bad-key", "model-stopped", "model-stopped"]
    assert {cell.status for cell in made.cells if cell.model == "reference"} == {"pass"}
    assert len(server.chats) == 1


def test_a_run_can_be_made_from_inside_an_event_loop(tmp_path, suite, monkeypatch):
    from harness import run_suite
    from harness.run import runner

    monkeypatch.setattr(runner.run_suite, "__defaults__", (InProcessBackend().connect,))

    async def notebook_cell():
        return run_suite(suite, models=["reference"], out=tmp_path / "out")

    assert asyncio.run(notebook_cell()).cells[0].status == "pass"


def test_progress_hears_of_each_cell_once(run):
    progress = Listener()
    made = run(models=("reference",), trials=4, progress=progress, backend=at_start({1}, lambda cell: cell.kill()))
    assert sorted(progress.order) == [cell.id for cell in made.cells]
