"""What would make a provider reach the network, use stored state, or change the model or the price."""

import json

import pytest

from harness.contract.frames import MAX_REQUEST_BYTES, RequestHead
from harness.contract.outcomes import Fault
from harness.gateway.model.grants import Grant
from harness.gateway.model.providers import PROVIDERS

URL = "https://example.invalid/a"
INLINE = "data:image/png;base64,AAAA"
GEMINI_PATH = "/v1beta/models/m:generateContent"
SOUND = {
    "anthropic": ("/v1/messages", {"model": "m", "max_tokens": 1, "messages": []}),
    "openai": ("/v1/responses", {"model": "m", "store": False, "input": []}),
    "gemini": (GEMINI_PATH, {"contents": []}),
    "openrouter": ("/v1/chat/completions", {"model": "m", "messages": []}),
}


def screen(provider, fields=None, *, target=None, method="POST", headers=None, data=None, agent=False, allow=()):
    path, body = SOUND[provider]
    data = data or json.dumps(body | (fields or {})).encode()
    head = RequestHead(method=method, target=target or path, headers=headers or {}, length=len(data))
    wire = PROVIDERS[provider].wire.for_agents() if agent else PROVIDERS[provider].wire
    return Grant("tested", wire, "m", None, allow_fields=allow).screen(head, data)


def refusal(*given, cause="refused", **how):
    with pytest.raises(Fault) as caught:
        screen(*given, **how)
    assert caught.value.outcome.cause == cause
    return str(caught.value)


# Naming a screened field in `allow_fields` does not lift the screening of what it holds.
SCREENED = ["tools", "tools.type", "messages", "messages.content", "input", "contents", "contents.parts"]
CLIENTS = [{}, {"agent": True}, {"allow": SCREENED}, {"agent": True, "allow": SCREENED}]
CHAT_FIELDS = {"web_search_options": {}, "n": 2, "service_tier": "priority"}
FIELDS = {
    "anthropic": {
        "mcp_servers": [{"type": "url", "url": URL}],
        "container": "c",
        "fallbacks": [{"model": "other"}],
        "speed": "fast",
        "service_tier": "auto",
        "inference_geo": "us",
    },
    "openai": {
        "prompt": {"id": "p"},
        "conversation": "c",
        "previous_response_id": "r",
        "background": True,
        "service_tier": "priority",
        "reasoning": {"mode": "pro"},
        "store": True,
    },
    "gemini": {
        "cachedContent": "c",
        "cached_content": "c",
        "serviceTier": "priority",
        "service_tier": "priority",
        "generationConfig": {"candidateCount": 2},
        "generation_config": {"candidate_count": 2},
        "model": "models/other",
    },
    "openrouter": CHAT_FIELDS | {"plugins": [{"id": "web"}], "preset": "p", "models": ["other"], "provider": {}},
}


@pytest.mark.parametrize(("provider", "field"), [(name, field) for name in FIELDS for field in FIELDS[name]])
def test_a_field(provider, field):
    assert field in refusal(provider, {field: FIELDS[provider][field]})
    if field != "store":  # an agent may leave its replies with the provider, but cannot refer to them
        assert field in refusal(provider, {field: FIELDS[provider][field]}, agent=True)


FUNCTIONS = {
    "anthropic": {"name": "f", "input_schema": {"type": "object"}},
    "openai": {"type": "function", "name": "f", "parameters": {}},
    "gemini": {"functionDeclarations": [{"name": "f"}]},
    "openrouter": {"type": "function", "function": {"name": "f"}},
}
TOOL_TYPES = {
    "anthropic": ["web_search_20250305", "web_fetch_20250910", "code_execution_20250825", "mcp_toolset", ""],
    "openai": ["web_search", "file_search", "mcp", "code_interpreter", "image_generation", None],
    "openrouter": ["openrouter:web_search", "connector", "web_search", None, ["function"]],
}
TOOLS = [(name, FUNCTIONS[name] | {"type": kind}) for name in TOOL_TYPES for kind in TOOL_TYPES[name]]
TOOLS += [
    ("gemini", FUNCTIONS["gemini"] | {key: {}})
    for key in ("googleSearch", "google_search", "urlContext", "url_context", "codeExecution", "fileSearch", "aNewOne")
]


@pytest.mark.parametrize(("provider", "tool"), TOOLS)
def test_a_tool_that_the_provider_would_run(provider, tool):
    for client in CLIENTS:
        assert "tools[1]" in refusal(provider, {"tools": [FUNCTIONS[provider], tool]}, **client)


# Each wire's places for content: in a message, and in a tool's result.
PLACES = {
    "anthropic": [
        lambda part: {"messages": [{"role": "user", "content": [part]}]},
        lambda part: {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [part]}]}]},
    ],
    "openai": [
        lambda part: {"input": [{"role": "user", "content": [part]}]},
        lambda part: {"input": [{"type": "function_call_output", "call_id": "c", "output": [part]}]},
    ],
    "gemini": [
        lambda part: {"contents": [{"parts": [part]}]},
        lambda part: {"systemInstruction": {"parts": [part]}},
        lambda part: {"contents": [{"parts": [{"functionResponse": {"name": "f", "parts": [part]}}]}]},
        lambda part: {"contents": [{"parts": [{"function_response": {"name": "f", "parts": [part]}}]}]},
    ],
    "openrouter": [
        lambda part: {"messages": [{"role": "user", "content": [part]}]},
        lambda part: {"messages": [{"role": "tool", "content": [part]}]},
    ],
}
IMAGES = {
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
    "openai": {"type": "input_image", "image_url": INLINE},
    "gemini": {"inline_data": {"mimeType": "image/png", "data": "AAAA"}},
    "openrouter": {"type": "image_url", "image_url": {"url": INLINE}},
}
FETCHED = {
    "anthropic": [
        {"type": kind, "source": source}
        for kind in ("image", "document")
        for source in ({"type": "url", "url": URL}, {"type": "file", "file_id": "f"}, {"type": "base64", "url": URL})
    ],
    "openai": [
        {"type": "input_image", "image_url": URL},
        {"type": "input_image", "image_url": f"{URL}?{INLINE}"},
        {"type": "input_image", "file_id": "f"},
        {"type": "input_file", "file_url": URL},
        {"type": "input_file", "file_id": "f"},
    ],
    "gemini": [{"fileData": {"fileUri": URL}}, {"file_data": {"file_uri": URL}}],
    "openrouter": [
        {"type": "image_url", "image_url": {"url": URL}},
        {"type": "image_url", "image_url": URL},
        {"type": "file", "file": {"file_data": URL}},
        {"type": "document_url", "document_url": URL},
        {"type": "video_url", "video_url": {"url": URL}},
    ],
}


@pytest.mark.parametrize(("provider", "part"), [(name, part) for name in FETCHED for part in FETCHED[name]])
def test_content_that_the_provider_would_fetch(provider, part):
    for place in PLACES[provider]:
        for client in CLIENTS:
            assert "not granted" in refusal(provider, place(part), **client)


@pytest.mark.parametrize("provider", SOUND)
def test_the_same_requests_pass_with_inline_content_and_a_function(provider):
    for place in PLACES[provider]:
        fields = place(IMAGES[provider]) | {"tools": [FUNCTIONS[provider]]}
        assert screen(provider, fields).body == SOUND[provider][1] | fields


@pytest.mark.parametrize("item", [{"type": "item_reference", "id": "i"}, {"id": "i"}, {"id": "i", "type": None}])
def test_a_reference_to_a_stored_item(item):
    assert "reference" in refusal("openai", {"input": [item]})


@pytest.mark.parametrize("store", [None, 0])
def test_storing_by_default(store):
    assert "`store` is not false" in refusal("openai", {"store": store})


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openrouter"])
@pytest.mark.parametrize("model", ["other", "m:online", "m@preset/p", "M", None])
def test_another_model(provider, model):
    assert "the model" in refusal(provider, {"model": model})


def test_a_field_given_twice_is_screened_as_it_is_sent_on():
    assert "the model" in refusal("anthropic", data=b'{"model": "m", "model": "other"}')
    assert screen("anthropic", data=b'{"model": "other", "model": "m"}').body == {"model": "m"}


@pytest.mark.parametrize("provider", SOUND)
def test_another_path_or_method(provider):
    path = SOUND[provider][0]
    others = [other for other, _ in SOUND.values() if other != path]
    others += ["/api/pull", "/api/experimental/web_fetch", "/v1/files", GEMINI_PATH.replace("/m:", "/other:")]
    for target in [*others, f"{path}/../files", f"{path}?key=k", f"https://example.invalid{path}"]:
        assert "path is not granted" in refusal(provider, target=target)
    assert "path is not granted" in refusal(provider, method="GET")


@pytest.mark.parametrize("provider", SOUND)
def test_other_headers_are_dropped(provider):
    headers = dict.fromkeys(["anthropic-beta", "host", "openai-project", "x-goog-user-project", "x-api-key"], "x")
    if provider == "anthropic":  # Conch asks for one beta, so any other is refused
        assert "anthropic-beta.x" in refusal(
            provider, headers={"anthropic-beta": headers.pop("anthropic-beta")}, cause="unknown-field"
        )
    assert screen(provider, headers=headers).headers == {}


def test_a_header_cannot_carry_another():
    assert "plain text" in refusal("anthropic", headers={"anthropic-version": "1\r\nanthropic-beta: x"})


@pytest.mark.parametrize("provider", SOUND)
def test_a_body_past_the_limits(provider):
    for data in (b"{", b'{"a": 1e999}', b"[" * 70 + b"]" * 70, b"[" * 10_000, bytes(MAX_REQUEST_BYTES + 1)):
        assert "limit" in refusal(provider, data=data, cause="broke-limit")
    assert "not a JSON object" in refusal(provider, data=b"[]")


@pytest.mark.parametrize("version", ["v1", "v1beta"])
def test_gemini_is_asked_on_v1beta_whichever_version_an_agent_names(version):
    assert screen("gemini", agent=True, target=f"/{version}/models/m:generateContent").path == GEMINI_PATH


@pytest.mark.parametrize(
    ("provider", "settings"),
    [
        ("anthropic", {"temperature": 0, "output_config": {"effort": "high"}, "max_tokens": 9}),
        ("openai", {"temperature": 0.5, "reasoning": {"effort": "high"}, "max_output_tokens": 9}),
        ("gemini", {"generationConfig": {"temperature": 0, "thinkingConfig": {"thinking_level": "HIGH"}}}),
        ("openrouter", {"temperature": 0, "reasoning_effort": "high", "max_completion_tokens": 9}),
    ],
)
def test_a_rows_settings_pass(provider, settings):
    assert settings.items() <= screen(provider, settings).body.items()
