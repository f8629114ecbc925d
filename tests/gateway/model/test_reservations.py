"""A hundred cells at once pass the cap by one request at most."""

import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from harness import Price
from harness.gateway.clock import Clock
from harness.gateway.model.money import Budget
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires.usage import LONG_REPLY_TOKENS, highest_usage
from tests.gateway.wire import REQUEST, STOP, Received, error, forwarder, run, words
from tests.support import sse, streamed

DOLLAR_A_REPLY = Price(0, 1000)  # of a thousand tokens


class Cells:
    """Cells that share a budget and a model, whose replies take two seconds. `before` are its first responses."""

    max_tokens = 1000

    def __init__(self, budget, *, tokens=1000, price=DOLLAR_A_REPLY, before=(), **usage):
        self.budget, self.in_flight, self.most_in_flight, self.clocks = budget, 0, 0, []
        self._usage = {"prompt_tokens": 1, "completion_tokens": tokens} | usage
        self._before = list(before)
        self.upstream = forwarder("compatible", self._reply, price=price)

    async def _reply(self, request):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(2)
        finally:
            self.in_flight -= 1
        return self._before.pop(0)() if self._before else streamed(sse(words("Hi"), STOP | {"usage": self._usage}))

    async def one(self, requests=1):
        """Return the cause that ended a cell, or `None` if it had all its answers."""
        clock, exchanges = Clock(60), []

        def record(exchange):
            self.budget.charge(exchange.cost_usd, exchange.assumed_usd)
            exchanges.append(exchange)

        for number in range(requests):
            request = replace(REQUEST, body={"stream": True, "max_tokens": self.max_tokens}, starts_cell=number == 0)
            await self.upstream.answer(request, Received(), clock, record, self.budget)
            if exchanges[-1].cause:
                break
            await asyncio.sleep(0.01)
        self.clocks.append(clock.used)
        return exchanges[-1].cause

    async def hundred(self, requests=1):
        return Counter(await asyncio.gather(*(self.one(requests) for _ in range(100))))


def test_the_longest_replies_pass_the_cap_by_one_and_the_other_cells_are_skipped():
    cells = Cells(Budget(10.5))
    assert run(cells.hundred()) == {None: 11, "budget-spent": 89}
    assert cells.budget.spent_usd == 11


def test_a_request_waits_for_the_reservations_of_others_off_its_clock(said):
    cells = Cells(Budget(5), tokens=1)
    assert run(cells.hundred()) == {None: 100}
    assert (cells.most_in_flight, max(cells.clocks)) == (5, pytest.approx(2.01))
    assert ["max_output_tokens" in line for line in said] == [True]


def test_a_budget_below_one_reservation_is_used_one_request_at_a_time():
    cells = Cells(Budget(0.5), tokens=1)
    assert (run(cells.hundred()), cells.most_in_flight) == ({None: 100}, 1)


@pytest.mark.parametrize(("limit", "price"), [(1000, DOLLAR_A_REPLY), (0, Price(0, 0))])
def test_nothing_waits_with_an_ample_budget_or_a_free_model(limit, price, said):
    cells = Cells(Budget(limit), price=price)
    assert (run(cells.hundred()), cells.most_in_flight, said) == ({None: 100}, 100, [])


def test_a_model_with_no_price_reserves_the_assumed_one():
    cells = Cells(Budget(1), price=None)
    assert run(cells.hundred())[None] == 14
    assert 1 <= cells.budget.spent_usd < 1.076


@pytest.mark.parametrize(("tokens", "answered", "at_once"), [(10, 100, 91), (8000, 17, 9), (16_000, 9, 9)])
def test_once_a_model_with_no_price_has_answered_its_own_replies_set_the_reservation(tokens, answered, at_once):
    cells = Cells(Budget(10), price=None, tokens=tokens)
    cells.max_tokens = 16_000
    assert (run(cells.hundred())[None], cells.most_in_flight) == (answered, at_once)


def test_the_money_goes_to_finishing_the_cells_that_have_begun():
    causes = run(Cells(Budget(1), tokens=10).hundred(requests=5))
    assert causes[None] >= 18  # of the 20 that it pays for
    assert causes["over-budget"] <= 3


def test_new_cells_leave_what_is_kept_for_reruns():
    assert run(Cells(Budget(10, kept_usd=2)).hundred())[None] == 8


@pytest.mark.parametrize("price", [DOLLAR_A_REPLY, Price(0, 0)])
def test_reservations_grow_once_a_provider_has_charged_more(price):
    cells = Cells(Budget(50), price=price, cost=5)
    run(cells.one())
    assert (run(cells.hundred())[None], cells.budget.spent_usd) == (9, 50)


def test_each_retry_reserves_again():
    paid_but_unfinished = lambda: streamed(sse({"choices": [], "usage": {"completion_tokens": 1000}}))  # noqa: E731
    cells = Cells(Budget(10.5), before=[error(429)] * 5 + [paid_but_unfinished] * 5)
    assert (run(cells.hundred())[None], cells.budget.spent_usd) == (6, 11)


def test_a_rate_limited_model_holds_no_money_while_it_waits():
    async def other_model_meanwhile():
        budget = Budget(0.5)
        limited = asyncio.create_task(Cells(budget, tokens=1, before=[error(429, {"retry-after": "100"})]).one())
        await asyncio.sleep(3)
        return await asyncio.wait_for(Cells(budget, tokens=1).one(), 3), await limited

    assert run(other_model_meanwhile()) == (None, None)


def test_a_cancelled_request_gives_up_its_reservation_and_its_place():
    async def cancel_both():
        cells = Cells(Budget(0.5), tokens=1)
        sent = asyncio.create_task(cells.one())
        await asyncio.sleep(0.1)
        waiting = asyncio.create_task(cells.budget.wait(for_new_cell=False))
        last = asyncio.create_task(cells.one())
        await asyncio.sleep(0.1)
        sent.cancel()
        waiting.cancel()
        return await asyncio.wait_for(last, 2.5)

    assert run(cancel_both()) is None


@pytest.mark.parametrize(
    ("provider", "body", "tokens"),
    [
        ("anthropic", {"max_tokens": 7}, 7),
        ("openai", {"max_output_tokens": 7}, 7),
        ("mistral", {"max_tokens": 7}, 7),
        ("mistral", {"max_completion_tokens": 7}, 7),
        ("gemini", {"generationConfig": {"maxOutputTokens": 7}}, 7),
        ("gemini", {"generation_config": {"max_output_tokens": 7}}, 7),
        ("mistral", {}, LONG_REPLY_TOKENS),
        ("mistral", {"max_tokens": -1}, LONG_REPLY_TOKENS),
    ],
)
def test_each_format_has_its_limit_read(provider, body, tokens):
    assert highest_usage(body, PROVIDERS[provider].wire.output_limit_fields).output == tokens
