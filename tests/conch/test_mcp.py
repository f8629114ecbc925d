"""Conch as an MCP client, against servers with the habits that real ones have."""

import asyncio
import base64
import json
import re
import sys
import textwrap

import pytest

from conch.assistant import start_conch
from conch.events import AppStarted, Called, Note, Refused, Stopped
from conch.home import Home
from conch.limits import Limits
from conch.settings import ConchSettings
from conch.tools import app_session, apps
from harness.cell import tap
from harness.cell.approver import DenyByDefault
from harness.cell.person import ScriptedPerson, filled_form
from harness.contract.spec import Say, Script
from harness.gateway.wires.controls import subschemas
from harness.report.transcript import read_transcript
from tests.conch.test_turns import WIRES, converse, engine, results

# A server with no SDK, so that it starts at once and can do what an SDK would not. A test's code replaces its parts.
SERVER = """
import json, sys, time

class Refusal(Exception): ...

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}

def text(words):
    return {"content": [{"type": "text", "text": words}]}

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
TOOLS = [tool("look")]
def initialize(params): return HELLO
def tools_list(params): return {"tools": TOOLS}
def tools_call(params): return text(json.dumps([params["name"], params["arguments"]]))
def unknown(params): raise Refusal(-32601)

# OWN CODE

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        try:
            answer = globals().get(request["method"].replace("/", "_"), unknown)
            send(id=request["id"], result=answer(request.get("params") or {}))
        except Refusal as refusal:
            send(id=request["id"], error={"code": refusal.args[0], "message": "Not that"})
"""
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n and the rest").decode()
SVG = base64.b64encode(b"<svg><text>41</text></svg>").decode()


def install(folder, source, **entry):
    entry |= {"command": sys.executable, "args": ["-c", source]}
    Home(folder).apps_file.write_text(json.dumps({"mcpServers": {"depots": entry}}))


@pytest.fixture
def play(provider, tmp_path):
    """Plays one turn with the plain server and this code in it. Gives the events."""

    def play(code, solve=lambda chat: chat.call("look").text, wire="ollama", settings=None):
        install(tmp_path, SERVER.replace("# OWN CODE", textwrap.dedent(code)))
        events, stopped = converse(tmp_path, engine(provider(wire, solve), wire), settings=settings)
        assert stopped is None
        return events

    return play


def offered(chat):
    return " ".join(chat.tools)


NO_TOOLS = ConchSettings(tools=[])


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_a_server_that_dies_of_an_unknown_request_starts(play, version):
    events = play(f"HELLO['protocolVersion'] = {version!r}\ndef unknown(params): sys.exit(1)")
    assert events[-1].text == '["look", {}]'


def test_a_server_with_no_initialize_starts(play):
    events = play("""
        FRESH = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        def initialize(params): raise Refusal(-32601)
        def server_discover(params): return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}} | FRESH
        def tools_list(params): return {"tools": TOOLS} | FRESH
        def tools_call(params): return text(params["_meta"]["io.modelcontextprotocol/protocolVersion"]) | FRESH
    """)
    assert events[-1].text == "2026-07-28"


def said(*words):
    return [{"type": "text", "text": one} for one in words]


def embedded(**contents):
    return [{"type": "resource", "resource": {"uri": "file:///a", **contents}}]


# Each is a tool's result, the text that the model gets, and the types of the images that it gets.
RESULTS = [
    ({"content": said("Found two."), "structuredContent": {"at": ["Åre"]}}, 'Found two.\n{"at": ["Åre"]}', []),
    ({"content": said('{"b":2,\n"a":1}'), "structuredContent": {"a": 1, "b": 2}}, '{"b":2,\n"a":1}', []),
    ({"content": said('Here: {"a":1}'), "structuredContent": {"a": 1}}, 'Here: {"a":1}', []),
    ({"content": said("5"), "structuredContent": {"result": 5}}, "5", []),
    ({"content": said("x", "7"), "structuredContent": {"result": ["x", "7"]}}, "x\n7", []),
    ({"content": said("15 found"), "structuredContent": {"count": 5}}, '15 found\n{"count": 5}', []),
    ({"structuredContent": {"result": []}}, '{"result": []}', []),
    (
        {"content": [{"type": "image", "mimeType": "image/svg+xml", "data": SVG}]},
        "[image/svg+xml, as text]\n<svg><text>41</text></svg>",
        [],
    ),
    ({"content": [*said("A"), {"type": "image", "mimeType": "image/jpg", "data": PNG}]}, "A", ["image/png"]),
    (
        {"content": [{"type": "image", "mimeType": "image/bmp", "data": "Qk0="}]},
        "[image/bmp, 2 bytes, which cannot be shown]",
        [],
    ),
    (
        {"content": [{"type": "image", "mimeType": "image/png", "data": "A"}]},
        "[image/png data that is not valid Base64]",
        [],
    ),
    (
        {"content": [{"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}]},
        "[audio/wav, 4 bytes, which cannot be shown]",
        [],
    ),
    ({"content": embedded(text='one\n"two"')}, '[Resource file:///a]\none\n"two"', []),
    ({"content": embedded(blob="YSxi", mimeType="text/csv")}, "[Resource file:///a]\n[text/csv, as text]\na,b", []),
    ({"content": [*said("A"), *embedded(blob=PNG)]}, "A", ["image/png"]),
    ({"content": [{"type": "table", "rows": [1]}, *said("B")]}, '{"type": "table", "rows": [1]}\nB', []),
]


def test_every_kind_of_content_reaches_the_model(play):
    code = f"""
        TOOLS = [tool("look", n={{}}) | {{"outputSchema": {{"type": "array"}}}}]
        def tools_call(params): return {[sent for sent, _, _ in RESULTS]!r}[params["arguments"]["n"]]
    """

    def solve(chat):
        chat.call_together(*[("look", {"n": number}) for number in range(len(RESULTS))])
        return "done"

    got = results(play(code, solve, "anthropic"))
    assert [(one.text, [image.media_type for image in one.images]) for one in got] == [row[1:] for row in RESULTS]
    assert not any(one.failed for one in got)


@pytest.mark.parametrize(
    ("page", "tools"),
    [
        ('{"tools": TOOLS, "nextCursor": "again"}', "look"),
        ('{"tools": [tool(f"t{n}")], "nextCursor": str(n + 1)}', "t0 t1 t2"),
        ('unknown(params) if n else {"tools": TOOLS, "nextCursor": "1"}', "look"),
    ],
)
def test_a_list_that_will_not_end_is_cut_off_and_its_tools_are_used(play, monkeypatch, page, tools):
    monkeypatch.setattr(app_session, "MAX_PAGES", 3)
    code = f"""
        def tools_list(params):
            n = int(params.get("cursor", "0").replace("again", "0"))
            return {page}
    """
    events = play(code, offered, settings=NO_TOOLS)
    assert events[-1].text == tools
    assert [event.name for event in events if isinstance(event, Note)] == ["app-list"]


def test_a_schema_that_does_not_say_object_costs_no_tool(play):
    code = 'TOOLS = [{"name": "a", "inputSchema": {"anyOf": [{"required": ["x"]}]}}, {"name": "b"}]'
    assert play(code, lambda chat: chat.call("a", x=1).text + offered(chat), settings=NO_TOOLS)[-1].text == (
        '["a", {"x": 1}]a b'
    )


@pytest.mark.parametrize(
    ("system", "start"), [(None, "You are Conch"), ("Be brief.", "Be brief.\n\nCall"), ("", "Call")]
)
def test_a_servers_instructions_follow_any_system_prompt(play, system, start):
    settings = ConchSettings(system=system, tools=[])
    sent = play("HELLO['instructions'] = 'Call look first.'", lambda chat: chat.system, settings=settings)[-1].text
    assert sent.startswith(start)
    assert sent.endswith("Call look first.")


ANNOUNCES = 'send(method="notifications/tools/list_changed")'
ONLY_DECLARES = "pass\nHELLO['capabilities']['tools']['listChanged'] = True"


@pytest.mark.parametrize(("wire", "habit"), [*((wire, ANNOUNCES) for wire in WIRES), ("ollama", ONLY_DECLARES)])
def test_a_changed_list_of_tools_is_offered_in_the_same_turn(play, wire, habit):
    code = f"""
def tools_call(params):
    TOOLS[:] = [tool("db.drop")]
    changed()
    return text(params["name"])
def changed(): {habit}
"""

    def solve(chat):
        chat.call("look")
        return f"{chat.call('db_drop').text}, {chat.call('look').text} {offered(chat)}"

    events = play(code, solve, wire, NO_TOOLS)
    assert events[-1].text == "db.drop, There is no tool named look. db_drop"
    assert not any(isinstance(event, Refused) for event in events)


RESOURCES = """
HELLO["capabilities"]["resources"] = {}
def resources_read(params): return {"contents": [{"uri": params["uri"], "text": "Code 41 in " + params["uri"]}]}
"""


def test_resources_are_listed_and_read_even_with_no_tools(play):
    code = f"""{RESOURCES}
del HELLO["capabilities"]["tools"], tools_list
def resources_list(params): return {{"resources": [{{"uri": "doc://codes", "name": "Codes"}}]}}
def resources_templates_list(params): return {{"resourceTemplates": [{{"uriTemplate": "doc://{{id}}", "name": "Any"}}]}}
"""
    events = play(code, lambda chat: chat.call("read_resource", uri=chat.call("list_resources").find(r"(\S+)")).text)
    assert [one.text for one in results(events)] == ["doc://codes - Codes\ndoc://{id} - Any", "Code 41 in doc://codes"]


def test_resource_tools_appear_only_once_there_is_a_resource(play):
    link = {"content": [{"type": "resource_link", "uri": "doc://report", "name": "Report"}]}
    code = f"{RESOURCES}\ndef tools_call(params): return {link}"
    assert play(code, offered, settings=NO_TOOLS)[-1].text == "look"
    events = play(code, lambda chat: chat.call("read_resource", uri=chat.call("look").json()["uri"]).text)
    assert events[-1].text == "Code 41 in doc://report"


@pytest.mark.slow
def test_progress_keeps_a_long_call_alive(play, monkeypatch):
    monkeypatch.setattr(apps, "CALL_SECONDS", 1.5)
    events = play("""
        def tools_call(params):
            for step in range(20):
                send(method="notifications/progress", params={"progress": step, **params["_meta"]})
                time.sleep(0.1)
            return text("finished")
    """)
    assert events[-1].text == "finished"


@pytest.mark.parametrize("wire", ["anthropic", "gemini", "ollama"])
def test_a_field_that_a_provider_rejects_is_renamed_and_named_back(play, wire):
    rows = {"type": "array", "items": {"$ref": "#/$defs/Row"}}
    schema = {
        "type": "object",
        "properties": {"$filter": {"type": "string"}, "_filter": {}, "page[size]": rows, "free": {"type": "object"}},
        "required": ["$filter"],
        "additionalProperties": False,
        "$defs": {"Row": {"properties": {"@id": {"type": "integer"}}}},
    }

    def solve(chat):
        names = [name for node in subschemas(chat.tools["look"]) for name in node.get("properties", ())]
        assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in names)
        assert chat.tools["look"]["required"] == ["_filter_2"]
        return chat.call("look", _filter_2="a", _filter="b", page_size_=[{"_id": "1"}], free={"_id": 2}).text

    events = play(f"TOOLS[0]['inputSchema'] = {schema}", solve, wire)
    own = {"$filter": "a", "_filter": "b", "page[size]": [{"@id": 1}], "free": {"_id": 2}}
    assert json.loads(events[-1].text) == ["look", own]
    assert [event.call.arguments for event in events if isinstance(event, Called)] == [own]


def test_what_a_running_server_prints_is_stored_and_shown(play, tmp_path, monkeypatch):
    monkeypatch.setattr(tap, "MAX_LOG_BYTES", 44)
    events = play("""
        def tools_call(params):
            print("a-secret-that-the-limit-cuts KeyError: 'city'", file=sys.stderr, flush=True)
            send(method="notifications/message", params={"level": "error", "data": "no table"})
            time.sleep(0.2)
            return text("It broke.") | {"isError": True}
    """)
    recorder = tap.Tap(tmp_path)
    recorder(next(event for event in events if isinstance(event, AppStarted)))
    recorder.save_logs()
    assert read_transcript(tmp_path)[-1].text == "The app depots:\n[...]  KeyError: 'city'\nerror: no table\n"


ASKING = """
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("theirs")

class Sure(BaseModel):
    sure: bool
    note: str = "none"

@server.tool()
async def by_request(context: Context) -> str:
    answer = await context.elicit("Delete it?", Sure)
    return answer.data.model_dump_json() if answer.action == "accept" else answer.action

@server.tool()
async def by_result(context: Context) -> str | types.InputRequiredResult:
    if context.input_responses:
        return str(context.input_responses["q"].content)
    form = types.ElicitRequestFormParams(message="Delete it?", requested_schema=Sure.model_json_schema())
    return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=form)})

server.run()
"""


@pytest.mark.parametrize(
    ("calls", "entry", "notes"),
    [
        (["by_request", "by_result"], {}, ["elicitation", "app-crash", "elicitation"]),
        (["by_result", "by_result"], {"protocol_version": "2026-07-28"}, ["elicitation", "elicitation"]),
    ],
)
def test_the_script_answers_a_servers_question_in_either_style(provider, tmp_path, calls, entry, notes):
    install(tmp_path, ASKING, **entry)
    server = provider("ollama", lambda chat: " ".join(chat.call(name).text for name in calls))
    person = ScriptedPerson(Script(turns=[Say(text="Go")], card_answer="Yes", form_answers={"note": "old"}))
    events, home = [], Home(tmp_path)

    async def run():
        async with start_conch(home, person, DenyByDefault(home), events.append) as conch:
            await conch.send("Go", engine(server, "ollama"), Limits(5, 120))

    asyncio.run(run())
    assert [bool(re.search(r"sure.: ?true", one.text, re.I)) and "old" in one.text for one in results(events)] == [1, 1]
    assert [event.name for event in events if isinstance(event, Note)] == notes
    assert [(card["question"], json.loads(card["answer"])) for card in home.entries("cards")] == [
        ("Delete it?", {"sure": True, "note": "old"})
    ] * 2


def form(required="a", **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


WORDS = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "card_answer", "answers", "values"),
    [
        (form(a=WORDS, b=WORDS), "Leeds", {}, {"a": "Leeds"}),
        (form(a={"enum": ["Leeds North", "York"]}), "leeds", {}, {"a": "Leeds North"}),
        (form(a={"oneOf": [{"const": "d1", "title": "York"}]}), "York", {}, {"a": "d1"}),
        (form(a={"type": "array", "items": {"enum": ["x", "y", "z"]}}), "x, z", {}, {"a": ["x", "z"]}),
        (form("", a={"type": "boolean", "default": True}), "No, keep it", {}, {"a": False}),
        (form("ab", a={"type": "integer"}, b={"default": "c"}), "7", {}, {"a": 7, "b": "c"}),
        (form("ab", a=WORDS, b={"type": "integer"}), None, {"a": "x", "b": 2, "other": 1}, {"a": "x", "b": 2}),
        (form(""), "yes", {}, {}),
        (form(""), "no", {}, None),
        (form(a={"enum": ["York"]}), "Leeds", {}, None),
        (form("ab", a=WORDS, b=WORDS), None, {"a": "x"}, None),
        (form("", a={"type": "boolean", "default": True}), None, {}, None),
    ],
)
def test_a_form_is_filled_in_from_the_script_or_declined(schema, card_answer, answers, values):
    assert filled_form(schema, card_answer, answers) == values


def test_a_server_that_refuses_every_version_is_named(tmp_path):
    install(tmp_path, SERVER.replace("# OWN CODE", "del initialize"))
    _, stopped = converse(tmp_path)
    assert isinstance(stopped, Stopped)
    assert str(stopped) == "The app depots did not start: Not that."
