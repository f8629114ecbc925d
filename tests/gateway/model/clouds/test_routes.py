"""On each route, the gateway turns what a maker's plain client sends into what its client for the cloud sends."""

import asyncio
import json
from datetime import UTC, datetime
from unittest import mock

import anthropic
import openai
import pytest
from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials

from harness import Model
from harness.errors import UsageError
from harness.gateway.model.providers import PROVIDERS
from tests.gateway.model.clouds.rig import AWS, CLAUDE, KEY, TokenService, endpoint_of, google_variables, send

pytestmark = pytest.mark.slow
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
# How a client describes itself, and what it can read
OWN_HEADERS = ("x-stainless-", "user-agent", "accept", "x-goog-api-client")
# The SDK sends the second once some other test has set up tracing.
UNSIGNED_HEADERS = ("connection", "traceparent")


def forwarded(server, plain, row, variables):
    """Return what the cloud's server gets when a cell sends the request that the `plain` server got."""
    asked, wire = plain.requests[-1], PROVIDERS[row.provider].wire.for_agents()
    path = wire.route(asked.url.raw_path.decode(), row.ids[0])
    headers = {name: value for name, value in asked.headers.items() if name in wire.headers}
    received = asyncio.run(send(endpoint_of(row, variables), path, json.loads(asked.content), headers=headers))
    assert (received.status, received.last.cause) == (200, None)
    return server.requests[-1]


def parts(request):
    headers = {
        name: value for name, value in request.headers.items() if not name.startswith(OWN_HEADERS + UNSIGNED_HEADERS)
    }
    del headers["content-length"]
    return request.method, request.url.raw_path, headers, json.loads(request.content)


def ask_claude(client, model, stream):
    headers = {"anthropic-beta": "effort-2025-11-24,pdfs-2024-09-25"}
    reply = client.messages.create(model=model, stream=stream, extra_headers=headers, **CLAUDE)
    assert list(reply)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ["eu.anthropic.claude-haiku-4-5-20251001-v1:0", ARN])
@pytest.mark.parametrize("signs", [False, True])
def test_claude_on_bedrock(provider, model, stream, signs):
    plain, cloud = provider("anthropic"), provider("anthropic", cloud="bedrock")
    names = ("aws_access_key", "aws_secret_key", "aws_session_token")
    given = dict(zip(names, AWS.values(), strict=False)) if signs else {"api_key": KEY}
    with mock.patch("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 2, tzinfo=UTC)):
        ask_claude(anthropic.Anthropic(base_url=plain.root, api_key=KEY), model, stream)
        ask_claude(anthropic.AnthropicBedrock(base_url=cloud.root, aws_region="eu-west-1", **given), model, stream)
        theirs = cloud.requests[-1]
        # A signature covers every header, so the row adds those by which the SDK describes itself.
        own = {name: value for name, value in theirs.headers.items() if name.startswith(OWN_HEADERS)}
        row = Model("m", "bedrock", [model], base_url=cloud.root, headers=own)
        ours = forwarded(cloud, plain, row, AWS if signs else {"AWS_BEARER_TOKEN_BEDROCK": KEY})
    assert ours is not theirs
    assert ("Signature=" in ours.headers["authorization"]) == signs
    assert (parts(ours), ours.content) == (parts(theirs), theirs.content)


@pytest.mark.parametrize("stream", [False, True])
def test_claude_on_vertex(provider, tmp_path, stream):
    tokens, model = TokenService(), "claude-haiku-4-5@20251001"
    plain, cloud = provider("anthropic"), provider("anthropic", cloud="vertex", intercept=tokens)
    ask_claude(anthropic.Anthropic(base_url=plain.root, api_key=KEY), model, stream)
    variables = google_variables(tmp_path, cloud) | {"ANTHROPIC_VERTEX_BASE_URL": f"{cloud.root}/v1"}
    ours = forwarded(cloud, plain, Model("m", "vertex", [model]), variables)
    place = {"base_url": f"{cloud.root}/v1", "region": "us-east5", "project_id": "shop"}
    ask_claude(anthropic.AnthropicVertex(access_token=tokens.given[0], **place), model, stream)
    assert parts(ours) == parts(cloud.requests[-1])


def ask_gemini(stream, url, **given):
    call = types.Part(
        function_call={"id": "1", "name": "look", "args": {}}, thought_signature=b"skip_thought_signature_validator"
    )
    result = types.Part(function_response={"id": "1", "name": "look", "response": {"output": "2"}})
    said = [("user", types.Part(text="Hi")), ("model", call), ("user", result)]
    look = types.FunctionDeclaration(name="look", description="Look.", parameters_json_schema={"type": "object"})
    request = {
        "model": "gemini-3.8-flash",
        "contents": [types.Content(role=role, parts=[part]) for role, part in said],
        "config": {
            "system_instruction": "Be brief.",
            "tools": [types.Tool(function_declarations=[look])],
            "thinking_config": {"thinking_level": "low"},
        },
    }
    with genai.Client(
        http_options={"base_url": url, "api_version": "v1beta1" if "vertexai" in given else "v1beta"}, **given
    ) as client:
        assert (
            list(client.models.generate_content_stream(**request))
            if stream
            else client.models.generate_content(**request)
        )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("by_key", [False, True])
def test_gemini_on_vertex(provider, tmp_path, stream, by_key):
    tokens = TokenService()
    plain, cloud = provider("gemini"), provider("gemini", cloud="vertex", intercept=tokens)
    ask_gemini(stream, plain.root, api_key=KEY)
    row = Model("m", "vertex", ["gemini-3.8-flash"], base_url=cloud.root)
    ours = forwarded(cloud, plain, row, {"GOOGLE_API_KEY": KEY} if by_key else google_variables(tmp_path, cloud))
    if by_key:
        ask_gemini(stream, cloud.root, vertexai=True, api_key=KEY)
    else:
        credentials = Credentials(tokens.given[0], quota_project_id="payer")
        ask_gemini(stream, cloud.root, vertexai=True, credentials=credentials, project="shop", location="us-east5")
    assert parts(ours) == parts(cloud.requests[-1])


@pytest.mark.parametrize("name", ["openai", "compatible"])
@pytest.mark.parametrize("version", ["", "2025-04-01-preview"])
@pytest.mark.parametrize("variable", ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
def test_openai_on_azure(provider, name, version, variable):
    def ask(client):
        if name == "openai":
            assert list(client.responses.create(model="ours", input=CLAUDE["messages"], store=False, stream=True))
        else:
            assert list(client.chat.completions.create(model="ours", messages=CLAUDE["messages"], stream=True))

    plain, cloud = provider(name), provider(name, cloud="azure")
    ask(openai.OpenAI(base_url=plain.url, api_key=KEY))
    variables = {variable: KEY, "AZURE_OPENAI_ENDPOINT": f"{cloud.root}/", "OPENAI_API_VERSION": version}
    ours = forwarded(cloud, plain, Model("m", name, ["ours"], cloud="azure"), variables)
    if version:
        given = {"api_key" if variable.endswith("KEY") else "azure_ad_token": KEY}
        ask(openai.AzureOpenAI(azure_endpoint=cloud.root, api_version=version, **given))
    else:
        ask(openai.OpenAI(base_url=f"{cloud.root}/openai/v1/", api_key=KEY))
    assert parts(ours) == parts(cloud.requests[-1])


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west4"])
def test_vertex_has_the_sdks_address_for_each_kind_of_region(region):
    row = Model("m", "vertex", ["claude-sonnet-5-5"], key_variable="TOKEN")
    ours = endpoint_of(row, {"TOKEN": KEY, "CLOUD_ML_REGION": region, "ANTHROPIC_VERTEX_PROJECT_ID": "shop"})
    assert f"{ours.url}/v1/" == anthropic.AnthropicVertex(region=region, project_id="shop", access_token=KEY).base_url


def test_bedrock_has_the_sdks_address_and_signs_for_the_region_of_a_base_url():
    theirs = anthropic.AnthropicBedrock(aws_region="eu-west-1", api_key=KEY)
    assert endpoint_of(Model("m", "bedrock", ["m"]), AWS).url == str(theirs.base_url).rstrip("/")
    private = "https://vpce-1.bedrock-runtime.us-east-2.vpce.amazonaws.com"
    assert endpoint_of(Model("m", "bedrock", ["m"], base_url=private), AWS).region == "us-east-2"


@pytest.mark.parametrize("end", ["", "/", "/openai/v1/", "/openai/deployments/ours/chat/completions?api-version=1"])
def test_azures_endpoint_may_be_pasted_with_a_route(end):
    variables = {"AZURE_OPENAI_ENDPOINT": f" https://openai.example{end}", "AZURE_OPENAI_API_KEY": KEY}
    assert endpoint_of(Model("m", "azure", ["ours"]), variables).url == "https://openai.example"


@pytest.mark.parametrize("region", ["US East (Ohio)", "example.com/"])
def test_a_region_that_is_no_id_is_refused(region):
    with pytest.raises(UsageError, match="AWS_REGION must be an id"):
        endpoint_of(Model("m", "bedrock", ["m"]), AWS | {"AWS_REGION": region})
