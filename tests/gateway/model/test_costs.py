"""The budget holds, and a cost is sane, whatever a provider says of its usage."""

import asyncio
import json

import httpx
import pytest

from harness import Price
from harness.gateway.model.money import Budget, Tariff
from harness.gateway.wires.usage import IMAGE_TOKENS, Usage
from tests.gateway.wire import STOP, Received, ask, forward, forwarder, in_turn, run, words
from tests.support import sse, streamed

DOLLAR_A_THOUSAND = Price(1000, 1000)
BODY = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "word " * 200}]}


def with_usage(usage):
    return lambda: streamed(sse(words("word " * 60), {"choices": STOP["choices"], "usage": usage}))


def spend(upstream, budget, requests):
    """Asks as a gateway does, which adds each try's cost to the budget as it is recorded."""

    class Charged(list):
        def append(self, exchange):
            budget.charge(exchange.cost_usd, exchange.assumed_usd)
            super().append(exchange)

    exchanges = Charged()
    for _ in range(requests):
        run(ask(upstream, body=BODY, budget=budget, received=Received(exchanges=exchanges)))
    return exchanges


def test_missing_usage_is_warned_of_once_and_a_marked_estimate_holds_the_cap(said):
    budget = Budget(2)
    upstream = forwarder("compatible", in_turn(with_usage(None)), price=DOLLAR_A_THOUSAND)
    exchanges = spend(upstream, budget, 20)
    assert [one.cause for one in exchanges] == [None] * 5 + ["over-budget"] * 15
    assert all(one.cost_estimated and 0.26 < one.cost_usd < 0.52 for one in exchanges[:5])  # 260 words
    assert len(said) == 1
    assert "did not report its usage" in said[0]


@pytest.mark.parametrize(("provider", "cost"), [("ollama", 0), ("compatible", None)])
def test_a_free_or_unpriced_model_gets_no_estimate(provider, cost):
    exchange = forward(provider, with_usage(None)).last
    assert (exchange.cost_usd, exchange.cost_estimated) == (cost, False)


@pytest.mark.parametrize("provider", ["compatible", "openrouter", "deepseek"])
@pytest.mark.parametrize("usage", [{"prompt_tokens": 400, "completion_tokens": 100}, None])
def test_a_model_with_no_price_is_held_by_the_cap_and_its_cost_stays_unknown(provider, usage):
    exchanges = spend(forwarder(provider, in_turn(with_usage(usage))), Budget(0.02), 4)
    assert [(one.cause, one.cost_usd) for one in exchanges] == [(None, None)] * 2 + [("over-budget", 0)] * 2
    assert exchanges[0].assumed_usd == pytest.approx((400 * 15 + 100 * 75) / 1e6, rel=1e-9 if usage else 0.1)
    assert "`price`, which may be 0" in exchanges[-1].reason


def test_an_abandoned_request_to_a_model_with_no_price_counts():
    async def never(request):
        await asyncio.sleep(100)

    received = Received()
    with pytest.raises(TimeoutError):
        run(asyncio.wait_for(ask(forwarder("compatible", never), body=BODY, received=received), 1))
    assert (received.last.abandoned, received.last.cost_usd, received.last.assumed_usd > 0.004) == (True, None, True)


@pytest.mark.parametrize(("reported", "second"), [({}, None), ({"cost": 0.5}, "over-budget")])
def test_a_price_of_zero_is_free_until_the_provider_reports_a_cost(reported, second):
    upstream = forwarder("compatible", in_turn(with_usage(STOP["usage"] | reported)), price=Price(0, 0))
    assert [(one.cause, one.assumed_usd) for one in spend(upstream, Budget(0), 2)] == [(None, 0), (second, 0)]


def test_the_budget_is_checked_before_each_try():
    paid_but_unfinished = lambda: streamed(sse({"choices": [], "usage": {"prompt_tokens": 1500}}))  # noqa: E731
    upstream = forwarder("compatible", in_turn(paid_but_unfinished), price=DOLLAR_A_THOUSAND)
    assert [one.cause for one in spend(upstream, Budget(2), 1)] == ["outage", "outage", "over-budget"]


def test_a_whole_reply_to_a_streamed_request_is_paid_for_once():
    whole = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}], "usage": STOP["usage"]}
    received = forward("compatible", lambda: httpx.Response(200, json=whole), price=Price(1, 1), body=BODY)
    assert [(one.cause, one.cost_usd) for one in received.exchanges] == [(None, 0.0011)]
    assert received.content_type == received.last.content_type == "text/event-stream"


@pytest.mark.parametrize("cost", ["1e999", "-1", "NaN", "0", "true", "1e300", '"a lot"', "{}"])
def test_an_odd_cost_keeps_the_counts_and_takes_the_rows_price(cost):
    body = sse(words("Hi"), json.dumps(STOP).replace('"prompt', f'"cost": {cost}, "prompt'))
    exchange = forward("openrouter", lambda: streamed(body), price=Price(1, 1)).last
    assert (exchange.tokens.input, exchange.tokens.output, exchange.cost_usd) == (1000, 100, 0.0011)


def test_a_cost_of_zero_is_believed_only_of_a_free_model():
    assert Tariff("a/b:free", "openrouter").cost(Usage(9, 9, cost_usd=0)) == 0
    assert Tariff("a/b", "openrouter").cost(Usage(9, 9, cost_usd=0)) is None


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 0, "completion_tokens": 0},
        {"prompt_tokens": 250},
        {"prompt_tokens": -5, "completion_tokens": 60},
        {"prompt_tokens": 10**400, "completion_tokens": 60},
    ],
)
def test_counts_that_cannot_be_true_are_estimated(usage):
    exchange = forward("compatible", with_usage(usage), price=DOLLAR_A_THOUSAND, body=BODY).last
    assert (exchange.cause, exchange.cost_estimated, 0.26 < exchange.cost_usd < 0.52) == (None, True, True)


def test_more_cached_tokens_than_input_give_no_negative_cost():
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 5000}}
    assert forward("compatible", with_usage(usage), price=Price(1000, 1000, cached=0)).last.cost_usd > 0


def test_an_image_is_not_estimated_by_its_base64():
    body = BODY | {"messages": [{"content": [{"image_url": {"url": "data:image/png;base64," + "A" * 900_000}}]}]}
    exchange = forward("compatible", with_usage(None), price=Price(1e6, 0), body=body).last
    assert IMAGE_TOKENS < exchange.cost_usd < IMAGE_TOKENS + 100


@pytest.mark.parametrize(
    "part",
    [
        {"file": {"file_data": "data:application/pdf;base64," + "A" * 900_000}},
        {"source": {"media_type": "application/pdf", "data": "A" * 900_000}},
    ],
)
def test_a_long_pdf_counts_as_more_than_an_image_and_less_than_its_base64(part):
    body = BODY | {"messages": [{"content": [part]}]}
    assert 30_000 < forward("compatible", with_usage(None), price=Price(1e6, 0), body=body).last.cost_usd < 30_100
