"""τ²-bench in real cells, with both sides of its recorded runs served from loopback."""

import gzip
import json

import pytest

from harness import load_suite
from harness.store.layout import load_record
from tests.recorded import FOLDER, needs_recordings
from tests.support import conch_eval, files_of, latest

pytestmark = [pytest.mark.container, pytest.mark.example, pytest.mark.xdist_group("public sets")]
FLAGS = ["--suite", "tau2", "--models", "deepseek:fake", "--user", "openrouter:fake", "--max-usd", 1000]


@pytest.fixture(scope="module")
def tasks():
    return load_suite("tau2").tasks


@pytest.fixture(scope="module")
def runs(tasks):
    """Each recorded run, by its task's id here."""
    scripts = {name: task.script_for(0, 1) for name, task in tasks.items()}
    ids = {(script.data["domain"], script.expected["name"]): name for name, script in scripts.items()}
    found = {}
    with gzip.open(FOLDER / "tau2-runs.jsonl.gz") as lines:
        for run in map(json.loads, lines):
            name = ids[run["domain"], run["task"]]
            found[name] = run | {"brief": scripts[name].user, "opening": run["messages"][1]["text"].strip()}
    return found


def play(run, side, chat):
    turn = 1
    for message in (one for one in run["messages"][1:] if one["role"] == side):
        if turn == chat.turn and not message["calls"]:
            return message["text"]
        if turn == chat.turn:
            chat.call_together(*((call["name"], call["arguments"]) for call in message["calls"]))
        turn += not message["calls"]
    raise LookupError("The run has no more messages.")


def replay(folder, provider, runs):
    """Gives each run's status. Runs that either side could not tell apart go in separate commands."""
    statuses = {}
    while waiting := [name for name in runs if name not in statuses]:
        wave = {}
        for name in waiting:
            if not any(one[key] == runs[name][key] for one in wave.values() for key in ("brief", "opening")):
                wave[name] = runs[name]

        def model(chat, wave=wave):
            heard = f"{chat.earlier.text}\n{chat.prompt.text}".strip() + "\n"
            return play(
                next(one for one in wave.values() if heard.startswith(one["opening"] + "\n")), "assistant", chat
            )

        def user(chat, wave=wave):
            return play(next(one for one in wave.values() if f"\n{one['brief']}\n</" in chat.system), "user", chat)

        env = provider("deepseek", model).env | provider("openrouter", user).env
        conch_eval("run", *FLAGS, "--tasks", ",".join(wave), cwd=folder, env=env, timeout=7200)
        cells = latest(folder).cells
        assert {cell.task for cell in cells} == wave.keys()
        statuses |= {cell.task: cell.status for cell in cells}
        print(*(f"{cell.task}: {cell.status}. {cell.reason}" for cell in cells), sep="\n")
    return statuses


def recorded_statuses(runs):
    return {name: "pass" if run["passes"] else "fail" for name, run in runs.items()}


@needs_recordings
def test_a_sample_of_recorded_runs_gets_the_benchmarks_verdicts(tmp_path, provider, runs):
    sample = {}
    for kind in [("airline", False), ("retail", True), ("telecom", True), ("telecom", False)]:
        of_kind = [name for name, run in runs.items() if (run["domain"], run["passes"]) == kind]
        name = min(of_kind, key=lambda name: len(runs[name]["messages"]))
        sample[name] = runs[name]
    assert replay(tmp_path, provider, sample) == recorded_statuses(sample)


def test_the_model_has_neither_the_users_tools_nor_the_answer(tmp_path, provider, tasks):
    assert len(tasks) == 278
    task = tasks["telecom-1"]

    def solve(chat):
        if chat.turn == 1:
            chat.call("toggle_airplane_mode")
        return task.solve(chat)

    model, user = provider("deepseek", solve), provider("openrouter", task.user_says)
    conch_eval("run", *FLAGS, "--tasks", task.id, cwd=tmp_path, env=model.env | user.env)
    (cell,) = latest(tmp_path).cells
    assert cell.status == "pass", cell.reason
    record = load_record(files_of(tmp_path, cell))
    assert next(event for event in record.events if event.kind == "result").not_run
    first = json.loads(model.chats[0].content)
    assert [message["role"] for message in first["messages"]] == ["system", "assistant", "user"]
    assert not {tool["function"]["name"] for tool in first["tools"]} & set(record.script.user_tools)
    assert "assert_" not in json.dumps([first, record.script.data])


@needs_recordings
def test_every_recorded_run_gets_the_benchmarks_verdict(tmp_path, provider, runs):
    assert (len(runs), replay(tmp_path, provider, runs)) == (100, recorded_statuses(runs))


def test_every_task_is_verified_or_needs_no_action(tmp_path, tasks):
    done = conch_eval("verify", "--suite", "tau2", cwd=tmp_path, timeout=7200)
    assert done.returncode == 0 and "reference: 278 of 278 pass" in done.stdout, done.said
    not_proved = [line.partition(":")[0] for line in done.stdout.splitlines() if "not proved" in line]
    assert not_proved == [name for name, task in tasks.items() if task.idle_passes]
