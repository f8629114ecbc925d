"""A cloud's streams, errors and prices."""

import base64
import gzip
import json

import httpx
import pytest
from botocore.eventstream import EventStreamBuffer

from harness import Model
from harness.gateway.model.clouds.event_stream import CONTENT_TYPE, as_server_events, chunk_frame, frame
from harness.gateway.model.control import Control, idle
from harness.gateway.sse import ServerEvent
from harness.gateway.wires.usage import Usage
from tests.gateway.model.clouds.rig import CLAUDE, KEY, endpoint_of, send
from tests.gateway.wire import in_turn, run
from tests.recorded import FOLDER, needs_recordings

VARIABLES = {"TOKEN": KEY, "AWS_REGION": "eu-west-1", "CLOUD_ML_REGION": "eu", "GOOGLE_CLOUD_PROJECT": "shop"}
STREAMED = CLAUDE | {"model": "claude", "stream": True}


def endpoint(cloud, model="claude", **variables):
    return endpoint_of(Model("m", cloud, [model], key_variable="TOKEN", base_url="http://mock"), VARIABLES | variables)


def ask(cloud, handler, body=STREAMED):
    return run(send(endpoint(cloud), "/v1/messages", body, handler=handler))


def binary(*frames):
    return lambda: httpx.Response(200, headers={"content-type": CONTENT_TYPE}, content=b"".join(frames))


START, BLOCK, STOP = (
    chunk_frame(json.dumps(event))
    for event in (
        {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hello"}},
        {"type": "message_stop"},
    )
)


def exception(kind):
    return frame({":message-type": "exception", ":exception-type": kind}, b'{"message": "Not now."}')


@needs_recordings
def test_each_recorded_stream_is_read_as_botocore_reads_it_wherever_it_is_split():
    async def read(stream, size):
        async def pieces():
            for start in range(0, len(stream), size):
                yield stream[start : start + size]

        return [ServerEvent.parse(raw.decode()).data async for raw in as_server_events(pieces())]

    with gzip.open(FOLDER / "corpus/bedrock-claude.jsonl.gz", "rt") as file:
        streams = [base64.b64decode(line["body_base64"]) for line in map(json.loads, file) if "body_base64" in line]
    assert streams
    for stream in streams:
        buffer = EventStreamBuffer()
        buffer.add_data(stream)
        events = [json.loads(base64.b64decode(json.loads(message.payload)["bytes"])) for message in buffer]
        for size in (1, 7, len(stream)):
            assert run(read(stream, size)) == events


def test_a_stream_that_is_damaged_or_cut_at_any_byte_is_never_an_answer():
    whole = START + BLOCK + STOP
    for place in range(0, len(whole), 11):
        for stream in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            assert ask("bedrock", in_turn(binary(stream))).last.cause in ("outage", "cut-stream")


def test_throttling_inside_a_stream_is_waited_out_unless_the_answer_has_begun():
    throttled = exception("throttlingException")
    received = ask("bedrock", in_turn(binary(START, throttled), binary(START, BLOCK, STOP)))
    assert [exchange.cause for exchange in received.exchanges] == ["rate-limit", None]
    assert received.text.count("event: message_start") == 1
    assert ask("bedrock", in_turn(binary(START, BLOCK, throttled))).last.cause == "cut-stream"
    assert ask("bedrock", in_turn(binary(exception("modelStreamErrorException")))).last.cause == "outage"


def google(status, name, message):
    return status, "", {"error": {"code": status, "status": name, "message": message}}


def aws(status, name, message):
    return status, f"{name}:http://internal.example/", {"message": message}


def azure(status, code, message):
    return status, "", {"error": {"code": code, "message": message}}


ERRORS = [
    ("bedrock", aws(429, "ThrottlingException", "Too many requests, please wait."), "rate-limit", "quota in eu-west-1"),
    ("bedrock", aws(400, "ServiceQuotaExceededException", "Over the quota."), "rate-limit", "quota"),
    ("bedrock", aws(429, "ThrottlingException", "Too many tokens per day, please wait."), "no-credit", "daily"),
    ("bedrock", aws(403, "AccessDeniedException", "You don't have access to the model."), "account-fault", "enable"),
    (
        "bedrock",
        aws(404, "ResourceNotFoundException", "Model use case details have not been submitted."),
        "account-fault",
        "enable",
    ),
    (
        "bedrock",
        aws(400, "ValidationException", "The provided model identifier is invalid."),
        "unknown-model",
        "AWS_REGION",
    ),
    (
        "bedrock",
        aws(400, "ValidationException", "Invocation with on-demand throughput isn't supported."),
        "unknown-model",
        "profile",
    ),
    (
        "bedrock",
        aws(403, "InvalidSignatureException", "Credential should be scoped to a valid region."),
        "unknown-model",
        "AWS_REGION",
    ),
    (
        "bedrock",
        aws(403, "ExpiredTokenException", "The security token included in the request is expired"),
        "signed-out",
        "sign in again",
    ),
    ("bedrock", aws(403, "AccessDeniedException", "Bearer Token has expired"), "signed-out", "sign in again"),
    ("bedrock", aws(403, "InvalidSignatureException", "Signature expired: 20260101T000000Z"), "account-fault", "clock"),
    ("bedrock", aws(403, "AccessDeniedException", "Please make sure your API Key is valid."), "bad-key", "TOKEN"),
    ("bedrock", aws(403, "UnrecognizedClientException", "The security token is invalid."), "bad-key", "eu-west-1"),
    ("bedrock", aws(400, "ValidationException", "Input is too long for requested model."), "rejected-request", ""),
    ("bedrock", aws(400, "ValidationException", "tools.0.name: 'key_expired AccessDenied'"), "rejected-request", ""),
    (
        "bedrock",
        (
            200,
            "",
            {
                "type": "message",
                "content": [],
                "stop_reason": "end_turn",
                "amazon-bedrock-guardrailAction": "INTERVENED",
            },
        ),
        "filtered",
        "filter",
    ),
    ("vertex", google(429, "RESOURCE_EXHAUSTED", "Quota exceeded for requests_per_base_model."), "rate-limit", "quota"),
    (
        "vertex",
        google(403, "PERMISSION_DENIED", "Vertex AI API has not been used in project 1."),
        "account-fault",
        "enable",
    ),
    (
        "vertex",
        google(404, "NOT_FOUND", "Publisher Model `m` was not found or your project does not have access."),
        "unknown-model",
        "Model Garden",
    ),
    (
        "vertex",
        google(400, "FAILED_PRECONDITION", "Publisher Model `m` is not servable in region eu."),
        "unknown-model",
        "CLOUD_ML_REGION",
    ),
    ("vertex", (404, "", "<!DOCTYPE html><title>Error 404</title>"), "unknown-model", "CLOUD_ML_REGION"),
    ("vertex", google(401, "UNAUTHENTICATED", "ACCESS_TOKEN_EXPIRED"), "signed-out", "sign in again"),
    ("vertex", (200, "", {"promptFeedback": {"blockReason": "MODEL_ARMOR"}}), "filtered", "Model Armor"),
    ("azure", azure(429, "429", "Exceeded token rate limit. Please retry after 6 seconds."), "rate-limit", "quota"),
    (
        "azure",
        azure(404, "DeploymentNotFound", "The API deployment does not exist."),
        "unknown-model",
        "deployment's name",
    ),
    ("azure", azure(401, "PermissionDenied", "The principal lacks the required data action."), "account-fault", "role"),
    (
        "azure",
        azure(401, "401", "Access denied due to invalid subscription key or wrong API endpoint."),
        "bad-key",
        "region",
    ),
    (
        "azure",
        azure(
            401,
            "401",
            "Access token is missing, invalid, audience is incorrect, or have expired.",
        ),
        "signed-out",
        "sign in again",
    ),
    (
        "azure",
        azure(400, "content_filter", "The response was filtered due to the prompt."),
        "filtered",
        "filter is off",
    ),
]


@pytest.mark.parametrize(("cloud", "error", "cause", "fix"), ERRORS)
def test_each_error_has_its_cause_and_its_fix(cloud, error, cause, fix):
    status, kind, body = error
    text = body if isinstance(body, str) else json.dumps(body)
    received = ask(
        cloud, lambda _: httpx.Response(status, headers={"x-amzn-errortype": kind}, text=text), CLAUDE | {"model": "m"}
    )
    assert (received.status, received.last.cause) == (402, cause)
    assert fix in received.last.reason


def test_a_cache_point_that_the_cloud_refuses_moves_to_the_last_block():
    sent, control, bedrock = [], Control("anthropic", idle, "bedrock"), endpoint("bedrock")

    def answer(request):
        sent.append(json.loads(request.content))
        if "cache_control" in sent[-1]:
            return httpx.Response(400, json={"message": "cache_control: Extra inputs are not permitted"})
        return control(request)

    mark = {"cache_control": {"type": "ephemeral"}}
    for _ in range(2):
        assert run(send(bedrock, "/v1/messages", STREAMED | mark, handler=answer)).status == 200
    assert ["cache_control" in body for body in sent] == [True, False, False]
    assert sent[-1]["messages"][0]["content"] == [{"type": "text", "text": "Grüß dich"} | mark]


@pytest.mark.parametrize(
    ("cloud", "model", "region", "answered", "dollars"),
    [
        ("bedrock", "global.anthropic.claude-sonnet-4-5-20250929-v1:0", "", "claude-sonnet-4-5-20250929", 3),
        ("bedrock", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "", "", 3.3),
        (
            "bedrock",
            "arn:aws:bedrock:eu-west-1:1:application-inference-profile/a",
            "",
            "claude-sonnet-4-5-20250929",
            3.3,
        ),
        ("vertex", "claude-sonnet-4-5@20250929", "global", "", 3),
        ("vertex", "claude-sonnet-4-5@20250929", "us-east5", "", 3.3),
        ("vertex", "claude-sonnet-4@20250514", "us-east5", "", 3),
        ("azure", "ours", "", "gpt-4.1-2025-04-14", 2),
        ("azure", "gpt-4.1", "", "gpt-4.1-mini-2025-04-14", 0.4),
    ],
)
def test_a_million_tokens_cost_what_that_cloud_charges(cloud, model, region, answered, dollars):
    tariff = endpoint(cloud, model, CLOUD_ML_REGION=region).tariff(model, None)
    assert tariff.cost(Usage(1000, 0, model=answered)) * 1000 == pytest.approx(dollars)
