"""The script and the record, as data."""

import asyncio
from pathlib import Path
from unittest.mock import Mock

import pytest
from pydantic import ValidationError

from conch.assistant import start_conch
from conch.home import Home
from conch.person import BypassPermissions
from harness.cell.chat_setup import settings_for
from harness.cell.driver import Driver
from harness.contract.events import Event
from harness.contract.record import AfterResult, Record, UnknownToolError
from harness.contract.spec import ChatSetup, Say, Script
from harness.contract.tools import CONCH_TOOLS, EXPERIMENT_TOOLS, OfferedTool, OfferedTools

HELLO = [Say(text="Hello")]


@pytest.mark.parametrize(("scene", "names"), [(None, CONCH_TOOLS), (ChatSetup(), CONCH_TOOLS + EXPERIMENT_TOOLS)])
def test_the_hosts_list_of_tools_is_conchs(tmp_path, scene, names):
    async def offered():
        async with start_conch(
            Home(tmp_path), None, BypassPermissions(), print, settings_for(Script(turns=HELLO, scene=scene))
        ) as conch:
            return tuple(conch.toolbox.tools)

    assert asyncio.run(offered()) == names


def test_a_cell_records_the_arguments_of_its_tools(tmp_path):
    driver, settings = Mock(_spec=Mock(apps={})), settings_for(Script(turns=HELLO, tools=["write_file"]))

    async def record():
        async with start_conch(Home(tmp_path), None, BypassPermissions(), print, settings) as conch:
            Driver._record_tools(driver, conch)

    asyncio.run(record())
    (tool,) = OfferedTools.model_validate_json(driver._tap.store.call_args.args[1]).root
    assert tool.arguments == ["path", "content"]


def test_a_misspelt_tool_gets_a_suggestion():
    with pytest.raises(ValidationError, match=r"Conch has no tool 'readfile'. Did you mean 'read_file'"):
        Script(turns=HELLO, tools=["readfile"])
    with pytest.raises(ValidationError, match="only in an experiment"):
        Script(turns=HELLO, tools=["search"])


def test_every_field_survives_json():
    files = {"a.txt": "text", "b.bin": b"\xff\0", "c.txt": b"text", ".": Path("data/repo")}
    script = Script(
        turns=HELLO, files=files, system="", tools=[], refusals_fail=False, setup="true", after="ls", keep=["*"]
    )
    record = Record(script=script, tools=[], after=AfterResult(status=3, output="no"), files={"b.bin": b"\xff"})
    assert Record.model_validate_json(record.model_dump_json()) == record
    assert record.script.files == files


@pytest.mark.parametrize(
    "fields", [{"keep": ["../*"]}, {"keep": ["/etc/*"]}, {"files": {".": ""}}, {"files": {"a": 1}}]
)
def test_a_path_outside_the_workspace_or_an_odd_content_is_refused(fields):
    with pytest.raises(ValidationError, match=r"within the workspace|text, bytes or a Path"):
        Script(turns=HELLO, **fields)


def record_of_a_renamed_call(**fields):
    events = [
        Event(kind="call", name="db_drop", arguments={"table": "a"}),
        Event(kind="result", name="db_drop", text="ok"),
    ]
    return Record(script=Script(turns=HELLO), events=events, **fields)


@pytest.mark.parametrize("name", ["db.drop", "db_drop"])
def test_a_renamed_tool_is_found_by_either_name(name):
    record = record_of_a_renamed_call(tools=[OfferedTool(name="db_drop", original_name="db.drop", app="db")])
    assert (record.called(name), record.results(name)) == ([{"table": "a"}], ["ok"])


def test_a_name_that_was_never_offered_is_an_error_only_in_a_record_that_lists_its_tools():
    record = record_of_a_renamed_call(tools=[OfferedTool(name="db_drop", original_name="db.drop", app="db")])
    for ask in (record.called, record.results):
        with pytest.raises(UnknownToolError, match=r"'db.dorp' was offered to the model. Did you mean 'db.drop'"):
            ask("db.dorp")
    assert record_of_a_renamed_call().called("db.dorp") == []
