"""The real Claude Code and Codex, in cells, against a provider on loopback."""

import json

import httpx
import pytest

from harness.contract.frames import RequestHead
from harness.contract.outcomes import Fault
from harness.gateway.model.control import Control
from harness.gateway.model.grants import Grant
from harness.gateway.model.providers import PROVIDERS
from harness.store.layout import load_record
from tests.support import conch_eval, files_of, latest, streamed, write_suite

TASK = """
from harness import *
TASK = Task(id="chat", summary="", script=lambda random: Script(turns={turns}), check=lambda record: None, {more})
"""
BUILT_IN = {"claude-code": "Bash", "codex": "exec_command"}


@pytest.fixture(params=["claude-code", "codex"])
def program(request, build):
    build(request.param)
    return request.param


@pytest.fixture
def run_cell(program, tmp_path):
    def run_cell(server, turns='[Say(text="Hello")]', more=""):
        suite = write_suite(tmp_path / "suite", tasks={"chat": TASK.format(turns=turns, more=more)})
        model = f"{program}:{PROVIDERS[program].control_model}"
        conch_eval("run", "--suite", suite, "--models", model, cwd=tmp_path, env=server.env)
        (cell,) = latest(tmp_path).cells
        return cell, load_record(files_of(tmp_path, cell))

    return run_cell


@pytest.mark.container
def test_every_call_answers_to_the_approver_once(program, provider, run_cell):
    heard = []

    def solve(chat):
        if chat.prompt.text == "Again":
            return "Nothing more."
        results = chat.call_together(
            (BUILT_IN[program], {"command": "id", "cmd": "id"}),
            ("shell", {"command": "id"}),
            ("list_files", {"recursive": True}),
            ("remember", {"fact": 5}),
        )
        heard.extend([set(chat.tools), *(result.text for result in results)])
        return "Done."

    # The second turn is given the first one's calls as history, which must not run them again.
    cell, record = run_cell(provider(program, solve), turns='[Say(text="Hello"), Say(text="Again")]')

    assert (cell.status, cell.cause, cell.steps, cell.repairs) == ("fail", "refused", 4, 1)
    assert [refusal.tool for refusal in cell.refusals] == [BUILT_IN[program], "shell", "list_files"]
    assert (record.state.memories, record.answer) == (["5"], "Nothing more.")
    offered, built_in, shell, unknown_field, _ = heard
    verbs = ("open", "read", "click", "type", "select", "upload", "screenshot", "handoff")
    browser = {f"browser_{verb}" for verb in (*verbs, "press", "back", "hover", "wait", "dialog")}
    assert offered == browser | {"remember", "recall", "ask", "read_file", "write_file", "list_files", "fetch", "shell"}
    assert "uid=" not in built_in
    assert "refused" in shell
    assert "no field 'recursive'" in unknown_field


@pytest.mark.container
def test_it_passes_a_task_with_an_app_and_a_partner(program, tmp_path):
    conch_eval("run", "--models", f"reference@{program}", "--tasks", "switch", cwd=tmp_path)
    assert [(cell.cause, cell.steps) for cell in latest(tmp_path).cells] == [("passed", 1)]


@pytest.mark.container
def test_a_blind_model_is_sent_no_image(program, provider, tmp_path):
    def solve(chat):
        if chat.prompt.text != "Again":
            chat.open_site()
            chat.call("browser_screenshot")
        return "Done."

    model = PROVIDERS[program].control_model
    server, row = provider(program, solve, models=[model]), f'Model("blind", "{program}", ["{model}"], sees=False)'
    turns = '[Say(text=f"See {SITE}/"), Say(text="Again")], site=["python", "-m", "http.server", "$PORT"]'
    suite = write_suite(tmp_path / "suite", row, {"chat": TASK.format(turns=turns, more="")})
    conch_eval("run", "--suite", suite, cwd=tmp_path, env=server.env)
    assert [(cell.cause, cell.steps) for cell in latest(tmp_path).cells] == [("passed", 2)]
    assert b"You cannot see images" in server.chats[-1].content
    assert not any(b"image/png" in request.content or b"image/jpeg" in request.content for request in server.chats)


@pytest.mark.container
def test_it_sends_the_suites_prompt_once_with_the_rows_settings(program, provider, tmp_path):
    heard = []

    def solve(chat):
        heard.append((chat.system, chat.prompt.text, chat.tools))
        return "Done."

    model = PROVIDERS[program].control_model
    server = provider(program, solve, models=[model])
    limit = 2000 if program == "claude-code" else None
    row = f'Model("row", "{program}", ["{model}"], effort="xhigh", max_output_tokens={limit})'
    turns = '[Say(text="Hello")], system="Be brief.", tools=[]'
    suite = write_suite(tmp_path / "suite", row, {"chat": TASK.format(turns=turns, more="")})
    conch_eval("run", "--suite", suite, cwd=tmp_path, env=server.env)

    ((system, prompt, tools),) = heard
    assert (prompt, tools) == ("Hello", {})
    body = json.loads(server.chats[0].content)
    if program == "codex":
        assert (system, body["reasoning"]["effort"]) == ("Be brief.", "xhigh")
    else:
        billing, identity, ours = (block["text"] for block in body["system"])
        assert billing.startswith("x-anthropic-billing-header")
        assert identity.startswith("You are a Claude agent")
        assert (ours, len(body["messages"])) == ("Be brief.", 1)
        assert (body["output_config"]["effort"], body["max_tokens"]) == ("xhigh", 2000)


@pytest.mark.container
def test_the_step_limit_stops_the_program(program, provider, run_cell):
    def solve(chat):
        while True:
            chat.call("list_files")

    server = provider(program, solve)
    cell, _ = run_cell(server, more="max_steps=2")

    assert (cell.status, cell.cause, cell.steps) == ("fail", "step-limit", 2)
    assert len(server.chats) == 3


@pytest.mark.container
def test_a_provider_error_is_not_an_answer_and_is_not_retried(program, provider, run_cell):
    broke = {"error": {"type": "billing_error", "message": "No credit."}}
    server = provider(program, intercept=lambda request: httpx.Response(402, json=broke))
    cell, record = run_cell(server)

    assert (cell.status, cell.cause) == ("error", "no-credit")
    assert [(event.kind, event.name) for event in record.events] == [("user", ""), ("end", "provider-failed")]
    assert len(server.chats) == 1


@pytest.mark.container
def test_a_stream_that_breaks_after_a_call_ends_the_turn(program, provider, run_cell):
    control = Control(program, lambda chat: chat.call("list_files").text)

    def cut(request):
        events = control(request).text.split("\n\n")
        return streamed("\n\n".join(events[:-2]) + "\n\n")  # all but the last

    server = provider(program, intercept=cut)
    cell, record = run_cell(server, more="minutes=1")

    assert len(server.chats) == 2  # one for each attempt: nothing more is asked after half of a reply
    assert (cell.status, cell.cause) == ("error", "cut-stream")
    assert record.events[-1].name == "provider-failed"


def screen(name, body, headers):
    wire = PROVIDERS[name].wire
    data = json.dumps({"model": "m"} | ({"store": False} if "store" in wire.shape else {}) | body).encode()
    head = RequestHead(method="POST", target=wire.targets[0], headers=headers, length=len(data))
    return Grant("tested", wire, "m", upstream=None).screen(head, data)


def as_item(tool):
    return {"input": [{"type": "additional_tools", "tools": [{"type": "namespace", "tools": [tool]}]}]}


@pytest.mark.parametrize(
    ("name", "body", "headers", "reason"),
    [
        ("claude-code", {}, {"anthropic-beta": "claude-code-20250219,context-1m-2025-08-07"}, "anthropic-beta"),
        ("claude-code", {"tools": [{"type": "web_search_20250305"}]}, {}, "web_search"),
        ("codex", {}, {"x-codex-beta-features": "another"}, "x-codex-beta-features"),
        ("codex", as_item({"type": "web_search"}), {}, "web_search"),
        ("codex", {"service_tier": "priority"}, {}, "service_tier"),
        ("anthropic", {"metadata": {"user_id": "u"}}, {}, "metadata"),
        ("openai", as_item({"type": "function"}), {}, "additional_tools"),
    ],
)
def test_a_wire_allows_only_what_its_own_engine_sends(name, body, headers, reason):
    with pytest.raises(Fault, match=reason):
        screen(name, body, headers)


@pytest.mark.container
def test_history_and_functions_reach_the_model_with_nothing_added(program, provider, run_cell):
    history = [{"assistant": "Welcome"}, {"user": "Hi"}, {"user": "Anyone?"}, {"assistant": "Yes"}]
    fields = f'history={history}, tools=[], functions={{"hours": Function(returns="9 to 5")}}'
    server = provider(program, lambda chat: chat.call("hours").text)
    cell, record = run_cell(server, turns=f'[Say(text="When?")], {fields}')
    assert (cell.status, record.answer) == ("pass", "9 to 5")
    messages = json.loads(server.chats[0].content)[PROVIDERS[program].wire.conversation_field]
    spoken = [message["content"] for message in messages if message.get("role") in ("user", "assistant")]
    texts = [one if isinstance(one, str) else " ".join(part["text"] for part in one) for one in spoken]
    assert " ".join(texts).split() == ["Welcome", "Hi", "Anyone?", "Yes", "When?"]
