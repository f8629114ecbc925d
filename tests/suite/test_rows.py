"""A user's rows and files: their own endpoint, their mistakes, and what agents may send."""

import json

import httpx
import pytest

import harness
from harness.contract.frames import RequestHead
from harness.contract.outcomes import Fault
from harness.errors import UsageError
from harness.gateway.model.control import Control
from harness.gateway.model.grants import Grant
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires import WIRES
from harness.gateway.wires.usage import Usage
from harness.gateway.wires.wire import Reading
from harness.suite.load import load_suite
from tests.support import TASKS, conch_eval, latest, write_suite

REUSE = {"reused": 'from harness import load_suite\nTASKS = [load_suite().task("ask")]'}


def test_every_public_name_is_there_and_typed():
    typed = harness.__loader__.get_source("harness")
    assert [name for name in harness.__all__ if getattr(harness, name) and f" as {name}\n" not in typed] == []


def test_no_promised_name_is_gone():
    promised = """Agent Answer Chat Experiment HarnessError Miss Model Price Rate Record SITE Say Script SignIn Task
        expect_code expect_equal expect_number load_run load_suite run_suite"""
    assert set(promised.split()) <= set(harness.__all__)


def test_a_provider_with_no_price_list_costs_an_unknown_sum_and_a_local_one_nothing():
    assert [PROVIDERS[name].tariff("m").cost(Usage(10, 10)) for name in ("compatible", "ollama")] == [None, 0]


@pytest.mark.container
def test_a_compatible_endpoint_gets_its_own_key_and_no_other(tmp_path, provider):
    keyed, open_one = (provider("compatible", TASKS["ask"].solve) for _ in range(2))
    rows = f'Model("a", "compatible", ["fake"], base_url="{keyed.url}/", key_variable="MINE"), '
    rows += f'Model("b", "compatible", ["fake"], base_url="{open_one.url}")'
    env = {"MINE": keyed.key} | provider("openai").env
    conch_eval("run", "--suite", write_suite(tmp_path / "suite", rows, REUSE), cwd=tmp_path, env=env)
    assert [(cell.status, cell.cost_usd) for cell in latest(tmp_path).cells] == [("pass", None)] * 2
    assert {request.headers["authorization"] for request in keyed.requests} == {f"Bearer {keyed.key}"}
    assert not any("authorization" in request.headers for request in open_one.requests)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ('\nModel("a", "compatible", ["m"])', r"models.py:3: .*needs a base_url"),
        ('Model("a", "openai", ["m"], base_url="http://a", key_variable="sk-abc")', "not the key"),
        ('Model("a", "openai", ["m"]),\nModel("A", "gemini", ["m"])', r"both \S+models.py:2 and \S+models.py:3"),
        ('Model("a", "openai", ["m"], agent=Agent("image", "python a.py"))', "a list of words"),
        ('Model("a", "openai", ["m"], agent=Agent("fixtures/app.py:answer"))', "an agent needs function="),
        ('Model("a", "openai", ["m"], agent=Agent(function="fixtures/app.py"))', "by its file and its name"),
        ('Model("a", "openai", ["m"], agent=Agent(function=print))', "by its file and its name"),
        ('Model("a", "openai", ["m"], agent=Agent(function="fixtures/../app.py:f"))', "must be in the suite's fixt"),
        ('Model("a", "openai", ["m"], agent=Agent(function="./fixtures/no.py: f"))', "no.py, which is not a file"),
        ('Model("a", "openai", ["m"], agent=Agent("image", function="fixtures/a.py:f"))', "leave out its image"),
        ('Model("a", "openai", ["m"], agent=Agent("image", ["a"], hosts="db"))', "must be a list, such as"),
        ('Model("a", "openai", ["m"], price=(1, 2))', "models.py:2: .*price should be an instance of Price"),
        ('Model("a", "openai", ["m"], price=Price("1", 2))', "Price's input should be a valid number"),
        ('Model("a", "openai", ["m"], context="8k")', "Model's context should be a valid integer"),
        ('Model("a", "openai", ["m"], time_scale=0)', "Model's time_scale should be greater than 0"),
        ('Model("a", "openai", ["m"], agent="image")', "Model's agent should be an instance of Agent"),
        ('Model("a", "openai", ["m"], describer="b")', "the describer of 'a': .* describer=None"),
        ('Model("a", "ollama", ["m"], base_url="http://a", key_variable="K")', "provider 'compatible'"),
        ("exit()", r"models.py:2: SystemExit"),
    ],
)
def test_a_mistake_in_a_row_is_placed(tmp_path, rows, said):
    with pytest.raises(UsageError, match=said):
        load_suite(write_suite(tmp_path, rows, REUSE))


@pytest.mark.parametrize(("conch_tools", "cells"), [(True, 4), (False, 1)])
def test_an_agent_without_conchs_tools_skips_the_tasks_that_it_cannot_reach(tmp_path, conch_tools, cells):
    tasks = """
from harness import *
def task(name, environment=None, **fields):
    script = lambda random: Script(turns=[Say(text="Hi")], **fields)
    return Task(id=name, summary="", script=script, check=lambda record: None, environment=environment)
TASKS = [task("plain"), task("app", apps=["own"]), task("site", site=["serve"]), task("box", Environment("image"))]
"""
    row = f'Model("a", "openai", ["m"], agent=Agent("image", ["agent"], conch_tools={conch_tools}))'
    suite = write_suite(tmp_path / "suite", row, {"four": tasks})
    (suite / "mcp.json").write_text('{"mcpServers": {"own": {"command": "own"}}}')
    said = conch_eval("run", "--suite", suite, "--models", "idle@a", "--dry-run", cwd=tmp_path).said
    assert "idle@a.plain.1" in said and f"Cells that would run: {cells}." in said, said
    assert ("3 skipped. With conch_tools=False, an agent cannot reach" in said) is not conch_tools


def screen(wire, body):
    data = json.dumps(body if wire == "gemini" else {"model": "m"} | body).encode()
    target = WIRES[wire].for_agents().targets[-1].format(model="m")
    head = RequestHead(method="POST", target=target, headers={}, length=len(data))
    return Grant("tested", WIRES[wire].for_agents(), "m", upstream=None).screen(head, data)


@pytest.mark.parametrize(
    ("wire", "fair", "reaching"),
    [
        ("chat", {"top_p": 1, "tool_choice": {"type": "function", "function": {"name": "a"}}}, {"plugins": [{}]}),
        ("chat", {"response_format": {"type": "json_object"}}, {"web_search_options": {}}),
        ("responses", {"input": "Hello"}, {"previous_response_id": "resp_1"}),
        ("responses", {"parallel_tool_calls": True}, {"input": [{"id": "msg_1"}]}),
        ("anthropic", {"temperature": 0}, {"mcp_servers": []}),
        ("gemini", {"generationConfig": {"topP": 1}}, {"tools": [{"urlContext": {}}]}),
    ],
)
def test_an_agent_may_tune_a_request_but_not_reach_out(wire, fair, reaching):
    assert fair.items() <= screen(wire, fair).body.items()
    with pytest.raises(Fault):
        screen(wire, reaching)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openrouter", {"messages": [{"role": "user", "content": "Hi"}]}),
        ("anthropic", {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}),
        ("openai", {"input": "Hi"}),
        ("gemini", {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}),
    ],
)
def test_a_control_answers_whole_when_no_stream_is_asked_for(name, body):
    control, wire = Control(name, lambda chat: chat.call("ask", about=chat.prompt.text)), PROVIDERS[name].wire
    reply = control(httpx.Request("POST", "http://control/", json=body | {"model": "m"})).json()
    wire.read(reading := Reading(), reply)
    assert (reading.finished, reading.tools_called, wire.usage(reading.counts).output > 1) == (True, ["ask"], True)
    assert '{"about": "Hi"}' in json.dumps(reply).replace("\\", "")
