"""The cap holds for a model with no price, in every kind of run."""

from collections import Counter

import pytest

from tests.in_process import LOCKER, run_in_process, solve_locker
from tests.support import write_suite


@pytest.fixture
def server(provider):
    return provider("compatible", solve_locker)


@pytest.fixture
def run(tmp_path, server):
    row = f'Model("own", "compatible", ["fake"], base_url="{server.url}")'
    suite = write_suite(tmp_path / "suite", row, {"locker": LOCKER})
    return lambda **settings: run_in_process(tmp_path / "out", suite=suite, **{"jobs": 1} | settings)


def assumed(run):
    return sum(attempt.assumed_usd for attempt in run.attempts)


def test_it_counts_at_the_high_price_and_a_resumed_run_remembers_that(run, server, said):
    first = run(models=("own", "reference"), trials=8, max_usd=0.01)
    own = [cell for cell in first.cells if cell.model == "own"]
    assert 0.01 <= assumed(first) < 0.02  # these replies have no usage, so their size is counted
    assert (own[0].status, own[0].cost_usd, first.spent_usd, own[-1].cause) == ("pass", None, 0, "budget-spent")
    assert "`price`, which may be 0" in own[-1].reason
    assert any("The cost of own is unknown" in line and "$75" in line for line in said)
    assert {cell.status for cell in first.cells if cell.model == "reference"} == {"pass"}

    asked = len(server.chats)
    assert assumed(run(resume=True, max_usd=0.01)) == assumed(first)
    assert len(server.chats) == asked
    assert {cell.status for cell in run(resume=True, max_usd=1).cells} == {"pass"}


def test_a_hundred_cells_at_once_pass_the_cap_by_one_request_and_resume_finishes_them(run, server):
    first = run(models=("own",), trials=100, jobs=100, max_usd=0.05, confirm=False)
    assert 0.05 <= assumed(first) < 0.05 + 1.5 * assumed(first) / len(server.chats)
    causes = Counter(cell.cause for cell in first.cells)
    assert causes["over-budget"] <= 2 < causes["passed"]
    assert causes["budget-spent"] == 100 - causes["passed"] - causes["over-budget"]
    assert {cell.status for cell in run(resume=True, jobs=100, max_usd=100).cells} == {"pass"}
