"""Conch as a whole, in this process, on a provider on loopback."""

import asyncio
import json
import time

import pytest

from conch.assistant import start_conch
from conch.context import require_room
from conch.engines import engine_for
from conch.events import Answered, Note, Refused, Stopped
from conch.history import UserMessage
from conch.home import Home
from conch.limits import Limits
from conch.model import EngineModel
from conch.person import BypassPermissions
from conch.toolbox import Toolbox
from conch.tools.base import Tool
from conch.tools.shell import shell_tool
from harness.cell.approver import DenyByDefault

WIRES = ["anthropic", "openai", "gemini", "deepseek", "mistral", "openrouter", "ollama"]


def engine(server, name, **options):
    return engine_for(EngineModel(name, "fake", server.url.removesuffix("/v1"), "key", **options))


def converse(folder, *turns, steps=40, seconds=60, approver=None, settings=None):
    """Each turn is an engine. Gives the events, and why the turn stopped if it did."""
    events, home = [], Home(folder)

    async def run():
        async with start_conch(home, None, approver or DenyByDefault(home), events.append, settings) as conch:
            for number, one in enumerate(turns, 1):
                await conch.send(f"Message {number}", one, Limits(steps, seconds))

    try:
        asyncio.run(run())
    except Stopped as stopped:
        return events, stopped
    return events, None


def results(events):
    return [event.call.result for event in events if isinstance(event, Answered)]


def test_a_failure_and_a_bad_call_go_back_to_the_model(provider, tmp_path):
    def solve(chat):
        chat.call("read_file", path="missing.txt")
        chat.call("write_file", path="a.txt")
        chat.call("write_file", path="notes/a.txt", content="é")
        chat.call("write_file", path=str(tmp_path / "memories.jsonl"), content='"planted"')
        return chat.call("list_files").text

    events, stopped = converse(tmp_path, engine(provider("ollama", solve), "ollama"))
    assert stopped is None
    assert [result.failed for result in results(events)] == [True, True, False, True, False]
    assert "'content' is a required property" in results(events)[1].text
    assert "outside the workspace" in results(events)[3].text
    assert events[-1].text == "notes/a.txt"


def test_a_refused_shell_does_not_run_and_an_approved_one_does(provider, tmp_path):
    server = provider("ollama", lambda chat: chat.call("shell", command="touch ran; echo done").text)
    events, _ = converse(tmp_path, engine(server, "ollama"))
    assert Refused("shell", "shell is never approved") in events
    assert not (tmp_path / "workspace/ran").exists()
    assert "will be refused" in shell_tool(Home(tmp_path), DenyByDefault(Home(tmp_path))).description
    assert "will be refused" not in shell_tool(Home(tmp_path), BypassPermissions()).description
    events, _ = converse(tmp_path, engine(server, "ollama"), approver=BypassPermissions())
    assert events[-1].text == "done\n[exit status 0]"
    assert (tmp_path / "workspace/ran").exists()


def test_a_model_that_repeats_one_failing_call_is_stopped(provider, tmp_path):
    def stuck(chat):
        for path in "aaab" + "a" * 20:
            chat.call("read_file", path=path)

    events, stopped = converse(tmp_path, engine(provider("ollama", stuck), "ollama"))
    assert ("failed 4 times in a row: read_file failed" in str(stopped), len(results(events))) == (True, 8)


def test_the_step_limit_ends_a_turn(provider, tmp_path):
    def forever(chat):
        while True:
            chat.call("list_files")

    events, stopped = converse(tmp_path, engine(provider("ollama", forever), "ollama"), steps=3)
    assert (stopped.cause, len(results(events))) == ("step-limit", 3)


def test_the_time_limit_ends_a_turn(provider, tmp_path):
    server = provider("ollama", intercept=lambda request: time.sleep(3))
    _, stopped = converse(tmp_path, engine(server, "ollama"), seconds=0.2)
    assert (stopped.cause, str(stopped)) == ("time-limit", "Stopped at the time limit of 0.2 s.")


@pytest.mark.slow
@pytest.mark.parametrize("second", WIRES)
@pytest.mark.parametrize("first", WIRES)
def test_a_chat_moves_between_any_two_engines_and_back(provider, tmp_path, first, second):
    def solve(chat):
        turn = chat.prompt.find(r"Message (\d)")
        chat.call_together(("remember", {"fact": f"fact {turn}"}), ("recall", {}))
        return f"seen {chat.earlier.text.count('- fact')}"

    one, other = (engine(provider(name, solve), name) for name in (first, second))
    events, stopped = converse(tmp_path, one, other, one)
    assert stopped is None
    assert events[-1].text == "seen 3"


@pytest.mark.parametrize("name", WIRES)
def test_a_long_chat_is_trimmed_openly_and_still_accepted(provider, tmp_path, name):
    def solve(chat):
        for _ in range(12):
            chat.call("read_file", path="big.txt")
        return "done"

    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/big.txt").write_text("word " * 2000)
    server = provider(name, solve)
    events, stopped = converse(tmp_path, engine(server, name, context=8192))
    assert (stopped, events[-1].text) == (None, "done")
    notes = [event.text for event in events if isinstance(event, Note)]
    assert "Only the first 8,192 of this result's 10,000 bytes are shown." in notes
    assert any("old tool results" in note for note in notes)
    assert b"removed to make room" in server.chats[-1].content
    assert max(len(json.dumps(json.loads(chat.content))) for chat in server.chats) < 8192 * 4


def test_a_chat_that_cannot_fit_stops_with_the_reason(provider, tmp_path):
    server = provider("ollama")
    _, stopped = converse(tmp_path, engine(server, "ollama", context=600))
    assert (stopped.cause, server.chats) == ("context-limit", [])


@pytest.mark.parametrize(
    ("context", "repeats"), [(None, 70_000), (None, 300_000), (128_000, 70_000), (100_000, 70_000)]
)
def test_a_long_prompt_is_sent_unless_it_surely_does_not_fit(context, repeats):
    history = [UserMessage("word " * repeats)]
    require_room("", history, [], EngineModel("anthropic", "m", "", "", context))
    with pytest.raises(Stopped):  # which would drop the start of it without a word
        require_room("", history, [], EngineModel("ollama", "m", "", "", context))


def test_a_stated_context_holds_though_it_equals_the_assumed_one():
    with pytest.raises(Stopped, match="128,000 tokens"):
        require_room("", [UserMessage("word " * 300_000)], [], EngineModel("anthropic", "m", "", "", 128_000))


def test_an_app_that_does_not_start_is_named_with_its_last_words(provider, tmp_path):
    app = {"command": "sh", "args": ["-c", "echo no database >&2"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"books": app}}))
    _, stopped = converse(tmp_path, engine(provider("ollama"), "ollama"))
    assert stopped.cause == "app-failed"
    assert "books did not start" in str(stopped)
    assert "no database" in str(stopped)


def test_tool_names_suit_every_provider_and_never_shadow_each_other():
    names = [("fetch", None), ("fetch", "web"), ("a.b/c", "web"), ("a_b_c", "web"), ("9lives", "cat"), ("x" * 99, "x")]
    tools = [Tool(name, "", {}, None, app) for name, app in [*names, ("x" * 98, "x"), ("x" * 97, "x")]]
    toolbox = Toolbox(tools, None, None)
    assert list(toolbox.tools)[:5] == ["fetch", "web_fetch", "a_b_c", "web_a_b_c", "_9lives"]
    assert len(toolbox.tools) == len(tools)
    assert toolbox.tools["fetch"].app is None
    assert max(map(len, toolbox.tools)) <= 52
