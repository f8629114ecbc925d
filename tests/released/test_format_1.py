"""What release 5435724 stored still opens, and a program written against it still runs.

The files in `format-1/` were made by that commit. They are never regenerated.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness import load_run, load_suite
from tests.in_process import run_in_process
from tests.released.stored import command, is_within
from tests.support import ROOT, command_environment, conch_eval, latest

RELEASE = "5435724"
FORMAT_1 = Path(__file__).parent / "format-1"
SUITE = FORMAT_1 / "suite"
FOLDERS = sorted(path.name for path in (FORMAT_1 / "runs").iterdir())


def copy_of(name, cwd):
    return shutil.copytree(FORMAT_1 / "runs" / name, cwd / ".evals")


def suite_flag(out):
    return ["--suite", SUITE] if load_run(out / "latest.json").own_suite else []


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("runs/*/runs/*.json")), ids=lambda path: path.stem)
def test_a_run_file_opens_whole(path):
    assert is_within(json.loads(path.read_text()), json.loads(load_run(path).model_dump_json()))


@pytest.mark.parametrize("name", FOLDERS)
def test_show_recheck_report_and_export(tmp_path, name):
    out = copy_of(name, tmp_path)
    run = load_run(out / "latest.json")
    measured = [cell for cell in run.cells if cell.measured]
    for cell in measured:
        spec = json.loads((out / "runs" / run.id / cell.id / "1/spec.json").read_text())
        assert spec["script"]["turns"][0]["text"][:20] in command("show", cell.id, "--out", out)
    assert f"{len(measured)} checked again, 0 changed" in command("recheck", "--out", out, *suite_flag(out))

    command("report", "--out", out)
    assert run.id in (out / "report.html").read_text()
    command("export", "junit", "--out", out, "--to", tmp_path / "junit.xml")
    assert (tmp_path / "junit.xml").read_text().count("<testcase ") >= len(run.cells)
    command("export", "atif", "--out", out, "--to", tmp_path / "atif")
    assert len(list((tmp_path / "atif").rglob("*.json"))) == len(measured)


def test_a_misspelt_tool_does_not_pass_on_a_record_that_lists_no_tools(tmp_path):
    out = copy_of("own", tmp_path)
    (tmp_path / "suite/tasks").mkdir(parents=True)
    for tool, said in (("remember", "checked again"), ("remembr", "Did you mean 'remember'?")):
        case = f"tools: null\napps: [x]\ncases: [{{id: locker, prompt: Hi, expect: [never_called: {tool}]}}]"
        (tmp_path / "suite/mcp.json").write_text('{"mcpServers": {"x": {"command": "x"}}}')
        (tmp_path / "suite/tasks/a.yaml").write_text(case)
        printed = " ".join(command("recheck", "--out", out, "--suite", tmp_path / "suite").split())
        assert (said in printed, "now error" in printed) == (True, tool == "remembr"), printed


def test_compare(tmp_path):
    out = copy_of("finished", tmp_path)
    first, second = sorted(path.stem for path in out.glob("runs/*.json"))
    said = command("compare", first, second, "--out", out)
    assert first in said
    assert second in said


def test_merge(tmp_path):
    shards = [FORMAT_1 / "runs" / name / "latest.json" for name in ("shard-1", "shard-2")]
    command("merge", *shards, "--out", tmp_path / ".evals")
    merged = latest(tmp_path)
    assert sorted(cell.task for cell in merged.cells) == sorted(task.id for task in load_suite().select(["core"]))
    assert "Wanted" in command("show", "idle.switch.1", "--out", tmp_path / ".evals")


def test_a_released_run_is_the_baseline_of_the_next(tmp_path):
    out = copy_of("own", tmp_path)
    before = load_run(out / "latest.json")
    run = run_in_process(out, suite=SUITE, models=("reference", "idle"), tasks=("locker",), seed=3)
    assert [cell.status for cell in run.cells] == ["pass", "fail"]
    assert run.review.baseline == before.id
    assert not run.review.failed
    assert [change for change in run.review.changes if change.task == "locker"] == []


def test_the_released_suite_and_program_use_every_name_of_the_release():
    released = subprocess.run(
        ["git", "show", f"{RELEASE}:harness/__init__.py"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    if released.returncode:
        pytest.skip(f"This checkout does not hold the commit {RELEASE}.")
    names = [name for name in harness.__all__ if f'"{name}"' in released.stdout]
    written = "".join(path.read_text() for path in FORMAT_1.rglob("*.py"))
    assert len(names) == 21
    assert [name for name in names if name not in written] == []


@pytest.mark.container
def test_the_released_program_prints_the_same(tmp_path):
    program = [sys.executable, FORMAT_1 / "program.py", SUITE, tmp_path]
    done = subprocess.run(program, env=command_environment(), capture_output=True, text=True, check=True)
    assert done.stdout == (FORMAT_1 / "printed.txt").read_text()


@pytest.mark.container
@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("interrupted", ["run"]),
        ("own-interrupted", ["run", "--suite", SUITE]),
        ("experiment-interrupted", ["experiment", "plain", "--suite", SUITE]),
    ],
)
def test_resume_finishes_on_todays_image(tmp_path, name, start):
    copy_of(name, tmp_path)
    before = latest(tmp_path)
    done = conch_eval(*start, "--resume", cwd=tmp_path)
    after = latest(tmp_path)
    assert done.returncode == 0, done.said
    assert "today's image" in done.said
    assert (after.id, after.partial, after.cells[0]) == (before.id, None, before.cells[0])
    assert (after.cells[1].status, after.cells[1].image != before.image) == ("pass", True)
