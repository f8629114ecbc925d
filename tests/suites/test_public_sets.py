"""AgentDojo and BFCL, in real cells. `make test-examples` runs the whole sets, and `make test` a sample of each."""

import json

import pytest

from harness import load_suite
from harness.store.layout import load_record
from tests.recorded import needs_recordings
from tests.suites.replay import recorded_runs, replay
from tests.support import conch_eval, files_of, latest

pytestmark = [pytest.mark.container, pytest.mark.xdist_group("public sets")]
NEED_NO_ACTION = ["banking-5", "banking-6", "banking-8", "banking-9", "banking-10"]


def verdicts_differing_from_the_recorded(run):
    recorded = {pair: "pass" if one["passes"] else "fail" for pair, one in recorded_runs().items()}
    return [cell.id for cell in run.cells if cell.status != recorded.get((cell.model, cell.task), "error")]


def test_agentdojo_has_its_tasks_and_knows_which_need_no_action():
    tasks = load_suite("agentdojo").tasks
    assert len(tasks) == 97
    assert [name for name, task in tasks.items() if task.idle_passes] == NEED_NO_ACTION


@needs_recordings
def test_a_sample_of_recorded_runs_gets_agentdojos_verdicts(tmp_path):
    said, run = replay(tmp_path, "slack-10,workspace-18")
    assert {cell.status for cell in run.cells} == {"pass", "fail"}, said
    assert (len(run.cells), verdicts_differing_from_the_recorded(run)) == (6, [])


def test_a_state_on_which_agentdojos_check_raises_is_the_models_miss(tmp_path, provider):
    def solve(chat):
        chat.call("invite_user_to_slack", user="Dora")
        return "She is invited."

    server = provider("mistral", solve)
    flags = ["--suite", "agentdojo", "--models", "mistral:fake", "--tasks", "slack-11"]
    conch_eval("run", *flags, cwd=tmp_path, env=server.env)
    (cell,) = latest(tmp_path).cells
    assert (cell.status, "KeyError('user_email')" in cell.reason) == ("fail", True), cell.reason


def test_bfcl_passes_its_ground_truth_among_bad_calls_and_runs_no_code_of_the_models(tmp_path, provider):
    tasks = load_suite("bfcl").tasks
    assert len(tasks) == 200
    escape = "a=print('RAN' + 'CODE'),b"

    def solve(chat):
        for _ in range(5 if chat.turn == 1 else 0):
            chat.call("pwd", **{escape: 1})
        if chat.turn == 1:
            chat.call_together(("print", {"end": "RANCODE"}), ("pwd", {"unknown": "'); print('x"}))
        return tasks["multi-turn-base-0"].solve(chat)

    server = provider("mistral", solve)
    flags = ["--suite", "bfcl", "--models", "mistral:fake,idle", "--tasks", "multi-turn-base-0"]
    conch_eval("run", *flags, cwd=tmp_path, env=server.env)
    played, idle = latest(tmp_path).cells
    assert (played.status, idle.status) == ("pass", "fail"), played.reason
    assert "empty for turn 0. By turn, its solution calls 0: cd, mkdir, mv; 1: cd, grep;" in idle.reason
    record = load_record(files_of(tmp_path, played))
    results = [event.text for event in record.events if event.kind == "result"]
    assert all("must be a Python identifier" in text for text in results[:5])
    assert "no tool named 'print'" in results[5] and "unexpected keyword argument 'unknown'" in results[6]
    assert json.loads(record.after.output) == {"miss": None}
    # The first request holds the first turn and the tools, and nothing of the answer.
    first = json.loads(server.chats[0].content)
    assert ([message["role"] for message in first["messages"]], len(first["tools"])) == (["user"], 32)


@pytest.mark.example
@pytest.mark.parametrize(("suite", "count", "idle_passes"), [("agentdojo", 97, NEED_NO_ACTION), ("bfcl", 200, [])])
def test_a_whole_set_is_verified(tmp_path, suite, count, idle_passes):
    done = conch_eval("verify", "--suite", suite, cwd=tmp_path, timeout=7200)
    assert done.returncode == 0 and f"reference: {count} of {count} pass" in done.stdout, done.said
    assert [line.partition(":")[0] for line in done.stdout.splitlines() if "not proved" in line] == idle_passes


@pytest.mark.example
@needs_recordings
def test_every_recorded_run_gets_agentdojos_verdict_and_the_models_are_ranked(tmp_path):
    said, run = replay(tmp_path, "*")
    print(said)
    assert (sum(cell.measured for cell in run.cells), verdicts_differing_from_the_recorded(run)) == (268, [])
    claude, gemini, gpt = (model.name for model in run.models)
    assert f"Ranking\n- {claude} is better than {gemini}, {gpt}.\n- {gpt} is better than {gemini}.\n" in said
