"""What agents' libraries send passes, a field that nobody knows is an error, and `allow_fields` admits it."""

import asyncio
import json
from unittest.mock import Mock

import pytest
from anthropic.types import message_create_params
from google.genai import types as gemini_types
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params

from harness import Model
from harness.contract.exchange import Exchange
from harness.contract.frames import RequestHead
from harness.errors import UsageError
from harness.gateway.clock import Clock
from harness.gateway.model.gateway import Gateway
from harness.gateway.model.grants import Grant
from harness.gateway.model.money import Budget
from harness.gateway.redact import Redactor
from harness.gateway.wires import WIRES, is_costly
from tests.gateway.wires.test_screen import IMAGES, SOUND, URL, refusal, screen
from tests.in_process import LOCKER, run_in_process
from tests.support import write_suite

ONE_HOUR = {"type": "ephemeral", "ttl": "1h"}
IMAGE_RESULT = {"functionResponse": {"name": "f", "response": {"return_value": [1]}, "parts": [IMAGES["gemini"]]}}
LITELLM_REPLY = {"role": "assistant", "content": "", "function_call": None, "provider_specific_fields": {"a": [1]}}
SENT_BY_LIBRARIES = [
    ("openai", {"reasoning": {"context": "all_turns"}, "prompt_cache_options": {"comparison_response_id": "r"}}),
    ("gemini", {"contents": [{"role": "user", "parts": [IMAGE_RESULT]}]}),
    ("anthropic", {"cache_control": ONE_HOUR, "system": [{"type": "text", "text": "a", "cache_control": ONE_HOUR}]}),
    ("anthropic", {"thinking": {"type": "adaptive", "display": "summarized"}}),
    ("gemini", {"safetySettings": [{"category": "c", "threshold": "t"}], "generationConfig": {"candidateCount": 1}}),
    ("openrouter", {"messages": [LITELLM_REPLY], "usage": {"include": True}}),
]


@pytest.mark.parametrize(("provider", "fields"), SENT_BY_LIBRARIES)
def test_what_a_library_sends_at_its_defaults_passes(provider, fields):
    assert fields.items() <= screen(provider, fields, agent=True).body.items()


def test_vercels_path_header_and_tool_field_pass():
    headers = {"anthropic-beta": "fine-grained-tool-streaming-2025-05-14, structured-outputs-2025-11-13"}
    tools = [{"name": "f", "input_schema": {}, "eager_input_streaming": True}]
    granted = screen("anthropic", {"tools": tools}, target="/messages", headers=headers, agent=True)
    assert (granted.path, granted.headers) == ("/v1/messages", headers)
    assert "path is not granted" in refusal("anthropic", target="/messages")


# Audio, another model's work, and what belongs to the account rather than to the agent.
@pytest.mark.parametrize(
    ("wire", "fields", "left_to_the_row"),
    [
        (
            "anthropic",
            message_create_params.MessageCreateParamsBase.__annotations__,
            {"diagnostics", "user_profile_id", "workspace_id"},
        ),
        ("chat", completion_create_params.CompletionCreateParamsBase.__annotations__, {"audio", "moderation"}),
        (
            "responses",
            response_create_params.ResponseCreateParamsBase.__annotations__,
            {"access_programs", "moderation", "storage_routing"},
        ),
    ],
)
def test_every_field_of_an_sdks_request_is_decided(wire, fields, left_to_the_row):
    unlisted = set(fields) - set(WIRES[wire].for_agents().shape)
    assert {name for name in unlisted if not WIRES[wire].forbids(name) and not is_costly(name)} == left_to_the_row


def test_every_tool_of_geminis_sdk_but_functions_is_forbidden():
    allowed = [name for name in gemini_types.Tool.model_fields if not WIRES["gemini"].forbids(f"tools.{name}")]
    assert allowed == ["function_declarations"]


UNKNOWN = [
    ("openrouter", {"top_z": 1}, "top_z"),
    ("openrouter", {"messages": [{"role": "user", "content": "a", "mood": "calm"}]}, "messages.mood"),
    ("openai", {"reasoning": {"depth": {"level": 3}}}, "reasoning.depth"),
    ("anthropic", {"tools": [{"name": "f", "colour": "red"}]}, "tools.colour"),
    ("gemini", {"generationConfig": {"topZ": 1}}, "generationConfig.topZ"),
]


@pytest.mark.parametrize("agent", [False, True])
@pytest.mark.parametrize(("provider", "fields", "path"), UNKNOWN)
def test_an_unknown_field_is_named_and_allow_fields_admits_it(provider, fields, path, agent):
    assert f"allow_fields=['{path}']" in refusal(provider, fields, agent=agent, cause="unknown-field")
    row = Model("a", provider, ["m"], allow_fields=[path])
    assert fields.items() <= screen(provider, fields, agent=agent, allow=row.allow_fields).body.items()


def test_a_path_admits_its_own_field_and_no_other():
    allow = ["template.think"]
    assert screen("openrouter", {"template": {"think": False}}, allow=allow).body["template"] == {"think": False}
    both = {"template": {"think": False, "other": 1}}
    assert "'template.other'" in refusal("openrouter", both, allow=allow, cause="unknown-field")


def test_an_unknown_beta_can_be_admitted_and_a_reaching_one_cannot():
    new, reaching = {"anthropic-beta": "new-2027-01-01"}, {"anthropic-beta": "new-2027-01-01,mcp-client-2025-11-20"}
    allow = ["headers.anthropic-beta.new-2027-01-01"]
    assert allow[0] in refusal("anthropic", headers=new, agent=True, cause="unknown-field")
    assert screen("anthropic", headers=new, agent=True, allow=allow).headers == new
    assert "mcp-client" in refusal("anthropic", headers=reaching, agent=True, allow=allow)


@pytest.mark.parametrize(
    ("provider", "fields", "path"),
    [
        ("openrouter", {"provider": {"order": ["a"], "allow_fallbacks": False}}, "provider"),
        ("openrouter", {"n": 2}, "n"),
        ("openai", {"service_tier": "flex"}, "service_tier"),
    ],
)
def test_a_field_that_changes_the_price_is_refused_until_the_row_asks(provider, fields, path):
    assert f"allow_fields has '{path}'" in refusal(provider, fields, agent=True)
    assert fields.items() <= screen(provider, fields, agent=True, allow=[path]).body.items()


@pytest.mark.parametrize(
    "fields",
    [
        {"extra": 1, "plugins": [{"id": "web"}]},
        {"extra": 1, "model": "other"},
        {"extra": {"deep": [{"image_url": {"url": URL}}]}},
        {"Tools": [{"type": "web_search"}]},
    ],
)
@pytest.mark.parametrize("allow", [[], ["extra", "tools"], ["extra.deep"]])
def test_an_unknown_or_admitted_field_hides_no_forbidden_one(fields, allow):
    assert "not granted" in refusal("openrouter", fields, agent=True, allow=allow)


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("anthropic", "mcp_servers"),
        ("anthropic", "messages.content.source.url"),
        ("anthropic", "headers.anthropic-beta.mcp-client-2025-11-20"),
        ("openai", "previous_response_id"),
        ("openai", "input.content.file_url"),
        ("openrouter", "plugins.id"),
        ("openrouter", "models"),
        ("openrouter", "Web_Search_Options"),
        ("gemini", "tools.googleSearch"),
        ("gemini", "contents.parts.fileData"),
    ],
)
def test_a_row_cannot_admit_a_field_that_reaches_the_network(provider, path):
    with pytest.raises(ValueError, match=f"{path}', which can make the provider reach the network"):
        Model("a", provider, ["m"], allow_fields=[path])


def test_nor_one_that_does_so_only_in_its_format(tmp_path):
    suite = write_suite(tmp_path, 'Model("a", "gemini", ["m"], allow_fields=["tools.aNewOne"])', {"locker": LOCKER})
    with pytest.raises(UsageError, match=r"models\.py:\d.*'tools\.aNewOne', which can make the provider reach"):
        run_in_process(tmp_path / "out", suite=suite, models=("a",))


def test_a_stored_spec_cannot_admit_one_either():
    assert "plugins" in refusal("openrouter", {"plugins": [{"id": "web"}]}, allow=["plugins"])


def test_an_unknown_field_is_the_cells_error_whatever_the_agent_does_next(tmp_path):
    class Upstream:
        free = True

        async def answer(self, request, to, clock, record, budget):
            record(Exchange(role=request.role, target=request.target))

    grant = Grant("tested", WIRES["chat"].for_agents(), "m", Upstream())
    gateway = Gateway([grant], Clock(60), Budget(1), Redactor([]), tmp_path / "log")
    target, sound = SOUND["openrouter"]

    async def ask_twice():
        for body in (sound | {"top_z": 1}, sound):
            data = json.dumps(body).encode()
            head = RequestHead(method="POST", target=target, headers={"authorization": grant.key}, length=len(data))
            await gateway.handle(head, data, Mock())

    asyncio.run(ask_twice())
    outcome = gateway.failure[1].outcome
    assert (outcome.cause, outcome.rule.status, gateway.refusals) == ("unknown-field", "error", [])
    assert "allow_fields=['top_z']" in outcome.reason
