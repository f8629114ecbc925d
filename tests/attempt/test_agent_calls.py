"""An agent's own calls, and its model's words, come into the record from what the gateway stored."""

import json

import pytest

from harness import Record, Say, Script
from harness.attempt.agent_calls import add_agents_calls
from harness.contract.events import Event
from harness.contract.exchange import Exchange
from harness.contract.tools import OfferedTool
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires.controls import ControlReply
from harness.gateway.wires.streams import read_stored, stream_of

USER, END = Event(kind="user", text="Hi"), Event(kind="end", name="done")


def request(provider, tools, results):
    """`results` holds each call that has one, with its text."""
    match provider:
        case "anthropic":
            blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in results]
            return {
                "tools": [{"name": name, "input_schema": {}} for name in tools],
                "messages": [{"role": "user", "content": blocks}],
            }
        case "openai":
            items = [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in results]
            return {"tools": [{"name": name} for name in tools], "input": items}
        case "gemini":
            parts = [{"functionResponse": {"name": call.name, "response": {"output": text}}} for call, text in results]
            return {
                "tools": [{"functionDeclarations": [{"name": name} for name in tools]}],
                "contents": [{"parts": parts}],
            }
    messages = [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results]
    return {"tools": [{"function": {"name": name}} for name in tools], "messages": messages}


def exchanges(steps, tools, provider="deepseek", stream=True):
    """Each step is the count of events so far, the model's words, and its calls. A call's result is its arguments."""
    wire, results = PROVIDERS[provider].wire, []
    for position, words, calls in steps:
        body = {"model": "m", **request(provider, tools, results)}
        reply = wire.control.whole_reply(ControlReply(words, calls, 1), body, provider)
        text = "".join(event.raw for event in stream_of(wire, reply)) if stream else json.dumps(reply, indent=1)
        yield Exchange(target=wire.targets[0].format(model="m"), after_events=position, request=body, body=text)
        results += [
            (call, f"got {arguments}")
            for call, (_, arguments) in zip(read_stored(wire, text).calls, calls, strict=True)
        ]


def merged(events, seen, conchs=()):
    tools = [OfferedTool(name=name, original_name=name) for name in conchs]
    record = Record(script=Script(turns=[Say(text="Hi")]), events=events, tools=tools)
    add_agents_calls(record, seen, conch_tools=True)
    return record


def answer(text):
    return Event(kind="reply", text=text)


def conch_call(name, **arguments):
    return [Event(kind="call", name=name, arguments=arguments), Event(kind="result", name=name, text="ok")]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "deepseek"])
def test_calls_results_and_words_are_read_on_every_wire(provider, stream):
    steps = [(1, "", [("add", {"a": 1}), ("add", {"a": 2})]), (1, "", [("add", {"a": 3})]), (1, "It is 4821.", [])]
    record = merged([USER, answer("Done."), END], exchanges(steps, ["add", "unused"], provider, stream))
    assert record.called("add") == [{"a": 1}, {"a": 2}, {"a": 3}]
    assert record.results("add") == ["got {'a': 1}", "got {'a': 2}", "got {'a': 3}"]
    assert (record.called("unused"), record.answer, record.said.split()) == (
        [],
        "Done.",
        ["It", "is", "4821.", "Done."],
    )


def test_each_reply_is_put_in_its_own_turn_and_the_answer_is_not_said_twice():
    steps = [(1, "", [("add", {"a": 1})]), (1, "One.", []), (3, "Looking.", [("add", {"a": 2})]), (3, "Two.", [])]
    record = merged([USER, answer("One."), USER, answer("Two."), END], exchanges(steps, ["add"]))
    told = [
        event.text or event.kind
        for event in record.events
        if event.kind != "result" and (event.text or event.kind != "reply")
    ]
    assert told == ["Hi", "call", "One.", "Hi", "Looking.", "call", "Two.", "end"]


@pytest.mark.parametrize("shown", ["read_file", "mcp__conch__read_file", "conch-read_file", "open_it"])
def test_a_call_to_conchs_tool_is_counted_once_whatever_the_agent_names_it(shown):
    steps = [(1, "", [("add", {"a": 1}), (shown, {"path": "a"})]), (3, "Done.", [])]
    events = [USER, *conch_call("read_file", path="a"), answer("Done."), END]
    record = merged(events, exchanges(steps, ["add", shown]), ["read_file"])
    assert [call.name for call in record.calls] == ["add", "read_file"]


def test_an_own_tool_with_a_like_name_does_not_take_the_place_of_conchs():
    steps = [(1, "", [("my_search", {"q": "a"})]), (1, "", [("search", {"q": "a"})]), (3, "Done.", [])]
    events = [USER, *conch_call("search", q="a"), answer("Done."), END]
    record = merged(events, exchanges(steps, ["my_search", "search"]), ["search"])
    assert [call.name for call in record.calls] == ["my_search", "search"]


@pytest.mark.parametrize(
    ("called", "offered", "recorded", "ran"),
    [
        ("conch_shell", ["conch_shell", "conch_ask"], "shell", False),  # the agent never passed it on
        ("made_up", ["add"], "made_up", False),
        ("shell", ["shell"], "shell", True),  # the agent's own, since it offers none of Conch's
    ],
)
def test_a_call_that_no_tool_got_is_recorded_as_not_run(called, offered, recorded, ran):
    steps = [(1, "", [(called, {"a": 1})]), (1, "Done.", [])]
    record = merged([USER, answer("Done."), END], exchanges(steps, offered), ["shell", "ask"])
    assert (record.called(recorded), bool(record.results(recorded))) == ([{"a": 1}], ran)


def test_a_reply_that_the_agent_never_got_adds_nothing():
    [seen] = exchanges([(1, "Hm.", [("add", {})])], ["add"])
    others = [
        seen.model_copy(update=one) for one in ({"retried": True}, {"cause": "cut-stream"}, {"role": "describer"})
    ]
    assert merged([USER, END], others).events == [USER, END]
