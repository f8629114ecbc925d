"""What a transcript shows beside the conversation: the requests as they were sent, and `after`."""

import json

import pytest

from harness.contract.events import Event
from harness.contract.exchange import EXCHANGES
from harness.contract.workspace import WORKSPACE_RESULT
from harness.gateway.wires import WIRES
from harness.report.publish import write_reports
from harness.report.transcript import print_transcript, read_transcript
from tests.runs import HOSTILE, night, printed, store_events, store_requests

PROMPT = "Be brief.\nNever guess."
TOOL = {"name": "refund", "description": "Gives money back."}
QUESTION = {"role": "user", "content": "the conversation"}
REQUESTS = {
    "anthropic": {"system": [{"type": "text", "text": PROMPT}], "messages": [QUESTION], "tools": [TOOL]},
    "chat": {"messages": [{"role": "system", "content": PROMPT}, QUESTION], "tools": [{"function": TOOL}]},
    "responses": {"instructions": PROMPT, "input": "the conversation", "tools": [TOOL]},
    "responses, in the input": {
        "input": [{"role": "developer", "content": [{"type": "input_text", "text": PROMPT}]}, QUESTION],
        "tools": [TOOL],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": PROMPT}], "role": "user"},
        "contents": [QUESTION],
        "tools": [{"functionDeclarations": [TOOL]}],
    },
}


def texts(folder):
    return {entry.title: entry.text for entry in read_transcript(folder)}


@pytest.mark.parametrize("wire", REQUESTS)
def test_the_prompt_the_tools_and_the_settings_are_read_from_each_wire(tmp_path, wire):
    target = WIRES[wire.partition(",")[0]].targets[0].format(model="m")
    store_requests(tmp_path, REQUESTS[wire] | {"temperature": 0.25}, target=target)
    shown = texts(tmp_path)
    assert shown["System prompt, as sent"] == PROMPT and json.dumps(TOOL) in shown["Tools, as sent"]
    assert shown["Settings, as sent"] == f"POST {target}\ntemperature: 0.25"


def test_a_part_is_shown_again_only_when_it_changes_and_a_helpers_is_named(tmp_path):
    store_requests(tmp_path, {"messages": []}, {"messages": [QUESTION]}, {"messages": [], "tools": [TOOL]})
    store_requests(tmp_path, {"messages": [], "system": "Describe it."}, role="describer")
    shown = texts(tmp_path)
    assert list(shown)[:5] == [
        "System prompt, as sent",
        "Tools, as sent",
        "Settings, as sent",
        "Tools, from request 3",
        "System prompt of the describer, as sent",
    ]
    assert shown["System prompt, as sent"] == shown["Tools, as sent"] == "(none)"


@pytest.mark.parametrize("body", [None, "text", [1], {"messages": 3, "system": 4, "tools": 5}, {"input": [None]}])
def test_a_request_of_any_shape_leaves_the_conversation_readable(output, body):
    run = night({"a": "P"})
    folder = store_events(output, run, run.cells[0], [Event(kind="user", text="Hello")])
    store_requests(folder, body)
    assert texts(folder)["Person"] == "Hello"


def test_damaged_exchanges_cost_only_the_requests(output):
    run = night({"a": "P"})
    folder = store_events(output, run, run.cells[0], [Event(kind="user", text="Hello")])
    (folder / EXCHANGES).write_text("not JSON\n")
    assert "is damaged" in texts(folder)["The requests cannot be shown"] and texts(folder)["Person"] == "Hello"


def test_reasoning_is_apart_from_the_answer(output):
    run = night({"a": "F"})
    folder = store_events(output, run, run.cells[0], [Event(kind="reply", reasoning="Is it 7?", text="It is 8.")])
    thought, answer = read_transcript(folder)
    assert (thought.title, thought.text, answer.text) == ("Model thinks", "Is it 7?", "It is 8.")


def test_the_output_of_after_comes_last_and_stays_text(output):
    run = night({"a": "F"})
    folder = store_events(output, run, run.cells[0], [Event(kind="reply", text="Done.")])
    (folder / WORKSPACE_RESULT).write_text(json.dumps({"after": {"status": 1, "output": HOSTILE}}))
    _, after = read_transcript(folder)
    assert after.title == "The after command exited with status 1"
    text = printed(print_transcript, run.cells[0], [after])
    assert "  | ::error::planted" in text and "\x1b" not in text


def test_the_page_holds_an_equal_prompt_once_and_a_private_one_never(output):
    run = night({"a": "PPP"})
    run.cells[2].private = True
    for cell in run.cells:
        folder = store_events(output, run, cell, [])
        store_requests(folder, {"system": "A private prompt" if cell.private else "A shared prompt", "messages": []})
    write_reports(run, output)
    page = (output.root / "report.html").read_text()
    assert page.count("A shared prompt") == 1 and "A private prompt" not in page
