"""However a suite's code breaks, only its own cell is an error."""

import shutil

import pytest

from harness.errors import UsageError
from harness.plan.settings import ExperimentSettings, Settings
from harness.run.recheck import recheck
from harness.suite.guest import LIMIT_VARIABLE
from harness.suite.load import load_suite
from tests.in_process import LOCKER, at_start, engine_lost, run_in_process
from tests.support import ROOT, logged, write_suite

BREAKAGES = [
    "raise KeyError('x')",
    "import sys; sys.exit(0)",
    "raise KeyboardInterrupt",
    "raise GeneratorExit",
    "import os; os._exit(0)",
    "import os; os.kill(os.getpid(), 9)",
    "while True: pass",
    "import time; time.sleep(600)",
    "import re; re.match('(a+)+$', 'a' * 60 + 'b')",
    "(lambda f: f(f))(lambda f: f(f))",
]
EVALUATED = LOCKER.replace(
    "TASK = Task(",
    'def evaluate(record):\n    return {"numberRate": True}\n\n'
    'TASK = Task(rates=[Rate("numberRate", "higher")], evaluate=evaluate, ',
)


def broken(function, code, name="broken"):
    """The locker task under another id, with `code` as the first line of that function."""
    lines = EVALUATED.replace('id="locker"', f'id="{name}"').splitlines()
    number = next(index for index, line in enumerate(lines) if line.startswith(f"def {function}("))
    return "\n".join([*lines[: number + 1], f"    {code}", *lines[number + 1 :]]), number + 2


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1.5")


@pytest.mark.slow
@pytest.mark.parametrize("function", ["check", "evaluate", "solve"])
def test_code_that_breaks_is_its_own_cells_error(tmp_path, short_limit, function):
    sources = {f"broken-{n}": broken(function, code, f"broken-{n}") for n, code in enumerate(BREAKAGES)}
    tasks = {name: source for name, (source, _) in sources.items()} | {"locker": EVALUATED}
    run = run_in_process(tmp_path / "out", suite=write_suite(tmp_path / "suite", tasks=tasks), models=("reference",))
    cells = {cell.task: cell for cell in run.cells}
    assert cells.pop("locker").scores["numberRate"].hits == 1
    for name, cell in cells.items():
        line = sources[name][1]
        assert (cell.status, cell.scores) == ("error", {}), cell.reason
        # A process that has gone cannot say where it was, so the function's first line is named.
        assert f"{name}.py:{line}" in cell.reason or f"{name}.py:{line - 1}" in cell.reason, cell.reason
    assert (tmp_path / "out/report.html").exists()


def test_a_script_that_breaks_for_one_trial_costs_that_trial(tmp_path):
    source, line = broken("script", "if random.random() == UNLUCKY: raise SystemExit(0)")
    source += "\nimport random as _r\nUNLUCKY = _r.Random('0/broken/2').random()"
    suite = write_suite(tmp_path / "suite", tasks={"broken": source})
    run = run_in_process(tmp_path / "out", suite=suite, models=("reference",), trials=3)
    assert [cell.status for cell in run.cells] == ["pass", "error", "pass"]
    assert f"broken.py:{line}" in run.cells[1].reason


def test_a_solution_that_is_stuck_stays_a_fail(tmp_path):
    source, line = broken("solve", "chat.prompt.find('no such text')")
    suite = write_suite(tmp_path / "suite", tasks={"broken": source})
    cell = run_in_process(tmp_path / "out", suite=suite, models=("reference",)).cells[0]
    assert cell.status == "fail"
    assert "I am stuck" in (tmp_path / "out/report.html").read_text()
    assert f"broken.py:{line}" in (tmp_path / "out/report.html").read_text()


def test_a_slow_check_holds_up_no_other_cell(tmp_path):
    """With one job, the slow check waits for a file that only the next cell's check writes."""
    flag = tmp_path / "flag"
    waiting = f"while not __import__('os').path.exists({str(flag)!r}): __import__('time').sleep(0.01)"
    tasks = {"a": broken("check", waiting, "a")[0], "b": broken("check", f"open({str(flag)!r}, 'w').close()", "b")[0]}
    suite = write_suite(tmp_path / "suite", tasks=tasks)
    run = run_in_process(tmp_path / "out", suite=suite, models=("reference",), jobs=1)
    assert [cell.status for cell in run.cells] == ["pass", "pass"]


@pytest.mark.parametrize("code", [BREAKAGES[0], BREAKAGES[1], "while True: pass", "def ("])
@pytest.mark.parametrize("file", ["tasks/locker.py", "models.py"])
def test_a_file_that_breaks_at_load_is_bad_usage(tmp_path, short_limit, code, file):
    suite = write_suite(tmp_path / "suite", tasks={"locker": LOCKER})
    (suite / file).write_text(f"import os\n{code}\n")
    with pytest.raises(UsageError, match=f"{file}:2"):
        load_suite(suite)


def test_each_suite_gets_its_own_shared_file(tmp_path):
    summaries = []
    for name in ("first", "second", "first"):
        suite = tmp_path / name
        if not suite.exists():
            source = LOCKER.replace('"Reads a file"', "SUMMARY").replace("import *", "import *\nfrom _shared import *")
            write_suite(suite, tasks={"locker": source, "_shared": f"SUMMARY = {name!r}"})
        summaries.append(load_suite(suite).task("locker").summary)
    assert summaries == ["first", "second", "first"]


def test_recheck_names_a_damaged_cell_and_passes_over_it(tmp_path):
    suite = write_suite(tmp_path / "suite", tasks={"locker": LOCKER})
    run = run_in_process(tmp_path / "out", suite=suite, models=("reference",), trials=4)
    folder = tmp_path / "out/runs" / run.id
    (folder / "reference.locker.1/1/spec.json").write_text("{")
    shutil.rmtree(folder / "reference.locker.2")
    (folder / "reference.locker.3/1/events.jsonl").write_bytes(b"\xff not JSON\n")
    with logged() as said:
        checked = list(recheck(run, Settings(out=tmp_path / "out"), {}))
    assert [(before.id, now.status) for before, now in checked] == [("reference.locker.4", "pass")]
    assert [line.split()[0] for line in said] == [f"reference.locker.{trial}" for trial in (1, 2, 3)]


def test_resume_refuses_an_edited_evaluator(tmp_path):
    suite = shutil.copytree(ROOT / "tests/released/format-1/suite", tmp_path / "suite")
    settings = {"suite": suite, "experiment": ExperimentSettings("plain"), "jobs": 1}
    run_in_process(tmp_path / "out", models=("reference",), trials=2, backend=at_start({2}, engine_lost), **settings)
    evaluator = suite / "experiments/plain.py"
    evaluator.write_text(evaluator.read_text().replace('"Paris" in', '"Rome" in'))
    with pytest.raises(UsageError, match="has changed since"):
        run_in_process(tmp_path / "out", resume=True, **settings)
