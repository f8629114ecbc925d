"""A cell's question and answer, in the run file and from `run_suite`."""

import json

from harness import backends, load_run, run_suite
from harness.contract.results import Cell, ModelInfo, Run, TaskInfo
from harness.store.excerpts import MAX_CHARACTERS, RUN_CHARACTERS, with_excerpts
from harness.store.private import withheld
from tests.in_process import InProcessBackend
from tests.support import write_suite

LONG = "First, " + "and so on, " * 1000 + "it is 42."
CELL = Cell(id="a", model="m", task="t", trial=1, status="pass", cause="passed", question=LONG, answer=LONG)


def test_run_suite_gives_the_whole_answer_and_the_file_keeps_both_its_ends(tmp_path, provider, monkeypatch):
    suite = write_suite(tmp_path / "suite", tasks={"_none": ""})
    case = {"id": "sum", "prompt": "What is 6 x 7?", "expect": [{"contains": "42"}, {"contains": "because"}]}
    (suite / "tasks/a.yaml").write_text(json.dumps({"cases": [case]}))
    for name, value in provider("deepseek", lambda chat: LONG).env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(backends, "connect", lambda runtime, **_: InProcessBackend().connect(runtime))

    (cell,) = run_suite(suite, models=["deepseek:fake"], out=tmp_path / "out", label="first").cells
    assert (cell.question, cell.answer) == ("What is 6 x 7?", LONG)
    assert [check.passed for check in cell.checks] == [True, False]
    stored = load_run(tmp_path / "out/latest.json")
    answer = stored.cells[0].answer
    assert (stored.label, answer[:6], answer[-9:]) == ("first", "First,", "it is 42.")
    assert len(answer) <= MAX_CHARACTERS


def test_the_largest_run_s_answers_fit_their_room():
    run = Run(id="r", models=[ModelInfo(name="m")] * 10, tasks=[TaskInfo(id="t")] * 2000, trials=5)
    assert 0 < len(with_excerpts(CELL, run).answer) * 100_000 <= RUN_CHARACTERS


def test_a_private_cell_stores_neither():
    assert "and so on" not in withheld(CELL.model_copy(update={"private": True})).model_dump_json()
