import asyncio
import os
from unittest.mock import Mock

import httpx
import pytest

from harness.errors import UsageError
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.model.sign_in import endpoint_of
from harness.plan.resolver import ModelResolver
from harness.suite.load import load_suite
from tests.support import logged, write_suite


def find(names, env, suite=None):
    async def resolve():
        resolver = ModelResolver(load_suite(suite), {"OLLAMA_HOST": os.environ["OLLAMA_HOST"]} | env)
        try:
            return await resolver.resolve(names)
        finally:
            await resolver.aclose()

    with logged() as warnings:
        return asyncio.run(resolve()), warnings


@pytest.mark.parametrize("env", [{}, {"ANTHROPIC_API_KEY": ""}, {"ANTHROPIC_API_KEY": " \n"}])
def test_no_key_is_a_skip(env):
    (claude, local), _ = find(["claude", "local"], env)
    assert claude.skipped == "ANTHROPIC_API_KEY is not set."
    assert "make local-model" in local.skipped


def test_a_renamed_model_falls_through_on_any_page(provider, monkeypatch):
    monkeypatch.setattr("genai_prices.calc_price", Mock(side_effect=LookupError))  # a new release may list the id

    def anthropic_pages(request):
        last = request.url.params.get("after_id") == "a"
        page = {"data": [{"id": "claude-sonnet-5-6" if last else "a"}], "has_more": not last, "last_id": "a"}
        return httpx.Response(200, json=page) if "anthropic-version" in request.headers else httpx.Response(400)

    def gemini_pages(request):
        if request.url.params.get("pageToken") == "2":
            return httpx.Response(200, json={"models": [{"name": "models/gemini-3.8-flash"}]})
        return httpx.Response(200, json={"models": [{"name": "models/gemini-4-hydrogen"}], "nextPageToken": "2"})

    env = provider("anthropic", intercept=anthropic_pages).env | provider("gemini", intercept=gemini_pages).env
    (claude, gemini, _), warnings = find(["claude", "gemini", "anthropic:in-no-price-list"], env)
    assert (claude.model_id, gemini.model_id) == ("claude-sonnet-5-6", "gemini-3.8-flash")
    assert (claude.partner.name, gemini.partner.name) == ("gemini", "reference")
    assert any("cost of anthropic:in-no-price-list is unknown" in warning for warning in warnings)
    assert "openai cannot be the partner of gemini, so reference is. OPENAI_API_KEY is not set." in warnings


def test_a_model_that_is_not_listed_is_a_skip(provider):
    env = provider("mistral").env | provider("ollama", models=["llama3:latest"]).env
    (mistral, local, pulled), _ = find(["mistral", "local", "ollama:llama3"], env)
    assert "mistral does not list mistral-medium-latest or" in mistral.skipped
    assert "ollama does not list conch-smollm3 or conch-smollm2" in local.skipped
    assert (pulled.skipped, pulled.row.context) == (None, 32768)


def test_ollamas_own_context_is_found_when_the_model_sets_none(provider):
    replies = {
        "/api/show": {},
        "/api/generate": {},
        "/api/ps": {"models": [{"name": "fake:latest", "context_length": 2048}]},
    }

    def native_api(request):
        return httpx.Response(200, json=replies[request.url.path]) if request.url.path in replies else None

    (model,), _ = find(["ollama:fake"], provider("ollama", intercept=native_api).env)
    assert model.row.context == 2048


def test_a_cell_is_told_a_context_only_if_its_row_states_one(provider, tmp_path):
    rows = 'Model("a", "mistral", ["fake"]), Model("b", "mistral", ["fake"], context=128_000)'
    models, _ = find(["a", "b"], provider("mistral").env, write_suite(tmp_path, rows))
    assert [model.for_cell("tested").context for model in models] == [None, 128_000]


def test_a_local_model_gets_no_helper_in_the_cloud(provider, tmp_path):
    rows = 'Model("here", "ollama", ["fake"], sees=False, describer="b", partner="b"), Model("b", "mistral", ["x"])'
    (here,), warnings = find(["here"], provider("ollama").env | provider("mistral").env, write_suite(tmp_path, rows))
    assert (here.describer, here.partner.name) == (None, "reference")
    assert "never sent to the cloud" in warnings[0]


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("box", "http://box:11434/v1"),
        (":99", "http://127.0.0.1:99/v1"),
        (" https://box/ ", "https://box/v1"),
        ("http://box:1/v1/", "http://box:1/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert endpoint_of(PROVIDERS["ollama"], {"OLLAMA_HOST": host}).url == url


@pytest.mark.parametrize("env", [{"OPENAI_API_KEY": "sk-secret\nmore"}, {"OPENAI_BASE_URL": "secret.example/v1"}])
def test_a_bad_setting_is_named_but_never_quoted(env):
    with pytest.raises(UsageError, match=next(iter(env))) as error:
        endpoint_of(PROVIDERS["openai"], env)
    assert "secret" not in str(error.value)
