"""Rate limits and silence, in simulated time."""

import asyncio
import contextlib
import time
from collections import Counter

import pytest

from harness.contract.outcomes import RULES, Rule
from harness.gateway.clock import Clock
from harness.gateway.model.forward import PATIENCE_SECONDS
from harness.gateway.model.throttle import Throttle
from tests.gateway.wire import STOP, Received, answer, ask, error, forward, forwarder, in_turn, run, words
from tests.support import sse, streamed


@pytest.mark.parametrize(
    ("limit", "seconds", "most_tries"),
    [
        (error(429), 120, 10),
        (error(429, {"retry-after": "0"}), 120, 10),
        (error(429, message="Please try again in 41.2s."), 41.2, 2),
        (error(429, {"retry-after-ms": "65000"}), 65, 2),
        (error(429, {"retry-after": "180"}), 180, 2),
    ],
)
def test_a_rate_limit_is_outlasted_off_the_cells_clock(limit, seconds, most_tries):
    async def limited_for_a_while():
        lifts, clock = time.monotonic() + seconds - 0.01, Clock(60)
        upstream = forwarder("mistral", lambda request: limit() if time.monotonic() < lifts else answer())
        return await ask(upstream, clock), clock.used

    received, used = run(limited_for_a_while())
    assert (received.last.cause, used) == (None, pytest.approx(0, abs=0.001))
    assert 2 <= len(received.exchanges) <= most_tries


def test_a_rate_limit_leaves_fewer_requests_at_once_and_loses_none():
    in_flight, limited = 0, 0

    async def two_at_once(request):
        nonlocal in_flight, limited
        if in_flight >= 2:
            limited += 1
            return error(429)()
        in_flight += 1
        await asyncio.sleep(5)
        in_flight -= 1
        return answer()

    async def sixteen_cells():
        upstream = forwarder("mistral", two_at_once)

        async def cell():
            return [(await ask(upstream)).last.cause for _ in range(10)]

        return await asyncio.gather(*(cell() for _ in range(16)))

    assert run(sixteen_cells()) == [[None] * 10] * 16
    assert 0 < limited < 32  # of 160 requests


@pytest.mark.parametrize("per_minute", [5, 20, 50])
def test_a_hundred_cells_outlast_a_limit_by_the_minute_however_long_they_queue(per_minute):
    served = []

    async def limited(request):
        await asyncio.sleep(0.1)
        if len(served) >= per_minute and served[-per_minute] > time.monotonic() - 60:
            return error(429)()
        served.append(time.monotonic())
        await asyncio.sleep(2)
        return answer()

    async def cells():
        upstream = forwarder("mistral", limited)

        async def one_after_another():
            return [(await ask(upstream)).last.cause for _ in range(2)]

        return await asyncio.gather(*(one_after_another() for _ in range(128)))

    assert Counter(cause for causes in run(cells()) for cause in causes) == {None: 256}


def test_answers_raise_the_number_of_requests_at_once_again():
    async def recover():
        throttle = Throttle()
        await throttle.acquire()
        throttle.note_rate_limit()
        assert throttle.must_wait
        for _ in range(10):
            throttle.note_answer()
        assert not throttle.must_wait

    run(recover())


def test_a_pause_holds_up_another_model_of_the_provider_with_its_clock_stopped():
    async def two_models():
        throttle, began = Throttle(), time.monotonic()
        limited = forwarder("mistral", in_turn(error(429, {"retry-after": "100"}), answer), throttle=throttle)
        first = asyncio.create_task(ask(limited))
        await asyncio.sleep(1)
        clock = Clock(60)
        await ask(forwarder("mistral", in_turn(answer), throttle=throttle), clock)
        waited = time.monotonic() - began
        await first
        return waited, clock.used

    assert run(two_models()) == pytest.approx((100, 0), abs=0.01)


def test_a_limit_that_never_lifts_is_waited_for_once_and_can_be_resumed():
    async def ten_cells():
        upstream, began = forwarder("mistral", in_turn(error(429))), time.monotonic()
        causes = {(await ask(upstream)).last.cause for _ in range(10)}
        return causes, time.monotonic() - began

    causes, seconds = run(ten_cells())
    assert (causes, seconds <= PATIENCE_SECONDS) == ({"rate-limit"}, True)
    assert (RULES["rate-limit"].awaits_resume, RULES["outage"].awaits_resume) == (True, True)


def endless(first, repeated):
    async def chunks():
        yield first.encode()
        while True:
            await asyncio.sleep(5)
            yield repeated.encode()

    return lambda: streamed(chunks())


def until_the_limit(handler, used=0):
    async def cell():
        received, clock = Received(), Clock(240)
        await asyncio.sleep(used)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ask(forwarder("mistral", handler), clock, received=received), clock.left)
        return received.last

    return run(cell())


async def no_byte(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "handler",
    [
        no_byte,
        in_turn(endless("", ": keep-alive\n\n")),
        in_turn(endless("", sse(words("")))),
        in_turn(endless(sse(words("The total")), "event: ping\ndata: {}\n\n")),
    ],
)
def test_keep_alives_or_silence_until_the_time_limit_is_an_error(handler):
    exchange = until_the_limit(handler)
    assert (exchange.cause, RULES[exchange.cause]) == ("silence", Rule("error", "resume"))


def test_a_model_that_used_up_its_own_time_is_not_excused():
    assert until_the_limit(in_turn(endless("", sse(words("and on "))))).cause is None
    assert until_the_limit(no_byte, used=230).cause is None


def test_keep_alives_end_even_when_no_time_limit_does():
    received = forward("mistral", endless("", ": keep-alive\n\n"), lambda: streamed(sse(words("a"), STOP)))
    assert [one.cause for one in received.exchanges] == ["outage", None]
