"""History, attachments, functions and response schemas, from Conch through the gateway's screen to each control."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from conch.engines import engine_for
from conch.engines.response_schemas import gemini_schema, openai_format
from conch.history import Image, Reply, UserMessage
from conch.model import EngineModel
from harness import Say, Script
from harness.contract.frames import RequestHead
from harness.contract.outcomes import Fault
from harness.gateway.model.grants import Grant
from harness.gateway.model.providers import PROVIDERS
from tests.experiments.play import play

PICTURE, PDF = Image(b"\xff\xfe picture", "image/png", "cat.png"), Image(b"%PDF-\xfb\xff", "application/pdf", "cat.pdf")
LABEL = {"type": "object", "properties": {"label": {"enum": ["a", "b"]}}, "required": ["label"]}
ONE_OF_EACH_WIRE = ["anthropic", "openai", "gemini", "openrouter"]


def screened(name, request):
    head = RequestHead(method="POST", target=request.url.raw_path.decode(), headers=dict(request.headers), length=0)
    return Grant("tested", PROVIDERS[name].wire, "fake", upstream=None).screen(head, request.content).body


def ask(provider, name, history, schema=None, solve=lambda chat: "Done.", **settings):
    server = provider(name, solve)
    engine = engine_for(EngineModel(name, "fake", server.url.removesuffix("/v1"), "key", **settings))
    reply = asyncio.run(engine.complete("", history, [], schema=schema))
    return reply.text, screened(name, server.chats[-1])


@pytest.mark.parametrize("name", [*ONE_OF_EACH_WIRE, "mistral"])
def test_attachments_arrive_whole_and_in_order_without_their_names(provider, name):
    history = [UserMessage("Hi"), Reply("Hello"), UserMessage("What is it?", (PDF, PICTURE))]
    answer, body = ask(provider, name, history, solve=lambda chat: repr(chat.prompt.images))
    assert answer == repr([PDF.data, PICTURE.data])
    assert "cat.p" not in json.dumps(body)


@pytest.mark.parametrize("name", ["openrouter", "mistral"])
def test_an_attachment_after_a_turn_with_calls_is_not_taken_for_a_tools_image(name):
    call = {"id": "123456789", "function": {"name": "f", "arguments": "{}"}}
    parts = [{"type": "text", "text": "And this?"}, {"type": "image_url", "image_url": {"url": PICTURE.url}}]
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "123456789", "content": "1"},
        {"role": "assistant", "content": "It is 1."},
        {"role": "user", "content": parts},
    ]
    chat = PROVIDERS[name].wire.control.read_request({"messages": messages}, name)
    assert (chat.turn, chat.prompt.images) == (2, [PICTURE.data])


def test_each_provider_is_sent_the_schema_in_its_own_spelling(provider):
    sent = {name: ask(provider, name, [UserMessage("Hi")], LABEL, effort="low")[1] for name in ONE_OF_EACH_WIRE}
    typed = LABEL | {"properties": {"label": {"type": "string", "enum": ["a", "b"]}}}
    strict = {"name": "response", "strict": True, "schema": typed | {"additionalProperties": False}}
    anthropic = {"type": "json_schema", "schema": LABEL | {"additionalProperties": False}}
    assert sent["anthropic"]["output_config"] == {"effort": "low", "format": anthropic}
    assert sent["openai"]["text"] == {"format": {"type": "json_schema", **strict}}
    assert sent["openrouter"]["response_format"] == {"type": "json_schema", "json_schema": strict}
    assert sent["openrouter"]["provider"] == {"require_parameters": True}
    gemini = sent["gemini"]["generationConfig"]
    assert (gemini["responseMimeType"], gemini["responseJsonSchema"]) == ("application/json", typed)


@pytest.mark.parametrize(
    "field",
    [
        {},
        {"type": "object"},
        {"type": "array"},
        {"type": "string", "minLength": 2},
        {"type": "string", "format": "uri"},
        {"type": "object", "properties": {"optional": {"type": "string"}}},
        {**LABEL, "additionalProperties": {"type": "string"}},
    ],
)
def test_strict_mode_is_not_asked_for_where_it_would_refuse_or_change_the_schema(field):
    sent = openai_format({"type": "object", "properties": {"a": field}, "required": ["a"]})
    assert not sent["strict"]
    assert "additionalProperties" not in sent["schema"]


def test_references_are_spelt_out_and_what_gemini_ignores_is_described():
    code = {"type": "string", "pattern": "^A", "title": "Code"}
    schema = {"type": "object", "properties": {"pattern": {"$ref": "#/definitions/c"}}, "definitions": {"c": code}}
    described = {"type": "string", "description": '{"pattern": "^A"}'}
    assert gemini_schema(schema) == {"type": "object", "properties": {"pattern": described}}


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("anthropic", {"type": "document", "source": {"type": "url", "url": "http://127.0.0.1:9/a.pdf"}}),
        ("anthropic", {"type": "document", "source": {"type": "file", "file_id": "a"}}),
        ("openai", {"type": "input_file", "file_url": "http://127.0.0.1:9/a.pdf"}),
        ("openai", {"type": "input_file", "file_id": "a"}),
        ("openrouter", {"type": "file", "file": {"file_data": "http://127.0.0.1:9/a.pdf"}}),
        ("mistral", {"type": "document_url", "document_url": "http://127.0.0.1:9/a.pdf"}),
    ],
)
def test_the_gateway_takes_a_document_only_inline(provider, name, part):
    _, body = ask(provider, name, [UserMessage("Hi")])
    body[PROVIDERS[name].wire.conversation_field][0]["content"] = [part]
    target = {"anthropic": b"/v1/messages", "openai": b"/v1/responses"}.get(name, b"/v1/chat/completions")
    request = SimpleNamespace(url=SimpleNamespace(raw_path=target), headers={}, content=json.dumps(body).encode())
    with pytest.raises(Fault, match=r"content\[0\]") as raised:
        screened(name, request)
    assert raised.value.outcome.cause == "refused"


@pytest.mark.parametrize("name", ONE_OF_EACH_WIRE)
def test_history_is_sent_and_functions_give_their_first_match(provider, tmp_path, name):
    def solve(chat):
        results = [chat.call("order", id=number).text for number in (1, 2, 3)]
        return " | ".join([*chat.earlier.text.split(), *results, chat.call("hours").text])

    returns = [{"with": {"id": "1"}, "result": "sent"}, {"with": {"id": 1}, "result": "late"}]
    parameters = {"type": "object", "properties": {"id": {"type": "integer"}}}
    script = Script(
        system="",
        tools=[],
        history=[{"user": "Hi"}, {"assistant": "Welcome"}],
        turns=[Say(text="Where?")],
        functions={
            "order": {"parameters": parameters, "returns": [*returns, {"with": {"id": 2}, "result": "lost"}]},
            "hours": {"description": "When we open.", "returns": "9 to 5"},
        },
    )
    server = provider(name, solve)
    (record,) = play([Script.model_validate_json(script.model_dump_json())], server, tmp_path, name)
    assert record.answer == "Hi | sent | lost | There is no result for these arguments. | 9 to 5"
    assert record.called("order") == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert record.results("order") == ["sent", "lost"]
    assert "Welcome" not in record.said
    assert "Welcome" in json.dumps(screened(name, server.chats[-1]))
