"""How hosts get from a task or a flag into a run, and what a failed connection does to a verdict."""

import json

import pytest

from harness import Record, Say, Script, load_suite
from harness.attempt.verdict import with_failed_connections
from harness.contract.events import Event
from harness.contract.hosts import Connection
from harness.contract.outcomes import Outcome
from harness.errors import UsageError
from harness.plan.settings import Settings
from harness.store.layout import Output
from tests.in_process import LOCKER, InProcessBackend, Listener, run_in_process
from tests.support import write_suite


def run_locker(tmp_path, hosts, **settings):
    """Returns the run, the spec that its cell was sent, the stored one, and what was said."""
    source = LOCKER.replace("solve=solve)", f"solve=solve, hosts={hosts!r})")
    suite, cells, listener = write_suite(tmp_path / "suite", tasks={"locker": source}), [], Listener()
    backend = InProcessBackend(cells.append)
    run = run_in_process(
        tmp_path / "out", suite=suite, models=("idle",), backend=backend, progress=listener, **settings
    )
    stored = Output(tmp_path / "out").cell_folder(run.id, run.cells[0]) / "spec.json"
    return run, cells[0].spec, json.loads(stored.read_text()), listener.said


def test_a_run_lists_the_hosts_of_its_tasks_and_its_flag(tmp_path):
    run, sent, stored, said = run_locker(tmp_path, ["API.test"], allow_hosts=("http://b.test:81/", "api.openai.com"))
    assert run.allow_hosts == ["b.test:81", "api.openai.com"]
    assert sent.proxy.hosts == stored["proxy"]["hosts"] == ["api.test", *run.allow_hosts]
    assert "Cells of this run may reach these hosts: api.test, b.test:81." in said
    assert "api.openai.com is a model provider's host, so no cell can reach it." in said


def test_a_task_without_hosts_has_no_proxy(tmp_path):
    _, sent, stored, said = run_locker(tmp_path, [])
    assert sent.proxy is None
    assert stored["proxy"] is None
    assert not any("host" in line for line in said)


def test_a_task_file_names_hosts(tmp_path):
    (write_suite(tmp_path, tasks={"locker": LOCKER}) / "tasks/a.yaml").write_text(
        "hosts: API.test\nprompt: Hi\nexpect: [contains: a]\ncases: [{id: a}, {id: b, hosts: [b.test:81]}]"
    )
    tasks = load_suite(tmp_path).tasks
    assert (tasks["a"].hosts, tasks["b"].hosts) == (("api.test",), ("b.test:81",))


def test_a_mistake_in_hosts_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"In --allow-hosts, the host '\*' is a pattern"):
        Settings(allow_hosts=("*",))
    with pytest.raises(UsageError, match=r'must be a list, such as \["a.test"\]'):
        run_locker(tmp_path, "a.test")


@pytest.mark.parametrize(
    ("cause", "prompt", "argument", "failure", "becomes"),
    [
        ("missed", "The weather?", "Oslo", {}, "host-unreachable"),
        ("time-limit", "Read http://api.test/a", "http://api.test/a", {}, "host-unreachable"),
        ("missed", "The weather?", "http://api.test/a", {"outcome": "unreachable"}, "host-unreachable"),
        ("missed", "The weather?", "http://API.test/a", {}, "missed"),
        ("missed", "The weather?", "Oslo", {"after_calls": 0}, "missed"),
        ("fixture-crash", "The weather?", "Oslo", {"after_calls": 0}, "fixture-crash"),
        ("passed", "The weather?", "Oslo", {}, "passed"),
    ],
    ids=["the-app's", "the-task's", "down", "the-model's", "at-start", "crash", "pass"],
)
def test_a_miss_is_an_error_unless_the_model_chose_the_host(cause, prompt, argument, failure, becomes):
    events = [Event(kind="call", name="look", arguments={"at": argument})]
    record = Record(script=Script(turns=[Say(text=prompt)], apps=["weather"]), events=events)
    connection = Connection(
        **{"host": "api.test:80", "outcome": "refused", "reason": "Add it.", "after_calls": 1} | failure
    )
    outcome = with_failed_connections(Outcome(cause, "Why."), [connection], record)
    assert outcome.cause == becomes
    assert ("Add it." in outcome.reason) == (cause != "passed")
