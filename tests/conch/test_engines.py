"""Each engine on real recorded streams, and on the replies that are known to trip clients up."""

import asyncio
import json

import pytest

from conch.engines import engine_for
from conch.events import Stopped
from conch.history import Call, Reply, Result, UserMessage
from conch.model import EngineModel
from conch.repair import repair
from tests.recorded import exchanges, needs_recordings, provider_of
from tests.support import sse, streamed


def complete(provider, name, body, history=None, model="fake"):
    server = provider(name, intercept=lambda request: body and streamed(body))
    engine = engine_for(EngineModel(name, model, server.url.removesuffix("/v1"), "key"))
    reply = asyncio.run(engine.complete("system", history or [UserMessage("hi")], []))
    return reply, json.loads(server.chats[0].content)


def calls(reply):
    return [(call.name, repair(call.sent, {}).arguments) for call in reply.calls]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


RATE = [("get_exchange_rate", {"from_currency": "USD", "to_currency": "EUR"})]
POTATO = [("get_capital", {"country": "PotatoLand"})]
# The recording, the exchange, the calls, how the text starts and ends, and whether there is reasoning.
STREAMS = [
    ("anthropic-stream-thinking", 0, [], "Here are the basic steps", "crossing streets.", True),
    ("anthropic-stream-tool-after-server-tool", 0, RATE, "Let me search", "rate for you.", False),
    ("anthropic-stream-tool-after-server-tool", 1, [], "The current exchange rate", "throughout the day.", False),
    ("deepseek-responses-stream-tool", 0, [("get_temperature", {"city": "Tokyo"})], "", "", True),
    ("deepseek-responses-stream-tool", 1, [], "The current temperature", "**21.0°C**.", False),
    ("deepseek-stream-reasoning", 0, [], "Hello there! 😊", "help you today?", True),
    ("gemini-stream-tool-signature", 0, [("get_country", {})], "", "", False),
    ("gemini-stream-tool-signature", 1, [], "The capital of Mexico", "is Mexico City.", False),
    ("mistral-stream-thinking", 0, [], "To cross the street safely", "a safe crossing.", True),
    ("openai-chat-stream-tool", 0, [("get_capital", {"country": "UK"})], "", "", False),
    ("openai-chat-stream-tool", 1, [], "The capital of the UK", "is London.", False),
    ("openai-stream-reasoning-tool", 0, POTATO, "I\u2019ll check the capital", "for “PotatoLand.”", False),
    ("openai-stream-reasoning-tool", 1, [], "The capital of PotatoLand", "**Potato City**.", False),
    ("openai-stream-tool", 0, [("get_capital", {"country": "France"})], "", "", False),
    ("openai-stream-tool", 1, [], "The capital of France", "is Paris.", False),
    ("openrouter-stream-reasoning", 0, [], "2 + 2", "= 4", True),
]


@needs_recordings
@pytest.mark.parametrize(("name", "index", "wanted_calls", "start", "end", "reasons"), STREAMS)
def test_a_recorded_stream_plays_through_its_engine(provider, name, index, wanted_calls, start, end, reasons):
    exchange = exchanges(name)[index]
    reply, _ = complete(provider, provider_of(exchange), exchange["body"])
    assert calls(reply) == wanted_calls
    assert (reply.said[: len(start)], reply.said[len(reply.said) - len(end) :]) == (start, end)
    assert bool(reply.said) == bool(start)
    assert bool(reply.reasoning) == reasons


@needs_recordings
def test_a_recorded_error_inside_a_200_is_no_answer(provider):
    with pytest.raises(Stopped, match="Token limit reached"):
        complete(provider, "openrouter", exchanges("openrouter-stream-error-in-200")[0]["body"])


@needs_recordings
@pytest.mark.parametrize(
    "name",
    ["anthropic-stream-thinking", "openai-stream-tool", "gemini-stream-tool-signature", "openai-chat-stream-tool"],
)
def test_a_stream_that_closes_early_is_no_answer(provider, name):
    exchange = exchanges(name)[0]
    events = exchange["body"].replace("\r\n", "\n").split("\n\n")
    with pytest.raises(Stopped, match="stopped before it was finished"):
        complete(provider, provider_of(exchange), "\n\n".join(events[: len(events) // 2]) + "\n\n")


def test_parallel_calls_that_share_an_index_stay_apart(provider):
    pieces = [
        {"index": 0, "id": "a", "function": {"name": "recall", "arguments": '{"query":'}},
        {"index": 0, "function": {"arguments": '"x"}'}},
        {"index": 0, "id": "b", "function": {"name": "list_files", "arguments": ""}},
        {"id": "c", "function": {"name": "browser_read"}},
    ]
    reply, _ = complete(provider, "openrouter", sse(*(chunk(tool_calls=[one]) for one in pieces), chunk("tool_calls")))
    assert calls(reply) == [("recall", {"query": "x"}), ("list_files", {}), ("browser_read", {})]


@pytest.mark.parametrize(
    ("name", "body", "cause", "said"),
    [
        ("gemini", sse({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), "bad-reply", "MALFORMED"),
        ("gemini", sse({"promptFeedback": {"blockReason": "SAFETY"}}), "bad-reply", "SAFETY"),
        ("deepseek", sse(chunk(content="The total is 12"), chunk("length")), "bad-reply", "length"),
        ("openai", sse({"type": "error", "message": "boom"}), "provider-failed", "boom"),
        (
            "openai",
            sse({"type": "response.failed", "response": {"error": {"message": "boom"}}}),
            "provider-failed",
            "boom",
        ),
        ("openai", sse({"type": "response.incomplete", "response": {}}), "bad-reply", "incomplete"),
    ],
)
def test_a_failed_turn_is_never_an_empty_answer(provider, name, body, cause, said):
    with pytest.raises(Stopped, match=said) as stopped:
        complete(provider, name, body)
    assert stopped.value.cause == cause


def test_reasoning_that_was_not_sent_in_full_is_left_out_with_the_ids_that_need_it(provider):
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "recall", "arguments": "{}"},
    ]
    done = ({"type": "response.output_item.done", "item": item} for item in items)
    reply, _ = complete(provider, "openai", sse(*done, {"type": "response.completed", "response": {}}))
    assert reply.native == [{"type": "function_call", "call_id": "call_1", "name": "recall", "arguments": "{}"}]


def test_gemini_gets_a_result_as_text_and_a_foreign_call_signed(provider):
    call = Call("foreign:1", "recall", {}, result=Result('{"$ref": "x"}'))
    _, request = complete(provider, "gemini", None, [UserMessage("hi"), Reply(calls=[call], author="other")])
    assert request["contents"][1]["parts"][0]["thoughtSignature"]
    assert request["contents"][2]["parts"][0]["functionResponse"]["response"] == {"output": '{"$ref": "x"}'}


def test_caching_is_asked_for_where_it_must_be(provider):
    assert complete(provider, "anthropic", None)[1]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" in complete(provider, "openrouter", None, model="anthropic/claude")[1]
    assert "cache_control" not in complete(provider, "openrouter", None, model="z-ai/glm")[1]
