"""The guide to editing a prompt, followed as it is written."""

import csv
import shlex

import pytest

from harness.store.layout import Output
from tests.docs.test_guides import blocks
from tests.support import conch_eval, latest


@pytest.mark.container
def test_the_guide_works(tmp_path):
    said = ""
    for name, language, code in blocks("editing.md"):
        if language == "yaml":
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(code)
            continue
        for command in code.splitlines():
            done = conch_eval(*shlex.split(command)[1:], cwd=tmp_path)
            assert done.returncode == 0, done.said
            said += done.said
    assert "reference passed 1 of 2" in said
    assert "--failed has nothing to run" in said
    with (tmp_path / ".evals/cells.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["status"], row["reused"], row["answer"]) for row in csv.DictReader(file)]
    assert rows == [("pass", "true", "We open at nine."), ("pass", "false", "You have 30 days.")]
    assert Output(tmp_path / ".evals").run_ids() == [latest(tmp_path).id]
