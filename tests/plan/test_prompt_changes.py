"""A changed prompt is noticed by `--resume` and shown by the report, however it was built."""

import json
import shutil

import pytest

from harness.analysis.prompt_changes import difference
from harness.errors import UsageError
from harness.plan.settings import ExperimentSettings
from tests import in_process
from tests.in_process import LOCKER, at_start, engine_lost, run_in_process
from tests.support import ROOT, write_suite

OLD, NEW = "Refunds take 30 days.", "Refunds take 14 days."
SHOWN = f'"{OLD}" is now "{NEW}"'
READ = "(Path(__file__).parent.parent / 'policy.txt').read_text()"


def built_with(expression):
    task = LOCKER.replace('turns=[Say(text="Read it.")]', f'system={expression}, turns=[Say(text=f"Read {{number}}.")]')
    return "import os, uuid\nfrom pathlib import Path" + task


def suite_with(folder, way):
    if way in ("yaml", "variant"):
        (folder / "tasks").mkdir(parents=True)
        system = "system: {path: policy.txt}\n" if way == "yaml" else ""
        (folder / "tasks/a.yaml").write_text(
            f"{system}prompt: Hi\nexpect: [lacks: x]\nsolution: [say: a]\ncases: a.csv"
        )
        (folder / "models.py").write_text("from harness import *\nVARIANTS = [Variant('v', system='{{ policy }}')]")
        return folder
    expression = {
        "file": READ,
        "variable": "os.environ['POLICY']",
        "rare": f"{READ} if number == __import__('random').Random('5/locker/2').randint(1000, 9999) else ''",
    }[way]
    return write_suite(folder, tasks={"locker": built_with(expression)})


def set_policy(folder, text, way, monkeypatch):
    monkeypatch.setenv("POLICY", text)
    (folder / "policy.txt").write_text(text)
    (folder / "tasks/a.csv").write_text(f"id,policy\nlocker,{text if way == 'variant' else 'none'}")


def notes_of(run):
    return [note for note in run.review.notes if " changed for " in note]


@pytest.mark.parametrize("way", ["file", "variable", "rare", "yaml", "variant"])
def test_an_edit_stops_a_resume_and_is_shown_in_the_next_report(tmp_path, monkeypatch, way):
    out, suite = tmp_path / "out", suite_with(tmp_path / "suite", way)
    models = ("reference+v",) if way == "variant" else ("reference",)
    settings = {"suite": suite, "models": models, "trials": 2, "seed": 5, "jobs": 1}
    set_policy(suite, OLD, way, monkeypatch)
    run_in_process(out, **settings)
    run_in_process(out, backend=at_start({2}, engine_lost), **settings)
    set_policy(suite, NEW, way, monkeypatch)
    with pytest.raises(UsageError, match=f"has changed since.*{SHOWN}"):
        run_in_process(out, suite=suite, resume=True)
    (note,) = notes_of(run_in_process(out, **settings))
    assert note.startswith("The system prompt changed for locker") and SHOWN in note
    assert "Refunds take 14 days" in (out / "report.html").read_text()
    assert notes_of(run_in_process(out, **settings)) == []


@pytest.mark.parametrize("system", ["f'Locker {number}'", "str(uuid.uuid4())"])
def test_drawn_values_are_no_change(tmp_path, system):
    settings = {
        "suite": write_suite(tmp_path / "suite", tasks={"locker": built_with(system)}),
        "models": ("reference",),
    }
    first, second = (run_in_process(tmp_path / "out", seed=seed, **settings) for seed in (1, 2))
    assert first.tasks[0].digest == second.tasks[0].digest
    assert not [note for note in second.review.notes if "changed" in note]


def test_a_tools_description_is_read_from_the_request(tmp_path, monkeypatch):
    settings = {"suite": write_suite(tmp_path / "suite", tasks={"locker": LOCKER}), "models": ("reference",)}
    run_in_process(tmp_path / "out", seed=1, **settings)
    monkeypatch.setitem(in_process.READ_FILE["function"], "description", "Read any file.")
    (note,) = notes_of(run_in_process(tmp_path / "out", seed=2, **settings))
    assert "Read a file." in note.partition(" is now ")[0] and "Read any file." in note.partition(" is now ")[2]


def test_a_private_items_text_is_neither_stored_nor_shown(tmp_path):
    suite = shutil.copytree(ROOT / "tests/released/format-1/suite", tmp_path / "suite")
    item = next(suite.glob("experiments/plain.json*")).read_text().splitlines()[0]
    (suite / "_local").mkdir(exist_ok=True)
    for word in ("Hushone", "Hushtwo"):
        (suite / "_local/plain.jsonl").write_text(json.dumps(json.loads(item) | {"id": "own", "query": word}))
        experiment = ExperimentSettings("plain", synthetic=False)
        run = run_in_process(tmp_path / "out", suite=suite, models=("reference",), experiment=experiment)
    assert notes_of(run) == ["The prompt changed for own."]
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file() and b"Hush" in path.read_bytes()]


def test_a_difference_is_one_short_line():
    long = " ".join(f"w{number}" for number in range(20_000))
    assert difference(long, long.replace("w9000 ", "new\x1b\nwords ")) == (
        '"w8996 w8997 w8998 w8999 w9000 w9001 w9002 w9003 w9004" is now '
        '"w8996 w8997 w8998 w8999 new\\u001b\\nwords w9001 w9002 w9003 w9004"'
    )
    assert 300 < len(difference(f"Same {long}", f"Same {long.upper()}")) < 400


def test_a_resume_asks_a_server_that_takes_variables_for_its_descriptions(tmp_path, monkeypatch):
    suite = write_suite(tmp_path / "suite", tasks={"locker": LOCKER.replace("files={", "apps=['shop'], files={")})
    (suite / "mcp.json").write_text('{"mcpServers": {"shop": {"command": "x", "env": {"A": "some-value"}}}}')
    settings = {"suite": suite, "models": ("reference",), "trials": 2, "jobs": 1}
    run_in_process(tmp_path / "out", backend=at_start({2}, engine_lost), **settings)
    with monkeypatch.context() as patch, pytest.raises(UsageError, match=r'"Read a file." is now "Read any file."'):
        patch.setitem(in_process.READ_FILE["function"], "description", "Read any file.")
        run_in_process(tmp_path / "out", suite=suite, resume=True)
    assert run_in_process(tmp_path / "out", suite=suite, resume=True).partial is None
