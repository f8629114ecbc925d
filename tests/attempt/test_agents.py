"""An agent's container: what it can reach, and how it ends. These agents run in the cell's image, for its Python."""

import json
import subprocess

import pytest

from harness.store.layout import load_record
from tests.run.test_survival import eventually
from tests.support import COMMAND, command_environment, conch_eval, files_of, latest, leftovers, write_suite

pytestmark = pytest.mark.container

PRELUDE = """
import json, os, sys, time, urllib.error
from urllib.request import Request, urlopen
CONCH = os.environ["CONCH_URL"]
def turn(): return json.load(urlopen(CONCH + "/turn"))
def answer(value): urlopen(CONCH + "/answer", json.dumps(value).encode())
def call(name, **arguments):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    reply = json.load(urlopen(Request(CONCH + "/mcp", json.dumps(body).encode(), headers)))
    return reply["result"]["content"][0]["text"]
"""
NOSY = """
first = turn()
call("write_file", path="from-conch.txt", content="shared")
answer("one")
seen = {"history": turn()["history"], "shared": open("/workspace/from-conch.txt").read(), "records": os.listdir("/out")}
commands = [open(f"/proc/{p}/cmdline", "rb").read() for p in os.listdir("/proc") if p.isdigit()]
seen["drivers"] = [command for command in commands if b"-m\\0harness" in command]
seen["interfaces"] = os.listdir("/sys/class/net")
fields = ("Uid", "CapBnd", "NoNewPrivs")
seen["status"] = [line.split()[1] for line in open("/proc/self/status") if line.startswith(fields)]
try: urlopen("http://127.0.0.1:8400/contact")
except urllib.error.HTTPError as error: seen["site"] = error.code
seen["fetched"] = call("fetch", url="http://127.0.0.1:8400/contact")[:8]
os.symlink("/out/events.jsonl", "/workspace/link")
seen["link"] = call("write_file", path="link", content="")
answer(seen)
"""
TASK = """
from harness import *
turns = [Say(text="First"), Say(text="Second")]
script = lambda random: Script(turns=turns, site={site}, data={{"topics": []}})
TASK = Task(id="two", summary="", script=script, check=lambda record: None)
"""


@pytest.fixture
def command_for(tmp_path, image):
    def command_for(code, site=("python", "-m", "fixtures.site.form"), conch_tools=True):
        agent = f'Agent("{image}", ["python", "-c", {PRELUDE + code!r}], conch_tools={conch_tools})'
        row = f'Model("a", "openai", ["m"], agent={agent})'
        suite = write_suite(tmp_path / "suite", row, {"two": TASK.format(site=list(site))})
        return ["run", "--suite", str(suite), "--models", "idle@a"]

    return command_for


def test_it_shares_only_the_loopback_and_the_workspace(tmp_path, command_for, engine):
    conch_eval(*command_for(NOSY), cwd=tmp_path)
    (cell,) = latest(tmp_path).cells
    seen = json.loads(load_record(files_of(tmp_path, cell)).answer)
    assert [(one["role"], one["text"]) for one in seen.pop("history")][::2] == [
        ("user", "First"),
        ("assistant", '"one"'),
    ]
    assert "outside the home" in seen.pop("link")
    assert seen == {
        **{"shared": "shared", "records": [], "drivers": [], "interfaces": ["lo"], "site": 403, "fetched": "HTTP 200"},
        "status": ["10001", "0000000000000000", "1"],
    }
    assert (cell.cause, cell.steps, leftovers(engine, latest(tmp_path).id)) == ("refused", 0, [])


def test_its_exit_fails_the_cell_with_its_last_lines(tmp_path, command_for):
    conch_eval(*command_for("turn(); print('I give up', flush=True); sys.exit(7)"), cwd=tmp_path)
    (cell,) = latest(tmp_path).cells
    assert (cell.status, cell.cause) == ("fail", "agent-crash")
    assert cell.reason == "The agent exited with status 7 before it answered. Its last lines: I give up"


def test_one_without_conchs_tools_takes_its_turns(tmp_path, command_for):
    conch_eval(*command_for("while True: answer(turn()['prompt'])", site=[], conch_tools=False), cwd=tmp_path)
    (cell,) = latest(tmp_path).cells
    assert (cell.status, load_record(files_of(tmp_path, cell)).answer) == ("pass", '"Second"')


def test_asking_for_tools_that_its_row_turned_off_is_an_error_and_no_miss(tmp_path, command_for):
    conch_eval(*command_for("call('list_files')", site=[], conch_tools=False), cwd=tmp_path)
    (cell,) = latest(tmp_path).cells
    assert (cell.status, cell.cause) == ("error", "task-crash")
    assert "conch_tools=False. Set conch_tools=True" in cell.reason


def test_a_site_that_would_answer_it_is_an_error(tmp_path, command_for):
    conch_eval(*command_for("", site=["python", "-m", "http.server", "$PORT"]), cwd=tmp_path)
    (cell,) = latest(tmp_path).cells
    assert (cell.status, "X-Site-Key" in cell.reason) == ("error", True)


def test_it_ends_with_a_killed_controller(tmp_path, command_for, engine):
    def running():
        runs = [folder.name for folder in tmp_path.glob(".evals/runs/*")]
        return runs and engine.api.containers(filters={"label": f"conch-eval.run={runs[0]}"})

    with subprocess.Popen([*COMMAND, *command_for("time.sleep(600)")], cwd=tmp_path, env=command_environment()) as run:
        both = eventually(lambda: len(running()) == 2)
        run.kill()
    assert both
    assert eventually(lambda: not running())
    conch_eval("clean", cwd=tmp_path)
    # Another test's run may have begun to remove them first.
    assert eventually(lambda: not leftovers(engine, next(tmp_path.glob(".evals/runs/*")).name))


LOOP = """
tools = [{"type": "function", "function": {"name": name}} for name in ("add", "conch_list_files")]
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
while True:
    messages = [{"role": "user", "content": turn()["prompt"]}]
    while True:
        body = json.dumps({"model": "fake", "messages": messages, "tools": tools}).encode()
        reply = json.load(urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)))
        messages.append(message := reply["choices"][0]["message"])
        for one in message.get("tool_calls", ()):
            result = "The sum is 5." if one["function"]["name"] == "add" else call("list_files")
            messages.append({"role": "tool", "tool_call_id": one["id"], "content": result})
        if not message.get("tool_calls"):
            break
    urlopen(CONCH + "/answer", message["content"].encode())
"""
CALLS = """
tools: [list_files]
cases:
  - id: sum
    prompt: Add them.
    expect:
      - {called: add, with: {a: 2}}
      - {called: list_files, times: 1}
      - max_calls: 2
      - max_calls: 1
      - never_called: add
"""


def test_its_own_calls_are_checked_shown_and_rechecked(tmp_path, image, provider):
    server = provider("mistral", lambda chat: chat.call_together(("add", {"a": 2}), ("conch_list_files", {}))[0].text)
    row = f'Model("a", "mistral", ["fake"], agent=Agent("{image}", ["python", "-c", {PRELUDE + LOOP!r}]))'
    suite = write_suite(tmp_path / "suite", row)
    (suite / "tasks").mkdir(exist_ok=True)
    (suite / "tasks/calls.yaml").write_text(CALLS)
    ran = conch_eval("run", "--suite", suite, "--models", "a", "--tasks", "sum", cwd=tmp_path, env=server.env)
    assert (tmp_path / ".evals/latest.json").exists(), ran.said
    (cell,) = latest(tmp_path).cells
    assert [checked.passed for checked in cell.checks] == [True, True, True, False, False], cell.reason
    shown = conch_eval("show", cell.id, cwd=tmp_path).said
    assert "calls add" in shown and "Result add" in shown and shown.count("calls list_files") == 1
    (suite / "tasks/calls.yaml").write_text(CALLS.replace("max_calls: 1", "max_calls: 3").replace("never_", ""))
    assert "pass" in conch_eval("recheck", "--suite", suite, cwd=tmp_path).said
