"""A suite whose tasks are listed by a command in its image, and whose checker reads the events."""

import re
from pathlib import Path

import pytest

from fixtures.transcript import Call, Reply, read_turns
from harness import Say, Script, Task, TaskListing, load_suite
from harness.contract.events import Event
from harness.errors import UsageError
from harness.images.contents import requirement_files
from harness.paths import READY_MADE, suite_folder_named
from harness.run import listings
from harness.suite import load
from tests.docs.test_guides import blocks
from tests.in_process import LOCKER, run_in_process
from tests.support import conch_eval, write_suite

FILE = Path("tasks/listed.py")


def make_task(item):
    return Task(id=item["id"], summary="", script=lambda random: Script(turns=[Say(text="Go")]), check=print)


def listed_suite(folder, command):
    source = f"from harness import *\nfrom {__name__} import make_task\nTASKS = TaskListing({command!r}, make_task)"
    return write_suite(folder, tasks={"listed": source})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_each_line_is_a_task_whose_digest_covers_that_line_alone():
    listing = TaskListing("true", make_task)
    first = listing.tasks_from('{"id": "a", "text": "x\u2028y"}\r\n\n{"id": "b"}\n', FILE)
    second = listing.tasks_from('{"id": "a", "text": "z"}\n{"id":"b"}', FILE)
    assert [task.id for task in first] == ["a", "b"]
    assert [one.digest == other.digest for one, other in zip(first, second, strict=True)] == [False, True]


@pytest.mark.parametrize(
    ("printed", "make", "said"),
    [
        ("\n", make_task, "printed no task"),
        ('{"id": "a"}\nLoading...', make_task, "Line 2 of the listing of tasks/listed.py is not a JSON object"),
        ('[{"id": "a"}]', make_task, "Line 1 .* is not a JSON object"),
        ('{"n": 2}', make_task, r"""test_listings.py:\d+: KeyError: 'id', for the item {"n": 2}"""),
        ("{}", lambda item: None, "make_task must return a Task, not NoneType"),
    ],
)
def test_a_bad_listing_names_its_cause(printed, make, said):
    with pytest.raises(UsageError, match=said):
        TaskListing("true", make).tasks_from(printed, FILE)


def test_a_listing_must_be_named_tasks(tmp_path):
    suite = write_suite(tmp_path, tasks={"listed": "from harness import *\nTASK = TaskListing('true', print)"})
    with pytest.raises(UsageError, match="Name it `TASKS`"):
        load.load_suite(suite)


def test_a_ready_made_suite_is_named_only_where_no_such_folder_exists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert suite_folder_named(Path(" AgentDojo")) == READY_MADE / "agentdojo"
    Path("bfcl").mkdir()
    assert suite_folder_named(Path("bfcl")) == Path("bfcl")
    done = conch_eval("list", "--suite", "dojo", cwd=tmp_path)
    assert (done.returncode, "Give a suite's folder, or agentdojo or bfcl or tau2." in done.said) == (2, True)


@pytest.mark.parametrize("name", ["agentdojo", "bfcl"])
def test_a_ready_made_suite_uses_only_the_public_names(name):
    assert load.load_suite(name).listings
    for path in (READY_MADE / name).rglob("*.py"):
        assert not re.search(r"(from|import) (harness\.|conch)", path.read_text()), path


def test_a_requirement_can_be_installed_without_its_dependencies(tmp_path):
    suite = listed_suite(tmp_path / "suite", "true")
    (suite / "image").mkdir()
    (suite / "image/requirements.txt").write_text("--pre\nlarge==1  --no-deps # why\r\nsmall\n")
    files = requirement_files(load.load_suite(suite))
    assert (files["environments/python.txt"], files["environments/python.alone"]) == (
        b"--pre\nsmall",
        b"--pre\nlarge==1",
    )


def test_the_events_are_read_as_each_turns_replies():
    events = [
        Event(kind="user"),
        Event(kind="reply", text="Looking"),
        Event(kind="call", name="a", arguments={"x": 1}),
        Event(kind="result"),
        Event(kind="call", name="b"),
        Event(kind="refusal"),
        Event(kind="user"),
        Event(kind="call", name="c"),  # as an agent's come
        Event(kind="reply", text="Done"),
    ]
    assert read_turns(event.model_dump_json() for event in events) == [
        [Reply("Looking", [Call("a", {"x": 1}), Call("b", {}, refused=True)])],
        [Reply("", [Call("c", {})]), Reply("Done")],
    ]


def test_the_events_need_an_after_command_outside_any_environment(tmp_path):
    with pytest.raises(ValueError, match="needs an `after` command"):
        Script(turns=[Say(text="Go")], after_reads_events=True)
    task = "from harness import *\n" + LOCKER.replace("Script(", "Script(after='cat', after_reads_events=True, ")
    task += "\nimport dataclasses\nTASK = dataclasses.replace(TASK, environment=Environment('box'))"
    with pytest.raises(UsageError, match="`after` cannot read the events"):
        run_in_process(tmp_path / "out", suite=write_suite(tmp_path / "suite", tasks={"t": task}), models=("idle",))


@pytest.mark.container
def test_a_listing_runs_once_for_an_image_and_a_failed_one_says_why(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=r"exited with status 3\. Its last lines: no data"):
        load_suite(listed_suite(tmp_path / "broken", "echo no data >&2; exit 3"))

    command = """echo a warning >&2; echo '{"id": "'$(id -u)-$(ls /sys/class/net)'"}'"""
    suite = listed_suite(tmp_path / "suite", command)
    (task,) = load_suite(suite).tasks
    assert re.fullmatch(r"[1-9]\d*-lo", task)  # not root, and no network
    monkeypatch.delattr(listings, "shell_apart")
    assert list(load_suite(suite).tasks) == [task]


@pytest.mark.container
def test_the_guides_own_set_is_verified(tmp_path):
    for name, language, code in blocks("task-sets.md"):
        if name.startswith("my-set/"):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(code)
        elif language == "sh" and "my-set" in code:
            done = conch_eval(*code.split()[1:], cwd=tmp_path)
    assert "reference: 2 of 2 pass, as they must\nidle: 2 of 2 fail, as they must\nVerified." in done.stdout, done.said
