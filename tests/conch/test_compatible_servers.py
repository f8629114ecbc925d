"""Replies as vLLM, llama.cpp, Ollama, Groq, Together, Azure, LiteLLM and other compatible servers send them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conch.engines.answers import split_reasoning
from conch.engines.chat_reply import read_reply
from conch.events import Stopped
from conch.history import UserMessage
from tests.conch.test_engines import calls, chunk, complete
from tests.support import sse

ANSWER, GUESS = "The total is 6831.", "My guess was 6981."


def piece(name=None, arguments=None, **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


@pytest.mark.parametrize("reason", ["eos", "eos_token", "end_turn", "end", "stop_sequence", "STOP", "COMPLETE"])
def test_any_ordinary_finish_reason_ends_an_answer(reason):
    assert read_reply(sse(chunk(content=ANSWER), chunk(reason))).text == ANSWER


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (sse(chunk("MAX_TOKENS", content="The")), "bad-reply"),
        (sse(chunk("model_length", content="The")), "bad-reply"),
        (sse(chunk("content_filter")), "bad-reply"),
        (sse(chunk("abort", content="The")), "provider-failed"),
        (sse(chunk(content="The"), {"error": "out of memory"}, "[DONE]"), "provider-failed"),
        (sse(chunk(content="The"), '{"choices": [{"del', chunk("stop")), "provider-failed"),
        (sse(chunk("", content="The")), "provider-failed"),
        (sse("[DONE]"), "provider-failed"),
        (": keep-alive\n\n", "provider-failed"),
    ],
)
def test_an_unfinished_reply_is_no_answer(body, cause):
    with pytest.raises(Stopped) as stopped:
        read_reply(body)
    assert stopped.value.cause == cause


@pytest.mark.parametrize(
    "extra",
    [
        sse({"choices": [], "prompt_filter_results": [{"prompt_index": 0}]}),
        sse({"choices": None, "usage": {"prompt_tokens": "many"}}),
        sse({"choices": [None]}),
        sse({"choices": [{"delta": None}]}),
        sse({"choices": [{"index": 0, "content_filter_results": {}}]}),
        sse({"x_groq": {"usage": {}}, "error": None}),
        sse(chunk("", role=None, content=None, tool_calls=None, reasoning=None, function_call=None)),
        sse(chunk(tool_calls=[None, {}, {"index": 0, "function": None}])),
        sse("ping", "null", ""),
        "event: ping\ndata: 2026-01-01 10:00:00\n\n",
        ": keep-alive\r\n\r\n",
    ],
)
def test_an_event_that_holds_nothing_is_passed_over(extra):
    reply = read_reply(extra + sse(chunk(content=ANSWER)) + extra + sse(chunk("stop")) + extra)
    assert (reply.text, reply.reasoning, reply.calls) == (ANSWER, "", [])


@pytest.mark.parametrize(
    "body",
    [
        sse(chunk(content=ANSWER), "[DONE]"),
        json.dumps({"choices": [{"message": {"content": ANSWER}, "finish_reason": "stop"}]}, indent=2),
        sse(chunk(content=ANSWER), {"choices": [{"message": {"content": ANSWER}, "finish_reason": "stop"}]}),
        sse(chunk(content="The total is "), chunk(content=6831), chunk("stop", content=".")),
        sse(chunk("stop", refusal=ANSWER)),
        sse(chunk("stop", content=ANSWER)).replace("data: ", "data:").strip(),
    ],
)
def test_an_answer_is_read_however_it_is_framed(body):
    assert read_reply(body).text == ANSWER


X, Y = ("recall", {"query": "x"}), ("recall", {"query": "y"})
X_JSON, Y_JSON = '{"query": "x"}', '{"query": "y"}'
CALLS = {
    "no id": ([piece("recall", X_JSON, index=0), piece("recall", Y_JSON, index=1)], [X, Y]),
    "no index": (
        [piece("recall", X_JSON[:5], id="a"), piece(None, X_JSON[5:]), piece("recall", Y_JSON, id="b")],
        [X, Y],
    ),
    "neither": ([piece("recall", X_JSON), piece("recall", ""), piece(None, Y_JSON)], [X, Y]),
    "neither, two tools": ([piece("list_files"), piece("browser_read")], [("list_files", {}), ("browser_read", {})]),
    "one index and no id": ([piece("recall", X_JSON, index=0), piece("recall", Y_JSON, index=0)], [X, Y]),
    "one id for all": ([piece("recall", X_JSON, id="a", index=0), piece("recall", Y_JSON, id="a", index=0)], [X, Y]),
    "interleaved by id": (
        [piece("recall", id="a"), piece("recall", id="b"), piece(None, X_JSON, id="a"), piece(None, Y_JSON, id="b")],
        [X, Y],
    ),
    "index only at first": ([piece("recall", id="a", index=1), piece(None, X_JSON)], [X]),
    "id after the name": ([piece("recall", index=0), piece(None, X_JSON, id="a", index=0)], [X]),
    "id before the name": ([piece(id="a", index=0), piece("recall", X_JSON, index=0)], [X]),
    "a new id in each piece": ([piece("recall", id="a", index=0), piece("", X_JSON, id="b", index=0)], [X]),
    "the name in each piece": ([piece("recall", part, index=0) for part in (X_JSON[:5], X_JSON[5:])], [X]),
    "the name in pieces": ([piece("re", id="a", index=0), piece("call", index=0), piece(None, X_JSON, index=0)], [X]),
    "repeated at the end": ([piece("recall", X_JSON, id="a", index=0)] * 2, [X]),
    "an empty object first": ([piece("recall", "{}", id="a", index=0), piece(None, X_JSON, index=0)], [X]),
    "arguments as an object": ([piece("recall", {"query": "x"}, id=7)], [X]),
    "function_call": ([chunk(function_call={"name": "recall", "arguments": X_JSON})], [X]),
}


@pytest.mark.parametrize(("chunks", "wanted"), CALLS.values(), ids=CALLS)
def test_tool_calls_are_put_together(chunks, wanted):
    assert calls(read_reply(sse(*chunks, chunk("stop")))) == wanted


@pytest.mark.parametrize("kind", ["neither", "one id for all"])
def test_each_call_goes_back_with_an_id_of_its_own(provider, kind):
    reply, _ = complete(provider, "ollama", sse(*CALLS[kind][0], chunk("stop")))
    _, request = complete(provider, "ollama", None, [UserMessage("hi"), reply])
    *_, assistant, first, second = request["messages"]
    ids = [call["id"] for call in assistant["tool_calls"]]
    assert [first["tool_call_id"], second["tool_call_id"]] == ids
    assert len(set(ids) - {""}) == 2


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": GUESS},
        {"reasoning_content": GUESS},
        {"reasoning": GUESS, "reasoning_content": GUESS},
        {"thinking": GUESS},
        {"reasoning_details": [{"type": "reasoning.text", "text": GUESS}]},
        {"content": [{"type": "thinking", "thinking": GUESS}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": GUESS}]}]},
        {"content": [{"type": "reasoning", "text": GUESS}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": GUESS}]}]},
    ],
)
def test_reasoning_in_a_field_or_a_part_is_not_the_answer(delta):
    reply = read_reply(sse(chunk(**delta), chunk("stop", content=[{"type": "text", "text": ANSWER}])))
    assert (reply.text, reply.reasoning) == (ANSWER, GUESS)


@pytest.mark.parametrize(
    "text",
    [
        f"<think>{GUESS}</think> {ANSWER}",
        f"\n<THINK>\n{GUESS}\n</THINK>\n\n{ANSWER}",
        f"{GUESS}\n</think>\n\n{ANSWER}",
        f"{ANSWER}\n<think>{GUESS}</think>",
        f"<think></think><think>{GUESS}</think>{ANSWER}",
        f"<thinking>{GUESS}</thinking>{ANSWER}",
        f"<thought>{GUESS}</thought>{ANSWER}",
        f"<reasoning>{GUESS}</reasoning>{ANSWER}",
        f"<seed:think>{GUESS}</seed:think>{ANSWER}",
        f"[THINK]{GUESS}[/THINK]{ANSWER}",
        f"◁think▷{GUESS}◁/think▷{ANSWER}",
        f"<|channel>thought\n{GUESS}<channel|>{ANSWER}",
        f"<|channel|>analysis<|message|>{GUESS}<|end|><|start|>assistant<|channel|>final<|message|>{ANSWER}",
    ],
)
def test_reasoning_in_tags_is_not_the_answer(text):
    assert split_reasoning(text) == (ANSWER, GUESS)


def test_reasoning_that_never_ends_leaves_no_answer():
    assert split_reasoning(f"<think>{GUESS}") == ("", GUESS)


def test_reasoning_that_mentions_its_closing_tag_runs_to_the_last():
    answer, reasoning = split_reasoning(f"<think>I end with </think> soon. {GUESS}</think>{ANSWER}")
    assert answer == ANSWER
    assert GUESS in reasoning


@pytest.mark.parametrize(
    "text",
    [
        "Write `<think>a draft</think>` first.",
        "```html\n<think>a draft</think>\n```",
        "It opens with <think> and so on.",
        "<verdict><reasoning>Both agree.</reasoning><score>5</score></verdict>",
        "  I think so.\n",
    ],
)
def test_an_answer_that_only_quotes_a_tag_is_unchanged(text):
    assert split_reasoning(text) == (text, "")


@pytest.mark.parametrize("answer", ['{"a": "<thought>x</thought>"}', '["It ends with </think>."]'])
def test_a_tag_inside_a_json_answer_is_part_of_it(answer):
    assert split_reasoning(answer) == (answer, "")
    assert split_reasoning(f"<think>{GUESS}</think>\n{answer}") == (answer, GUESS)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<reasoning>", "</reasoning>", "`", "```", " ", "\n", "7"])))
def test_no_word_is_lost_or_doubled_between_answer_and_reasoning(parts):
    assert "".join(split_reasoning("".join(parts))).count("7") == parts.count("7")


def test_an_engine_keeps_reasoning_from_the_content_apart(provider):
    letters = [chunk(content=letter) for letter in f"<think>{GUESS}</think> {ANSWER}"]
    reply, _ = complete(provider, "compatible", sse(*letters, chunk("eos")))
    assert (reply.text, reply.reasoning) == (ANSWER, GUESS)


def test_a_responses_proxy_may_send_pings_and_the_items_only_at_the_end(provider):
    message = {"type": "message", "content": [{"type": "output_text", "text": f"{GUESS}</think>{ANSWER}"}]}
    completed = {"type": "response.completed", "response": {"output": [message]}}
    reply, _ = complete(provider, "openai", sse({"ping": 1}, completed))
    assert (reply.text, reply.reasoning) == (ANSWER, GUESS)
