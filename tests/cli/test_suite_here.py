"""Which suite a command uses when none is named, and how a run of the controls alone ends."""

from pathlib import Path

import pytest

from harness.cli.proof import print_next_steps
from harness.cli.suite_here import is_suite
from harness.paths import suite_folder_named
from harness.store.private import local_folder
from tests.in_process import LOCKER, run_in_process
from tests.support import ROOT, conch_eval, write_suite

CASES = "prompt: Hi\ncases:\n- {id: mine, expect: [contains: Hello], solution: [say: Hello]}\n"
DJANGO = "from django.db import models\nopen('ran', 'w')\n"


def folder_with(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tasks/a.yaml": CASES}, True),
        ({"tasks/A.YML": "\ufeffcases: a.csv\r\n", "models.py": "MODELS = []"}, True),
        ({"tasks/a.py": LOCKER}, True),
        ({"task.toml": "", "instruction.md": ""}, True),
        ({"a/task.toml": "", "b/task.toml": "", "docs/a.md": ""}, True),
        ({}, False),
        ({"models.py": DJANGO, "tasks/send.py": "TASKS = []"}, False),
        ({"models.py": DJANGO, "tasks/a.yaml": CASES}, False),
        ({"tasks/a.yaml": CASES, "tasks/deploy.py": "import os"}, False),
        ({"tasks/main.yml": "- name: Install\n  vars:\n    cases: 3\n"}, False),
        ({"tasks/jobs.py": "import celery\nTASKS = []"}, False),
        ({"a/task.toml": "", "photos/a": "", "music/a": ""}, False),
    ],
)
def test_a_folder_is_a_suite_by_what_its_files_hold(tmp_path, files, expected):
    assert is_suite(folder_with(tmp_path, files)) is expected


def test_every_example_is_a_suite_and_the_checkout_is_not():
    assert [path.parent.name for path in ROOT.glob("examples/*/tasks") if not is_suite(path.parent)] == []
    assert not is_suite(ROOT)


@pytest.mark.slow
def test_run_uses_the_suite_here_and_says_so_first(tmp_path):
    folder_with(tmp_path, {"tasks/a.yaml": CASES})
    here = conch_eval("run", "--dry-run", "--models", "idle", cwd=tmp_path)
    assert here.stderr.startswith("Using the suite in this folder.") and here.stdout.startswith("idle.mine.1")
    default = conch_eval("run", "--dry-run", "--models", "idle", "--suite", "default", cwd=tmp_path)
    assert "idle.form.1" in default.stdout and "this folder" not in default.said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "models"), [("run --dry-run --models idle", DJANGO), ("list", "import harness\nopen('ran', 'w')")]
)
def test_no_python_is_run_by_surprise(tmp_path, command, models):
    folder_with(tmp_path, {"tasks/a.yaml": CASES, "models.py": models})
    done = conch_eval(*command.split(), cwd=tmp_path)
    assert ("form" in done.stdout, "--suite ." in done.stderr, (tmp_path / "ran").exists()) == (True, True, False)


def test_the_default_suite_keeps_private_records_in_the_current_folder():
    assert local_folder(suite_folder_named(Path("default"))) == Path("_local")


@pytest.mark.parametrize(("check", "works"), [("expect_number(", True), ("print(", False)])
def test_only_controls_that_did_as_they_must_show_that_the_harness_works(tmp_path, capsys, check, works):
    write_suite(tmp_path / "suite", tasks={"locker": LOCKER.replace("expect_number(", check)})
    run = run_in_process(tmp_path / "out", suite=tmp_path / "suite", models=("reference", "idle"))
    print_next_steps(run, Path("my suite"))
    said = capsys.readouterr().out
    assert ("The harness works" in said, "run --suite 'my suite' --models claude" in said) == (works, works)
