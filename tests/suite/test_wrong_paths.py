"""Wrong paths: how they are written, and what `verify` says of them."""

import pytest

from harness import HarnessError, WrongPath, load_suite
from tests.suite.loaders.task_files import load, play
from tests.support import conch_eval

FILE = """
prompt: What is 6 times 7?
expect: [number: 42]
solution: [say: "42"]
cases:
  - id: sum
    wrong_paths:
      - {name: Adds, solution: [say: "13"], reason: number}
"""


def test_a_wrong_path_is_a_task_that_runs_only_when_it_is_named(tmp_path):
    assert list(load(tmp_path, FILE)) == ["sum"]
    suite = load_suite(tmp_path)
    assert [task.id for task in suite.select(["*"])] == ["sum"]
    (task,) = suite.select(["sum.adds"])
    assert play(task) == ([], ["13"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reason", "reasons", "Unknown field 'reasons'. Did you mean 'reason'"),
        (", reason: number", "", "`reason` is missing"),
        ("Adds", "adds them", "Give each wrong path a name of its own"),
        ('say: "13"', 'sai: "13"', "Unknown step 'sai'"),
        ('say: "13"', '{say: "13", wit: a}', "Unknown field 'wit'"),
        ('say: "13"', "call: read_fil", "No tool named 'read_fil'"),
        ('say: "13"', "say: a, say: b", "`solution` answers 2 of 1 turns"),
    ],
)
def test_a_mistake_in_a_wrong_path_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(HarnessError, match=f"a.yaml:7: {message}"):
        load(tmp_path, FILE.replace(old, new))


def test_a_wrong_path_needs_a_reason():
    with pytest.raises(ValueError, match="needs a reason"):
        WrongPath("lazy", lambda chat: "", " ")


@pytest.mark.container
def test_verify_needs_each_wrong_path_to_fail_for_its_reason(tmp_path):
    passes = '      - {name: right, solution: [say: "42"], reason: number}\n'
    misnamed = '      - {name: other, solution: [say: "1"], reason: never_called}\n'
    load(tmp_path, FILE + passes + misnamed)
    done = conch_eval("verify", "--suite", ".", cwd=tmp_path)
    assert done.returncode == 1
    assert "wrong paths: 1 of 3 fail, as they must" in done.stdout
    assert "reference.sum.right.1: pass. Its check passes this mistake." in done.stdout
    assert 'reference.sum.other.1: failed, but not for "never_called"' in done.stdout
    assert "13" in conch_eval("show", "reference.sum.adds", "--out", ".evals/verify", cwd=tmp_path).stdout


@pytest.mark.container
@pytest.mark.example
def test_verify_proves_the_hard_tasks(tmp_path):
    done = conch_eval("verify", "--tasks", "hard", cwd=tmp_path, timeout=1800)
    assert (done.returncode, "wrong paths: 28 of 28 fail" in done.stdout) == (0, True), done.said
