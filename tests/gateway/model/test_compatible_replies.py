"""Replies as compatible servers write them. The samples are made up, in the forms that their bug reports show."""

import json
import math

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Price
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires.wire import Reading
from tests.gateway.wire import forward, words
from tests.support import sse, streamed

PRICE = Price(1, 10, cached=0)
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100}
COST = 0.002


def stop(reason="stop", **fields):
    return {"choices": [{"delta": {}, "finish_reason": reason}], **fields}


def play(*events):
    return forward("compatible", lambda: streamed(sse(*events, "[DONE]")), price=PRICE).last


def read(provider, *events):
    wire, reading = PROVIDERS[provider].wire, Reading()
    for event in events:
        wire.read(reading, event)
    return reading, wire.usage(reading.counts)


@pytest.mark.parametrize(
    "reason", ["stop", "eos", "eos_token", "end_turn", "stop_sequence", "length", "content_filter"]
)
def test_any_finish_reason_ends_a_reply(reason):
    exchange = play(words("Hi"), stop(reason, usage=COUNTS))
    assert (exchange.cause, exchange.cost_usd) == (None, pytest.approx(COST))


@pytest.mark.parametrize(
    "ending",
    [
        stop("abort"),
        stop("error"),
        {"object": "error", "message": "The engine is dead.", "code": 500},
        stop(x_groq={"error": "over_capacity"}),
    ],
)
def test_a_server_that_gives_up_has_not_answered(ending):
    assert play(words("Hi"), ending).cause == "cut-stream"


def test_an_empty_finish_reason_does_not_end_a_reply():
    assert not read("compatible", stop(""))[0].finished


@pytest.mark.parametrize(
    "event",
    [
        {"choices": [], "prompt_filter_results": [{"prompt_index": 0}], "object": "", "usage": None},
        {"choices": [{"index": 0, "finish_reason": None, "content_filter_offsets": {"check_offset": 4}}]},
        {"choices": [{"delta": None, "finish_reason": ""}]},
        {"choices": [{"delta": {"role": None, "content": None, "tool_calls": None}}], "error": None},
        {"choices": None},
        {"choices": [None]},
        {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}},
        {"choices": [], "usage": "none"},
        {"type": "ping"},
    ],
)
def test_an_event_with_nothing_in_it_changes_nothing(event):
    exchange = play(event, words("Hi"), event, stop(usage=COUNTS), event)
    assert (exchange.cause, exchange.tokens.input, exchange.tokens.output) == (None, 1000, 100)


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "compatible"])
@pytest.mark.parametrize("event", [None, "ping", 1, [], {"type": "status", "message": "busy", "response": "soon"}])
def test_another_formats_event_is_skipped(provider, event):
    reading, usage = read(provider, event)
    assert (reading.began, reading.finished, reading.error, usage.input) == (False, False, None, 0)


def test_a_whole_reply_needs_no_finish_reason():
    whole = {"choices": [{"message": {"content": "Hi"}, "finish_reason": None}], "usage": COUNTS}
    assert forward("compatible", lambda: httpx.Response(200, json=whole)).last.cause is None


def test_a_call_is_counted_once_though_its_name_is_repeated():
    pieces = [{"index": 0, "id": "a"}, {"index": 0}, {"index": 0, "id": "a"}, {"index": 0, "id": "b"}, {"index": 1}]
    events = [{"choices": [{"delta": {"tool_calls": [piece | {"function": {"name": "f"}}]}}]} for piece in pieces]
    assert read("compatible", *events)[0].tools_called == ["f", "f", "f"]


@pytest.mark.parametrize(
    "ending",
    [
        stop(x_groq={"usage": COUNTS | {"queue_time": 0.07}}),
        {"choices": [{"delta": {}, "finish_reason": "stop", "usage": COUNTS}]},
        stop(timings={"prompt_n": 1000, "predicted_n": 100, "cache_n": 0}),
        stop(usage={"input_tokens": 1000, "output_tokens": 100}),
        stop(usage={"prompt_tokens": "1000", "completion_tokens": 100.0}),
        stop(usage={"prompt_tokens": 1000, "completion_tokens": None, "total_tokens": 1100}),
        stop(usage={"prompt_tokens": -1, "completion_tokens": 100, "total_tokens": 1100}),
        stop(
            usage=COUNTS
            | {"completion_tokens": 40, "total_tokens": 1100, "completion_tokens_details": {"reasoning_tokens": 60}}
        ),
        stop(usage=COUNTS | {"prompt_tokens_details": {"cached_tokens": -5}}),
        stop(usage=COUNTS | {"prompt_tokens_details": [1], "total_tokens": "many"}),
        *(stop(usage=COUNTS | {"cost": cost}) for cost in ("0.01", math.inf, math.nan, -1, 0, True, {}, 10**400)),
        stop(usage=COUNTS | {"is_byok": True, "cost": 0, "cost_details": {"upstream_inference_cost": "x"}}),
    ],
)
def test_odd_usage_keeps_the_counts_and_takes_the_rows_price(ending):
    exchange = play(words("Hi"), ending)
    assert (exchange.cause, exchange.tokens.input, exchange.tokens.output) == (None, 1000, 100)
    assert (exchange.cost_usd, exchange.cost_estimated) == (pytest.approx(COST), False)


def test_more_cached_tokens_than_input_were_left_out_of_it():
    _, usage = read("compatible", stop(usage=COUNTS | {"prompt_tokens_details": {"cached_tokens": 5000}}))
    assert (usage.input, usage.cached) == (6000, 5000)


def test_cached_tokens_that_the_total_shows_to_be_apart_are_added():
    _, usage = read("compatible", stop(usage=COUNTS | {"cache_read_input_tokens": 5000, "total_tokens": 6100}))
    assert (usage.input, usage.cached) == (6000, 5000)


def test_one_unsound_count_keeps_the_other_and_is_estimated():
    exchange = play(words("Hi" * 300), stop(usage={"prompt_tokens": 1000, "completion_tokens": "n/a"}))
    assert (exchange.tokens.input, exchange.cost_estimated) == (1000, True)
    assert exchange.cost_usd > 0.001


def test_anthropics_opening_output_count_is_not_taken_for_the_last():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    _, usage = read("anthropic", start, {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": None}})
    assert (usage.input, usage.output) == (9, 0)


NAMES = [
    *("prompt_tokens", "completion_tokens", "total_tokens", "input_tokens", "output_tokens", "cached_tokens"),
    *("prompt_tokens_details", "input_tokens_details", "cache_write_tokens", "cache_read_input_tokens"),
    *("promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount", "cachedContentTokenCount", "totalTokenCount"),
    *("cost", "is_byok", "cost_details", "upstream_inference_cost"),
]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "7", "-7", "1e999", "nan", []])
FIELDS = st.dictionaries(st.sampled_from(NAMES), SCALARS | st.dictionaries(st.sampled_from(NAMES), SCALARS, max_size=4))


@given(st.sampled_from(["anthropic", "openai", "gemini", "compatible"]), st.lists(SCALARS | FIELDS, max_size=3))
def test_no_usage_breaks_a_reply_or_its_figures(provider, usages):
    events = [{"usage": one, "usageMetadata": one, "object": "response"} for one in usages]
    sent = json.dumps(events)
    reading, usage = read(provider, *events)
    assert (reading.error, json.dumps(events)) == (None, sent)
    assert all(type(count) is int and count >= 0 for count in usage[:4])
    assert usage.cached + usage.cache_written <= usage.input
    assert 0 <= PROVIDERS["compatible"].tariff("m", PRICE).cost(usage) < math.inf
