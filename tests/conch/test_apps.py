"""Conch's MCP session, against servers made with the official SDK."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

import pytest

from conch.events import Note
from conch.home import Home
from conch.tools import apps
from conch.tools.app_process import network_failure
from conch.tools.apps import start_apps
from conch.tools.base import ToolError
from tests.conch.test_turns import converse, engine, results

SERVER = """
import asyncio
from mcp import stdio_server, types
from mcp.server.lowlevel import Server

async def list_tools(context, params):
    name, following = ("asking", None) if params and params.cursor else ("patient", "page 2")
    return types.ListToolsResult(tools=[types.Tool(name=name, input_schema={"type": "object"})], next_cursor=following)

async def call_tool(context, params):
    if params.name == "asking":
        return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
    if not params.request_state:
        return types.InputRequiredResult(request_state="half done")
    return types.CallToolResult(content=[types.TextContent(text=params.request_state)])

async def main():
    server = Server("theirs", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

asyncio.run(main())
"""


def test_pages_are_joined_state_is_sent_back_and_input_is_declined(tmp_path):
    home = Home(tmp_path)
    home.workspace.mkdir()
    home.apps_file.write_text(json.dumps({"mcpServers": {"s": {"command": sys.executable, "args": ["-c", SERVER]}}}))

    async def use():
        async with AsyncExitStack() as stack:
            (app,) = await start_apps(home, stack, print)
            patient, asking = app.tools
            assert (await patient.run()).text == "half done"
            with pytest.raises(ToolError, match="roots"):
                await asking.run()

    asyncio.run(use())


TROUBLED = """
import asyncio, socket
from mcp.server.mcpserver import MCPServer

server = MCPServer("theirs")

@server.tool()
async def wait(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "waited"

@server.tool()
def forecast() -> str:
    try:
        raise socket.gaierror(-3, "Temporary failure in name resolution")
    except OSError as error:
        raise RuntimeError("no forecast") from error

@server.tool()
def caught() -> str:
    return "Error: [Errno 101] Network is unreachable"

@server.tool()
def broken() -> str:
    raise KeyError("city")

@server.tool()
def read_log() -> str:
    return "12:00 sync: Network is unreachable"

server.run()
"""


@pytest.fixture
def troubled(tmp_path):
    entry = {"command": sys.executable, "args": ["-c", TROUBLED]}
    Home(tmp_path).apps_file.write_text(json.dumps({"mcpServers": {"weather": entry}}))
    return tmp_path


def test_a_call_that_is_never_answered_stops_the_turn_and_names_its_server(provider, troubled, monkeypatch):
    monkeypatch.setattr(apps, "CALL_SECONDS", 0.5)
    server = provider("ollama", lambda chat: chat.call("wait", seconds=600).text)
    _, stopped = converse(troubled, engine(server, "ollama"))
    assert stopped.cause == "app-failed"
    assert "weather hung: it did not answer a call of wait within 0.5 s" in str(stopped)


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "grace", "cause"), [(600, 0.2, "app-failed"), (4, 30, "time-limit")])
def test_the_time_limit_blames_a_server_only_if_it_still_does_not_answer(
    provider, troubled, monkeypatch, seconds, grace, cause
):
    monkeypatch.setattr(apps, "LAST_CHANCE_SECONDS", grace)
    server = provider("ollama", lambda chat: chat.call("wait", seconds=seconds).text)
    _, stopped = converse(troubled, engine(server, "ollama"), seconds=4)
    assert (stopped.cause, "weather" in str(stopped)) == (cause, cause == "app-failed")


def test_a_call_that_fails_for_want_of_a_network_is_noted_whatever_the_client_is_told(provider, troubled):
    def solve(chat):
        for tool in ("forecast", "broken", "read_log", "caught"):
            chat.call(tool)
        return "done"

    events, _ = converse(troubled, engine(provider("ollama", solve), "ollama"))
    assert results(events)[0].text == "Error executing tool forecast"
    assert [event.text.partition(", and")[0] for event in events if isinstance(event, Note)] == [
        "The app weather failed in forecast: it needs the network",
        "The app weather failed in caught: it needs the network",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "httpx.ConnectError: All connection attempts failed",
        "[Errno -2] Name or service\n      not known",
        "TypeError: fetch failed",
        "<urlopen error [Errno 111] Connection refused>",
        "connect ECONNREFUSED 127.0.0.1:8080",
        "getaddrinfo EAI_AGAIN api.example.com",
        "dial tcp: lookup api.example.com: no such host",
        "curl: (6) Could not resolve host: example.com",
        "java.net.UnknownHostException: example.com",
    ],
)
def test_each_runtimes_words_for_no_network_are_known(text):
    assert network_failure(text)
    assert not network_failure("ModuleNotFoundError: No module named 'network'")
