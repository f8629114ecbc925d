import json

import pytest

from harness.analysis.rules import read_metric
from harness.analysis.variants import compare_variants
from harness.contract.exchange import Charge
from harness.contract.observed import Traffic
from harness.contract.results import Label
from harness.plan.settings import Settings
from harness.report.summary import Summary
from harness.run.recheck import recheck
from harness.run.repro import ReproRequest, reproduce
from harness.store.layout import Output
from harness.store.private import withheld
from tests.in_process import InProcessBackend
from tests.run.reusing import Loop, by_task
from tests.runs import every_report, make_run


@pytest.fixture
def loop(tmp_path, provider):
    return Loop(tmp_path, provider)


def expect(loop, **by_case):
    for name, expectation in by_case.items():
        loop.cases[name]["more"] = {"expect": [expectation]}


def rechecked(loop, run):
    loop.save()
    return {now.task: now.cause for _, now in recheck(run, Settings(out=loop.out, suite=loop.suite), {})}


def test_a_recorded_reply_keeps_its_first_time_and_cost(loop):
    expect(loop, a={"max_seconds": "1e-7"}, b={"max_usd": "1e-9"}, c={"max_seconds": 60})
    first = loop.run()
    wanted = {"a": "missed", "b": "missed", "c": "passed"}
    assert by_task(first, "cause") == rechecked(loop, first) == wanted
    assert all(0 < cell.model_seconds < 60 for cell in first.cells)
    again = loop.run(reuse=loop.run(reuse=first.id).id)
    assert (loop.calls, by_task(again, "reason")) == (0, by_task(first, "reason"))
    assert by_task(again, "model_seconds") == by_task(first, "model_seconds")

    for path in loop.out.glob(f"runs/{first.id}/*/*/observed.json"):
        stored = json.loads(path.read_text())
        for charge in stored["traffic"]["charges"]:
            charge.update(seconds=None, cost_usd=None)
        path.write_text(json.dumps(stored))
    assert rechecked(loop, first) == {"a": "run-again", "b": "not-measured", "c": "run-again"}


def test_repro_gives_the_first_verdict_on_time_and_cost(loop, monkeypatch):
    expect(loop, a={"max_seconds": "1e-7"}, b={"max_usd": "1e-9"})
    run = loop.run()
    monkeypatch.setattr("harness.backends.connect", lambda runtime, *_: InProcessBackend().connect(runtime))
    for method in ("find_cell_image", "has"):
        monkeypatch.setattr(InProcessBackend, method, InProcessBackend.find, raising=False)
    for cell in run.cells[:2]:
        asked = ReproRequest.find(cell.id, None, Settings(out=loop.out, suite=loop.suite), False, None)
        again = reproduce(asked, {}).cell
        assert (again.status, again.reason, again.cost_usd) == ("fail", cell.reason, 0)


def test_a_function_runs_in_a_worker_and_its_exit_costs_only_its_cell(loop):
    code = "import os\ndef leave(record): os._exit(0)\ndef deny(record): return False\n"
    (loop.suite / "tasks/_checks.py").write_text(code)
    expect(loop, a={"python": "_checks.py:leave"}, b={"python": "_checks.py:deny"})
    assert by_task(loop.run(), "status") == {"a": "error", "b": "fail", "c": "pass"}


def test_a_slow_pattern_costs_only_its_cell(loop, monkeypatch):
    monkeypatch.setenv("CONCH_EVAL_CODE_SECONDS", "0.5")
    loop.cases["a"]["note"] = json.dumps("a" * 40 + "!")
    expect(loop, a={"schema": {"pattern": "^(a+)+$"}})
    assert by_task(loop.run(), "status") == {"a": "error", "b": "pass", "c": "pass"}


def test_only_the_tested_models_own_tries_are_its_time():
    charges = [Charge(seconds=1), Charge(seconds=2, retried=True), Charge(seconds=4, role="describer")]
    assert Traffic(charges=[*charges, Charge(seconds=8)]).model_seconds == 9


def test_the_reports_have_rates_a_matrix_and_times(loop):
    answers = {"a": ("Red.", "red"), "b": ("**blue**", "red"), "c": ("<b>", "blue"), "d": ("blue", "Blue")}
    loop.cases = {name: {"prompt": name, "note": note, "want": want} for name, (note, want) in answers.items()}
    expect(loop, **{name: {"equals": want} for name, (_, want) in answers.items()})
    run = loop.run()
    rates, matrix, _ = Summary(run).expectations
    assert rates.rows[1][0] == "equals"
    assert rates.rows[1][1].startswith("2 of 4, 50%")
    assert matrix.rows == [
        ["Wanted \\ got", "blue", "red", "(other)", "Recall", "Precision"],
        ["blue", "1", "0", "1", "50%", "50%"],
        ["red", "1", "1", "0", "50%", "100%"],
    ]
    for report in every_report(run, Output(loop.out)):
        assert all(words in report for words in ("By expectation", "Confusion matrix of equals", "95th percentile"))


def test_a_private_cell_has_no_labels():
    run = make_run({"m": "F"}, cell={"private": True, "labels": {"equals": Label(wanted="a", got="b")}})
    assert withheld(run.cells[0]).labels == {}


def test_model_time_has_a_threshold_and_tells_variants_apart():
    tasks = {f"t{number}": "P" for number in range(20)}
    run = make_run({"m": tasks, "m+slow": tasks})
    for number, cell in enumerate(run.cells, 1):
        cell.model_seconds = number
    assert read_metric(run, "p95ModelSeconds", run.cells[:20]).value == 19
    time = compare_variants(run)[0].differences[-1]
    assert (time.measure, time.change, time.verdict) == ("meanModelSeconds", 20, "worse")
