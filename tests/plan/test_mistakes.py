"""Mistakes in a suite's tasks and settings are named before anything is built or spent."""

import re

import pytest

from harness import HarnessError, load_suite, run_suite
from tests.support import conch_eval, write_suite

GOOD = "lambda random: Script(turns=[Say(text='Hi')])"


def task(script=GOOD, more="summary=''"):
    return f"from harness import *\nTASK = Task(id='t', script={script}, check=print, {more})\n"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (task(more="summary=None"), "Task's summary should be a valid string"),
        (task(more="summary='', minutes='3'"), "Task's minutes should be a valid number"),
        (task("lambda random: None"), "must return a Script, not NoneType"),
        (task("lambda: 1"), "takes 0 positional arguments"),
        (task("lambda random: Script(turns=['Hi'])"), "turns.0"),
        (task("lambda random: Script(turns=[Say(text='Hi')], files={'../a': ''})"), "within the workspace"),
    ],
)
def test_a_dry_run_gives_the_line_of_a_tasks_mistake(tmp_path, source, said):
    suite = write_suite(tmp_path / "suite", tasks={"t": source})
    done = conch_eval("run", "--suite", suite, "--models", "idle", "--dry-run", cwd=tmp_path)
    assert done.returncode == 2
    assert re.search(rf"suite/tasks/t\.py:2: .*{said}", done.stderr)


def test_tasks_share_a_file_and_its_change_is_theirs(tmp_path):
    write_suite(
        tmp_path, tasks={"_greetings": "HI = 'Hi'", "t": "from _greetings import HI\n" + task(more="summary=HI")}
    )
    before = load_suite(tmp_path).task("t").info
    (tmp_path / "tasks/_greetings.py").write_bytes(b"\xef\xbb\xbfHI = 'Hi'\r\n")
    assert load_suite(tmp_path).task("t").info == before
    (tmp_path / "tasks/_greetings.py").write_text("HI = 'Hello'")
    assert (before.summary, before.digest != load_suite(tmp_path).task("t").info.digest) == ("Hi", True)


def test_a_task_in_a_subfolder_is_not_passed_over(tmp_path):
    write_suite(tmp_path, tasks={"t": task()})
    (tmp_path / "tasks/shop").mkdir()
    (tmp_path / "tasks/shop/b.py").touch()
    with pytest.raises(HarnessError, match=r"b\.py is in a subfolder"):
        load_suite(tmp_path)


def test_a_run_in_a_suites_folder_says_how_to_name_the_default(tmp_path):
    write_suite(tmp_path, tasks={"t": task()})
    assert "add: --suite default" in conch_eval("run", "--models", "idle", "--dry-run", cwd=tmp_path).stderr


@pytest.mark.parametrize("asked", [{"trials": 0}, {"jobs": -1}, {"max_usd": float("nan")}])
def test_python_is_held_to_the_limits_of_the_flags(tmp_path, asked):
    with pytest.raises(HarnessError) as raised:
        run_suite(models=["idle"], out=tmp_path, **asked)
    assert raised.value.exit_status == 2


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:1", "http://me:hunter22@127.0.0.1:port"])
def test_an_unusable_proxy_is_named(tmp_path, provider, proxy):
    env = provider("mistral").env | {"all_proxy": proxy}
    done = conch_eval("run", "--models", "mistral:fake", "--dry-run", cwd=tmp_path, env=env)
    assert (done.returncode, "proxy" in done.stderr.lower(), "hunter22" in done.said) == (2, True, False)


def test_a_shard_is_told_its_share_of_the_budget(tmp_path):
    assert "Budget: $2.5." in conch_eval("run", "--models", "idle", "--dry-run", "--shard", "1/4", cwd=tmp_path).stdout
