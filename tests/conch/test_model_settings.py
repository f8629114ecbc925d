"""A row's settings: which are valid, which a provider takes, and how each goes on the wire."""

import asyncio
import json
import re

import pytest

from conch.engines import engine_for
from conch.history import Call, Image, Reply, Result, UserMessage
from conch.model import EngineModel
from harness import Agent, Model, load_suite
from harness.contract.frames import RequestHead
from harness.gateway.model.grants import Grant
from harness.gateway.model.providers import PROVIDERS
from harness.suite.model import EFFORT_LEVELS, PROVIDER_TABLES, unsupported_setting

SETTINGS = {"temperature": 0, "effort": "high", "max_output_tokens": 500}
CHAT = {"temperature": 0, "reasoning_effort": "high", "max_tokens": 500}
ON_THE_WIRE = {
    "anthropic": {"output_config": {"effort": "high"}, "max_tokens": 500},
    "openai": {"temperature": 0, "reasoning": {"effort": "high"}, "max_output_tokens": 500},
    "gemini": {
        "generationConfig": {"temperature": 0, "maxOutputTokens": 500, "thinkingConfig": {"thinking_level": "HIGH"}}
    },
    "openrouter": {"temperature": 0, "reasoning": {"effort": "high"}, "max_tokens": 500},
    "deepseek": CHAT,
    "mistral": CHAT,
    "ollama": CHAT,
    "compatible": CHAT,
}


def request_of(provider, name, history=None, mode="default", **settings):
    server = provider(name)
    engine = engine_for(EngineModel(name, "fake", server.url.removesuffix("/v1"), "key", **settings))
    asyncio.run(engine.complete("", history or [UserMessage("hi")], [], mode))
    return server.chats[0]


@pytest.mark.parametrize("name", ON_THE_WIRE)
def test_settings_are_sent_as_the_provider_spells_them_and_win_over_quick_mode(provider, name):
    settings = SETTINGS | ({"temperature": None} if name == "anthropic" else {})
    request = request_of(provider, name, mode="low", **settings)
    body = json.loads(request.content)
    assert {field: body.get(field) for field in ON_THE_WIRE[name]} == ON_THE_WIRE[name]

    head = RequestHead(method="POST", target=request.url.raw_path.decode(), headers={}, length=len(request.content))
    Grant("tested", PROVIDERS[name].wire, "fake", upstream=None).screen(head, request.content)  # raises if refused


def test_quick_mode_still_sets_what_the_row_does_not(provider):
    body = json.loads(request_of(provider, "openai", mode="low", temperature=1).content)
    assert (body["reasoning"], body["temperature"]) == ({"effort": "low"}, 1)


def test_an_engine_never_drops_a_setting(provider):
    with pytest.raises(ValueError, match="anthropic does not take temperature"):
        request_of(provider, "anthropic", temperature=0)


@pytest.mark.parametrize("name", ON_THE_WIRE)
def test_an_empty_system_prompt_and_no_tools_are_not_sent(provider, name):
    body = request_of(provider, name).content.decode()
    assert not re.search("system|instruction|developer|tool|temperature|effort", body, re.IGNORECASE), body


def test_the_messages_that_a_chat_server_insists_on_add_no_words(provider):
    call = Call("a", "plot", {}, result=Result("drawn", (Image(b"png"),)))
    history = [UserMessage("one"), Reply(calls=[call]), Reply(), UserMessage("two")]
    messages = json.loads(request_of(provider, "mistral", history).content)["messages"]
    contents = [message["content"] for message in messages]
    texts = [content if isinstance(content, str) else content[0]["text"] for content in contents]
    assert re.findall(r"\w+", " ".join(texts)) == ["one", "drawn", "plot", "two"]


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("anthropic", {"temperature": 0}, "anthropic does not take temperature"),
        ("claude-code", {"temperature": 1}, "claude-code does not take temperature"),
        ("codex", {"max_output_tokens": 100}, "codex does not take max_output_tokens"),
        ("anthropic", {"effort": "none"}, "choose from low, medium"),
        ("mistral", {"temperature": 2}, "the most is 1.5"),
        ("openai", {"max_output_tokens": 5}, "the least is 16"),
        ("openai", {"effort": "low", "agent": Agent("image", ["run"])}, "not sent effort"),
    ],
)
def test_a_setting_that_cannot_be_sent_has_a_reason(name, settings, reason):
    assert reason in unsupported_setting(Model("row", name, ["id"], **settings))


def test_an_effort_that_claude_code_would_drop_for_an_older_model_has_a_reason():
    row = Model("row", "claude-code", ["claude-sonnet-5-5", "claude-haiku-4-5"], effort="low")
    assert "does not take effort for claude-haiku-4-5" in unsupported_setting(row)


def test_settings_that_can_be_sent_have_none():
    rows = [
        Model("row", "openai", ["id"], **SETTINGS),
        Model("row", "gemini", ["id"], effort=" High"),
        Model("row", "openai", ["id"], agent=Agent("image", ["run"]), headers={"X-Team": "a"}, allow_fields=["a.b"]),
        *load_suite().models.values(),
    ]
    assert {unsupported_setting(row) for row in rows} == {None}


def test_a_row_can_name_every_effort_that_a_provider_takes():
    for table in PROVIDER_TABLES.values():
        assert set(table["dialect"]["settings"]["effort"]["levels"]) <= set(EFFORT_LEVELS)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"temperature": -1}, "temperature should be greater than or equal to 0"),
        ({"temperature": "0"}, "temperature should be a valid number"),
        ({"temperature": float("nan")}, "temperature should be a finite number"),
        ({"effort": "hihg"}, "choose from none, minimal"),
        ({"max_output_tokens": 0}, "max_output_tokens should be greater than 0"),
        ({"max_output_tokens": 8192, "context": 8192}, "no room for a prompt"),
        ({"allow_fields": "a.b"}, "must be a list"),
        ({"allow_fields": ["a, b"]}, "one field's path in each entry"),
        ({"headers": ["X-Key: secret"]}, "headers should be"),
        ({"headers": {"X-Key: secret": ""}}, "malformed name"),
        ({"headers": {"X-Key": "secret\r\nHost: a"}}, "line break"),
        ({"headers": {"X-Key": "secret", "x-key": "secret"}}, "twice"),
        ({"headers": {"Host": "secret"}}, "remove it"),
    ],
)
def test_a_bad_setting_is_named_without_its_secret(fields, message):
    with pytest.raises((TypeError, ValueError), match=message) as error:
        Model("row", "openai", ["id"], **fields)
    assert "secret" not in str(error.value)


def test_a_header_is_never_in_a_repr():
    assert "secret" not in repr(Model("row", "openai", ["id"], headers={"X-Key": "secret"}))
