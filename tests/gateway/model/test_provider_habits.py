"""What real providers do beyond the plain case, from the provider's bytes to the cause, the tokens and the cost."""

import json

import httpx
import pytest

from conch.events import Stopped
from conch.history import UserMessage
from harness import Price
from harness.gateway.model.catalogue import NoCatalogue, listed_models
from harness.gateway.model.money import Budget
from tests.gateway.cell import engine_of, gateway_for, relayed
from tests.gateway.wire import STOP, error, forward, forwarder, in_turn, run, words
from tests.support import sse, streamed

BEGUN = {"type": "response.output_item.added", "item": {"type": "message", "content": []}}


def whole(**reply):
    return lambda: httpx.Response(200, json=reply)


def causes(provider, response):
    return [one.cause for one in forward(provider, response).exchanges if not one.probe]


@pytest.fixture
def converse(tmp_path):
    """Conch's engine asks through the gateway, once for each response. Gives the replies and the charges."""

    async def ask(provider, responses):
        gateway = gateway_for(forwarder(provider, in_turn(*responses)), Budget(9), tmp_path / "log")
        history = []
        try:
            for _ in responses:
                history.append(UserMessage("Hi"))
                history.append(await engine_of(provider).complete("", history, []))
        except Stopped as stopped:
            return gateway.failure or stopped.cause, gateway.charges
        return [reply.text for reply in history[1::2]], gateway.charges

    with relayed():
        yield lambda provider, *responses: run(ask(provider, responses))


@pytest.mark.parametrize("code", ["misalignment_policy_violation", "bio_policy", "cyber_policy"])
def test_a_safety_policy_fails_that_cell_alone_with_no_retry(code):
    failed = {"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": "No."}}}
    flat = {"type": "error", "code": code, "message": "No."}
    assert causes("openai", error(403, code=code, message="No.")) == ["rejected-request"]
    for events in ([failed], [BEGUN, failed], [BEGUN, flat]):
        assert causes("openai", lambda events=events: streamed(sse(*events))) == ["rejected-request"]


@pytest.mark.parametrize(
    ("status", "fields", "cause"),
    [
        (403, {"message": "Request blocked: prompt injection patterns detected"}, "rejected-request"),
        (403, {"message": "Key limit exceeded (total limit)."}, "no-credit"),
        (403, {"message": "No.", "metadata": {"limit_source": "openrouter_guardrail_budget"}}, "no-credit"),
        (403, {"message": "Forbidden"}, "bad-key"),
        (400, {"message": "Incorrect API key provided."}, "bad-key"),
        (400, {"message": "Model not found: grok-9"}, "unknown-model"),
        (400, {"message": "The supported API model names are a or b, but you passed c."}, "unknown-model"),
        (500, {"message": "tools param requires --jinja flag"}, "account-fault"),
        (500, {"message": "image input is not supported - hint: you may need to provide the mmproj"}, "account-fault"),
        (400, {"message": "tool call mode unavailable on this deployment"}, "unexplained-refusal"),
        (400, {"message": "Tool calling is not enabled here."}, "unexplained-refusal"),
        (400, {"message": "Too many input tokens"}, "rejected-request"),
        (
            400,
            {"message": "This model's maximum prompt length is 131072 but the request has more."},
            "rejected-request",
        ),
        (400, {"message": "Your tier cannot do that.", "code": "context_length_exceeded"}, "rejected-request"),
    ],
)
def test_an_error_has_its_cause_after_one_try(status, fields, cause):
    upstream = in_turn(error(status, **fields), lambda: streamed(sse(words("OK"), STOP)))
    assert [one.cause for one in forward("openrouter", lambda: upstream(None)).exchanges if not one.probe] == [cause]


def test_a_stream_that_only_says_done_is_an_answer(converse):
    assert converse("compatible", lambda: streamed(sse(words("Hello"), "[DONE]")))[0] == ["Hello"]
    assert set(causes("compatible", lambda: streamed(sse("[DONE]")))) == {"outage"}


LENGTH = {"choices": [{"delta": {"content": "The"}, "finish_reason": "length"}]}
LIMIT = {"error": {"code": 400, "message": "Token limit reached"}, "usage": STOP["usage"]}
FILTERED = {"choices": [{"finish_reason": "content_filter"}], "usage": STOP["usage"]}


@pytest.mark.parametrize(
    "response",
    [lambda: streamed(sse(LENGTH, LIMIT, "[DONE]")), lambda: streamed(sse(LENGTH | LIMIT)), whole(**FILTERED)],
)
def test_a_reply_that_is_cut_off_or_withheld_is_the_models_miss_and_keeps_its_tokens(converse, response):
    ended, [charge] = converse("openrouter", response)
    assert (ended, charge.tokens.input, charge.tokens.output) == ("bad-reply", 1000, 100)


def test_a_broken_schema_runs_no_call(converse):
    call = {"type": "tool_use", "id": "a", "name": "pay", "input": {}}
    reply = whole(type="message", role="assistant", content=[call], stop_reason="schema_enforcement_failed")
    assert converse("anthropic", reply)[0] == "bad-reply"


def anthropic_stream(*texts):
    opening = {"type": "message", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}
    return [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": one}} for one in texts),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]


def gemini_stream(*texts):
    chunks = [{"candidates": [{"content": {"parts": [{"text": text}]}}]} for text in texts]
    return [*chunks, {"candidates": [{"finishReason": "STOP"}]}]


STREAMS = {
    "anthropic": anthropic_stream,
    "gemini": gemini_stream,
    "deepseek": lambda *texts: [*map(words, texts), STOP],
}


@pytest.mark.parametrize("provider", STREAMS)
@pytest.mark.parametrize(
    ("pieces", "text"), [(["Hi \ud83d", "\ude00!"], "Hi \U0001f600!"), (["a\ud83db", "\udc00c"], "a\ufffdb\ufffdc")]
)
def test_half_of_a_surrogate_pair_breaks_neither_this_turn_nor_the_next(converse, provider, pieces, text):
    def response():
        return streamed("".join(f"data: {json.dumps(event)}\n\n" for event in STREAMS[provider](*pieces)))

    assert converse(provider, response, response)[0] == [text, text]


def test_thinking_that_only_the_total_shows_is_counted():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 515}
    assert forward("compatible", lambda: streamed(sse(words("Hi"), STOP | {"usage": usage}))).last.tokens.output == 505


def test_tokens_that_were_both_written_to_the_cache_and_read_are_counted():
    usage = STOP["usage"] | {"prompt_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 900}}
    assert forward("openrouter", lambda: streamed(sse(words("Hi"), STOP | {"usage": usage}))).last.tokens.cached == 900


def cache_write(**more):
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 100_000, **more}
    return whole(type="message", content=[], stop_reason="end_turn", usage=usage)


HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
COUNTS = {"input_tokens": 100_000, "output_tokens": 10_000}
PRIORITY = whole(object="response", status="completed", service_tier="priority", usage=COUNTS)


def mistral(model):
    return whole(model=model, choices=[{"message": {"content": "Hi"}}], usage=COUNTS)


@pytest.mark.parametrize(
    ("provider", "model", "price", "response", "usd"),
    [
        ("openai", "gpt-6.2-sol", None, PRIORITY, 0.60),
        ("anthropic", "claude-sonnet-5-5", None, cache_write(**HOUR), 0.40),
        ("anthropic", "m", Price(2, 10), cache_write(), 0.25),
        ("anthropic", "m", Price(2, 10), cache_write(**HOUR), 0.40),
        ("anthropic", "m", Price(2, 10, cache_write=3), cache_write(), 0.30),
        ("mistral", "mistral-large-latest", None, mistral("mistral-large-latest"), 0.09),
        ("mistral", "mistral-large-latest", None, mistral("mistral-large-2512"), 0.065),
    ],
)
def test_a_request_is_priced_as_it_was_served(provider, model, price, response, usd):
    assert forward(provider, response, model=model, price=price).last.cost_usd == pytest.approx(usd, abs=0.002)


@pytest.mark.parametrize("status", [200, 401, 404])
def test_openrouters_key_is_checked_although_its_list_needs_none(status):
    def answer(request):
        if request.url.path == "/key":
            return httpx.Response(status, json={"error": {"message": "User not found."}})
        return httpx.Response(200, json={"data": [{"id": "m"}]})

    upstream = forwarder("openrouter", answer)
    try:
        assert (run(listed_models(upstream.client, upstream.endpoint)), status != 401) == ({"m"}, True)
    except NoCatalogue as refused:
        assert (status, "check OPENROUTER_API_KEY" in refused.account_fault) == (401, True)
