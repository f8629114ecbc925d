import asyncio
import itertools
import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Price
from harness.gateway.clock import Clock
from harness.gateway.model.forward import TRIES
from harness.gateway.model.money import Tariff
from harness.gateway.redact import Redactor
from harness.gateway.sse import ServerEvent
from harness.gateway.wires import WIRES
from harness.gateway.wires.usage import Usage
from tests.gateway.wire import GOOD, KEY, STOP, Received, answer, ask, error, forward, forwarder, in_pieces, words
from tests.support import sse, streamed


def unreachable():
    raise httpx.ConnectError("refused")


@pytest.mark.parametrize(
    "failure",
    [
        error(429),
        error(503),
        unreachable,
        lambda: httpx.Response(200, html="<html>Gateway timeout</html>"),
        lambda: httpx.Response(200, json={"choices": None}),
        lambda: streamed(""),
        lambda: streamed(sse({"choices": [], "error": {"code": 502, "message": "upstream"}})),
        lambda: streamed(sse({"choices": [{"delta": {"role": "assistant", "content": ""}}]})),
        lambda: streamed(sse({"choices": "nonsense"})),
    ],
)
def test_a_passing_failure_is_retried_unseen(failure):
    received = forward("mistral", failure, answer, model="mistral-medium-latest")
    assert (received.status, received.text, received.ending) == (200, GOOD, "end")
    assert [one.retried for one in received.exchanges] == [True, False]
    assert [bool(one.cost_usd) and not one.cost_estimated for one in received.exchanges] == [False, True]


def test_anthropics_overload_inside_a_200_is_retried():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}
    overloaded = sse(start, {"type": "ping"}, {"type": "error", "error": {"type": "overloaded_error"}})
    whole = sse(start, {"type": "message_stop"})
    received = forward("anthropic", lambda: streamed(overloaded), lambda: streamed(whole))
    assert received.text == "".join(ServerEvent.of(one, one["type"]).raw for one in (start, {"type": "message_stop"}))


@pytest.mark.parametrize(
    ("failure", "cause", "tries"),
    [
        (error(500), "outage", TRIES),
        (error(429, {"retry-after": "3600"}), "rate-limit", 1),
        (error(429, type="insufficient_quota"), "no-credit", 1),
        (error(401), "bad-key", 1),
        (error(400, param="tools[0].function"), "rejected-request", 1),
    ],
)
def test_a_lasting_failure_reaches_the_cell_as_one(failure, cause, tries):
    received = forward("openrouter", failure)
    assert (received.last.cause, len(received.exchanges), received.last.retried) == (cause, tries, False)
    assert json.loads(received.text)["error"]["type"] == cause
    assert received.status >= 400


@pytest.mark.parametrize(
    "cut",
    [
        in_pieces(sse(words("The total is 1")), 9),
        in_pieces(sse(words("The total is 1")), 9, then=httpx.ReadError("reset")),
        in_pieces(sse(words("The total is 1"), {"error": {"code": 502}}, STOP), 9),
    ],
)
def test_a_stream_that_is_cut_is_no_answer_and_its_cost_is_an_estimate(cut):
    received = forward("mistral", cut, answer, model="mistral-medium-latest")
    assert (received.last.cause, received.ending, received.last.cost_estimated) == ("cut-stream", "abort", True)
    assert len(received.exchanges) == 1


@pytest.mark.parametrize(("error", "paid"), [(httpx.ConnectError("no"), False), (httpx.ReadTimeout("silent"), True)])
def test_a_request_that_may_have_been_served_is_charged_by_an_estimate(error, paid):
    received = forward("mistral", in_pieces("", 1, then=error), answer, model="mistral-medium-latest")
    assert (received.exchanges[0].cost_usd > 0, received.exchanges[0].cost_estimated) == (paid, paid)


@pytest.mark.parametrize("secret", ['pa"ss\\w0rd-123', "-----BEGIN\nKEY-é-----"])
def test_a_secret_is_removed_however_deep_in_json_it_is(secret):
    stored = json.dumps({"text": json.dumps({"secret": secret})}, ensure_ascii=False).encode()
    assert json.loads(json.loads(Redactor([secret]).data(stored))["text"]) == {"secret": "[key removed]"}


def test_a_stream_is_not_held_back():
    received = Received()

    async def slow():
        yield sse(words("first")).encode()
        assert "first" in received.text
        yield sse(STOP).encode()

    upstream = forwarder("openrouter", lambda request: streamed(slow()))
    asyncio.run(ask(upstream, received=received))
    assert received.ending == "end"


def test_a_stream_stays_one_in_any_letter_case():
    reply = httpx.Response(200, headers={"content-type": "Text/Event-Stream"}, text=sse(words("a"), STOP))
    received = forward("ollama", lambda: reply)
    assert received.content_type == received.last.content_type == "text/event-stream"


def test_a_stopped_clock_does_not_run(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("harness.gateway.clock.time.monotonic", lambda: now[0])
    clock = Clock(60)
    now[0] += 10
    with clock.stopped(refund=4):
        now[0] += 500
    assert (clock.used, clock.left) == (6, 54)


def test_the_real_key_is_added():
    sent = []
    for provider in ("openrouter", "gemini"):
        asyncio.run(ask(forwarder(provider, lambda request: sent.append(request.headers) or error(401)())))
    assert (sent[0]["authorization"], sent[1]["x-goog-api-key"]) == (f"Bearer {KEY}", KEY)


def everything_seen(received):
    return received.text + "".join(exchange.model_dump_json() for exchange in received.exchanges)


@pytest.mark.parametrize(
    "echo",
    [
        error(401, message=f"Incorrect key {KEY}"),
        error(401, message="x" * 280 + KEY),
        lambda: httpx.Response(401, text=json.dumps({"error": {"message": KEY}}).replace("-", "\\u002d")),
        lambda: httpx.Response(502, html=f"<p>Authorization: Bearer {KEY}</p>", headers={"content-type": f"a/{KEY}"}),
        in_pieces(sse(words("hi"), {"error": {"code": 400, "message": KEY}}), 3),
        in_pieces(sse(words(f"It is {KEY}."), STOP), 1),
        in_pieces(sse(words(f"It is {KEY}."))[:-8], 5),
    ],
)
def test_an_echoed_key_is_removed(echo):
    seen = everything_seen(forward("openrouter", echo))
    assert KEY[8:18] not in seen


@given(st.sets(st.integers(0, len(KEY) + 8)))
def test_a_key_spread_over_events_is_removed(cuts):
    text = f"Key: {KEY}. Bye"
    edges = [0, *sorted(cuts), len(text)]
    pieces = [text[start:end] for start, end in itertools.pairwise(edges)]
    received = forward("ollama", in_pieces(sse(*map(words, pieces), STOP), 50))
    events = [ServerEvent.parse(raw).data for raw in received.text.split("\n\n") if raw]
    said = "".join(event["choices"][0]["delta"].get("content", "") for event in events)
    assert said in [f"Key: {KEY[:passed]}[key removed]. Bye" for passed in range(4)]
    assert received.last.body == received.text


def test_words_that_only_start_like_a_key_pass_whole():
    body = sse(words("sk-live"), words(" is a prefix, as is sk-l"), STOP)
    assert forward("ollama", in_pieces(body, 7)).text == body


def test_cost_comes_from_the_provider_then_the_row_then_the_list():
    usage = Usage(1_000_000, 100_000, cached=500_000)
    assert Tariff("mistral-medium-latest", "mistral", Price(1, 2)).cost(usage._replace(cost_usd=0.5)) == 0.5
    assert Tariff("mistral-medium-latest", "mistral", Price(1, 2, cached=0.1)).cost(usage) == pytest.approx(0.75)
    assert Tariff("claude-sonnet-5-5", "anthropic").cost(Usage(1000, 100)) == pytest.approx(0.003)
    assert Tariff("no-such-model", "mistral").cost(usage) is None
    assert Tariff("mistral-medium-latest", "mistral").cost(None) is None
    assert Tariff("anything", None).cost(None) == 0


def test_a_key_of_ones_own_at_openrouter_is_not_free():
    counts = {"prompt_tokens": 1, "cost": 0, "is_byok": True}
    assert WIRES["chat"].usage(counts | {"cost_details": {"upstream_inference_cost": 0.25}}).cost_usd == 0.25
    assert WIRES["chat"].usage(counts).cost_usd is None
