"""What reaches the model when the prompt and the tools are the suite's own."""

import json
import sys
from dataclasses import replace
from datetime import date

import pytest

from conch.events import Called, Note, Refused
from conch.home import Home
from conch.repair import as_sent
from conch.settings import ConchSettings
from conch.toolbox import Toolbox
from conch.tools.base import Tool
from tests.conch.test_turns import WIRES, converse, engine, results

# Plain JSON-RPC, which starts far sooner than the SDK.
SERVER = """
import json, sys
schema = {"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]}
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        answer = {"result": {"protocolVersion": params["protocolVersion"], **about}}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "read_file", "description": "THEIRS", "inputSchema": schema}]}}
    elif request["method"] == "tools/call" and "echo" in params["arguments"]:
        answer = {"result": {"content": [{"type": "text", "text": json.dumps(params["arguments"])}], "isError": True}}
    elif request["method"] == "tools/call" and params["arguments"]["size"] >= 0:
        answer = {"result": {"content": [{"type": "text", "text": "x" * params["arguments"]["size"]}]}}
    else:
        answer = {"error": {"code": -32601, "message": "SERVER SAYS NO"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
OWN = ConchSettings(system="YOUR PROMPT", tools=[], today=date(2026, 1, 1))


@pytest.fixture
def home(tmp_path):
    entry = {"command": sys.executable, "args": ["-c", SERVER]}
    Home(tmp_path).apps_file.write_text(json.dumps({"mcpServers": {"files": entry}}))
    return tmp_path


def phrases(node):
    """Every text in a request that has a space in it. The protocol's own words have none."""
    if isinstance(node, str):
        return {node} if " " in node else set()
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return {phrase for child in children for phrase in phrases(child)}


@pytest.mark.parametrize("name", WIRES)
def test_with_its_own_prompt_and_tools_no_word_of_conchs_is_on_the_wire(provider, home, name):
    def solve(chat):
        assert (chat.system, list(chat.tools)) == ("YOUR PROMPT", ["read_file"])
        for arguments in ({"size": 50_000}, {"size": 0}, {"size": -1}, {}):
            chat.call("read_file", **arguments)
        return "done"

    server = provider(name, solve)
    events, stopped = converse(home, engine(server, name), settings=OWN)
    assert (stopped, events[-1].text) == (None, "done")
    assert [result.text for result in results(events)][:2] == ["x" * 50_000, ""]
    # The server's own error is a run, and an argument that is not valid is none.
    assert [(result.failed, result.not_run) for result in results(events)][2:] == [(True, False), (True, True)]
    on_the_wire = {text for text in phrases(json.loads(server.chats[-1].content)) if not text.startswith("{")}
    reasoning = {event.reasoning for event in events if hasattr(event, "reasoning")}
    assert on_the_wire - reasoning == {"YOUR PROMPT", "Message 1", "SERVER SAYS NO", "'size' is a required property"}


def test_with_its_own_prompt_and_tools_a_long_chat_stops_and_is_never_trimmed(provider, home):
    def solve(chat):
        while True:
            chat.call("read_file", size=5000)

    server = provider("ollama", solve)
    events, stopped = converse(home, engine(server, "ollama", context=8192), settings=OWN)
    assert (stopped.cause, len(results(events))) == ("context-limit", 5)
    assert not [event for event in events if isinstance(event, Note)]


def test_an_empty_prompt_and_no_tools_send_neither(provider, tmp_path):
    server = provider("ollama")
    converse(tmp_path, engine(server, "ollama"), settings=ConchSettings(system="", tools=[]))
    request = json.loads(server.chats[-1].content)
    assert (request["messages"], "tools" in request) == ([{"role": "user", "content": "Message 1"}], False)


def test_the_named_tools_are_offered_with_the_apps_and_a_description_is_replaced(provider, home):
    server = provider("ollama")
    settings = ConchSettings(tools=["ask", "read_file"], descriptions={"read_file": "NEW", "ask": "ASK", "other": ""})
    converse(home, engine(server, "ollama"), settings=settings)
    offered = [tool["function"] for tool in json.loads(server.chats[-1].content)["tools"]]
    assert [(tool["name"], tool["description"][:6]) for tool in offered] == [
        ("ask", "ASK"),
        ("read_file", "Read a"),
        ("files_read_file", "NEW"),
    ]


@pytest.mark.parametrize("name", ["db.drop", "db_drop"])
def test_a_description_is_given_by_either_name(name):
    toolbox = Toolbox([Tool("db.drop", "old", {}, None, "db")], None, None)
    toolbox.describe({name: "new"})
    assert toolbox.tools["db_drop"].description == "new"


@pytest.mark.parametrize("raw", [True, False])
def test_a_raw_call_reaches_its_app_unmended_unchecked_and_however_often_it_fails(provider, home, raw):
    arguments = {"size": "3", "echo": None}

    def solve(chat):
        for _ in range(5):
            chat.call("read_file", **arguments)
        return "done"

    events, stopped = converse(home, engine(provider("ollama", solve), "ollama"), settings=replace(OWN, raw_calls=raw))
    repairs = [event.call.repairs for event in events if isinstance(event, Called)]
    if raw:
        assert (stopped, repairs) == (None, [[]] * 5)
        assert [json.loads(result.text) for result in results(events)] == [arguments] * 5
    else:
        assert (stopped.cause, all(repairs)) == ("step-limit", True)


def test_raw_calls_leave_conchs_own_tools_to_the_approver(provider, home):
    def solve(chat):
        return chat.call("read_file", path="/etc/passwd").text

    settings = replace(OWN, raw_calls=True, tools=["read_file"])
    events, _ = converse(home, engine(provider("ollama", solve), "ollama"), settings=settings)
    assert ["outside the home" in event.reason for event in events if isinstance(event, Refused)] == [True]


@pytest.mark.parametrize(
    ("sent", "arguments"),
    [('{"a": "1"}', {"a": "1"}), ("", {}), ('```{"a": 1}```', None), ('"{\\"a\\": 1}"', None), ("{a", None)],
)
def test_raw_arguments_are_read_only_if_they_are_a_json_object(sent, arguments):
    read = as_sent(sent)
    assert (None if read.problem else read.arguments, read.repairs) == (arguments, [])
