"""What particular models need of Conch: their words on the way, their reasoning back, and images that they take."""

import asyncio
import base64
import io
import json
from unittest.mock import Mock

import PIL.Image
import pytest

from conch.engines import engine_for
from conch.events import Stopped
from conch.history import Call, Image, Reply, Result, UserMessage
from conch.model import EngineModel
from harness import Model, Record, Say, Script, load_suite
from harness.cell.tap import Tap
from harness.contract.frames import RequestHead
from harness.gateway.model.grants import Grant
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires.streams import stream_of
from harness.store.cell_files import read_events
from harness.suite.model import unsupported_setting
from tests.conch.test_engines import chunk
from tests.support import sse, streamed


class Chat:
    """An engine, and a server that gives these replies in turn and is then the control."""

    def __init__(self, provider, name, model, *replies):
        self.wire, self.model, left = PROVIDERS[name].wire, model, list(replies)
        self.server = provider(name, intercept=lambda request: self._response(left.pop(0)) if left else None)
        self.engine = engine_for(EngineModel(name, model, self.server.url.removesuffix("/v1"), "key"))

    def _response(self, reply):
        return streamed(reply if isinstance(reply, str) else "".join(one.raw for one in stream_of(self.wire, reply)))

    def sent(self):
        """Return the last request, which the gateway must admit."""
        request = self.server.chats[-1]
        head = RequestHead(method="POST", target=request.url.raw_path.decode(), headers=dict(request.headers), length=0)
        return Grant("tested", self.wire, self.model, upstream=None).screen(head, request.content)

    def ask(self, *history, effort="default"):
        asyncio.run(self.engine.complete("", [UserMessage("Hi"), *history], [], effort))
        return self.sent().body

    def record(self, folder):
        tap, history = Tap(folder), [UserMessage("Hi")]
        turn = Mock(system="", history=history, effort="default", response_schema=None, toolbox=Mock(tools={}))
        turn.add = lambda reply: (history.append(reply), tap(reply))
        turn.limits.take_step.side_effect = [None, None, Stopped("step-limit", "")]
        asyncio.run(self.engine.respond(turn))
        return Record(script=Script(turns=[Say(text="Hi")]), events=read_events(folder))


def response(**phases):
    output = [
        {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in phases.items()
    ]
    return {"object": "response", "status": "completed", "output": output}


@pytest.mark.parametrize(
    "replies",
    [
        [response(commentary="Maybe 7.", final_answer="8")],
        [response(commentary="Maybe 7."), response(final_answer="8")],
    ],
)
def test_commentary_is_said_but_is_not_the_answer_and_the_turn_goes_on(provider, tmp_path, replies):
    record = Chat(provider, "openai", "m", *replies).record(tmp_path)
    assert (record.answer, record.said.split()) == ("8", ["Maybe", "7.", "8"])


def test_commentary_without_end_meets_the_step_limit(provider, tmp_path):
    with pytest.raises(Stopped):
        Chat(provider, "openai", "m", *[response(commentary="Hm.")] * 9).record(tmp_path)


@pytest.mark.parametrize(
    ("model", "asks"), [("claude-sonnet-5-5", True), ("claude-fable-5-1", True), ("claude-haiku-5-5", False)]
)
def test_claudes_progress_updates_are_asked_for_and_count_as_said(provider, tmp_path, model, asks):
    content = [
        {"type": "thinking", "thinking": "The code is 4821.", "signature": "s"},
        {"type": "text", "text": "Done."},
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage}
    chat = Chat(provider, "anthropic", model, message)
    record, sent = chat.record(tmp_path), chat.sent()
    assert (record.answer, "4821" in record.said) == ("Done.", asks)
    assert sent.body.get("thinking") == ({"type": "adaptive", "display": "updates"} if asks else None)
    assert ("thinking-display-updates" in sent.headers.get("anthropic-beta", "")) is asks


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


DETAIL = {"type": "reasoning.text", "index": 0}
SIGNED = {"extra_content": {"google": {"thought_signature": "s"}}}
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "look", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("name", "deltas", "sent_back"),
    [
        ("mistral", [{"content": [thinking("a")]}, {"content": [thinking("b")]}], {"content": [thinking("ab")]}),
        ("compatible", [{"reasoning_content": "a"}, {"reasoning_content": "b"}], {"reasoning_content": "ab"}),
        *(
            (
                name,
                [
                    {"reasoning_details": [DETAIL | piece]}
                    for piece in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
                ],
                {"reasoning_details": [DETAIL | {"text": "ab", "signature": "s"}]},
            )
            for name in ("compatible", "openrouter")
        ),
        (
            "compatible",
            [{"thinking_blocks": [{"type": "thinking", **piece}]} for piece in ({"thinking": "a"}, {"signature": "s"})],
            {"thinking_blocks": [{"type": "thinking", "thinking": "a", "signature": "s"}]},
        ),
        ("compatible", [{"tool_calls": [CALL | SIGNED]}], {"tool_calls": [CALL | SIGNED]}),
    ],
)
def test_a_model_gets_its_reasoning_back(provider, name, deltas, sent_back):
    first = sse(*(chunk(**delta) for delta in deltas), chunk("tool_calls", tool_calls=[CALL]))
    chat = Chat(provider, name, "m", first, sse(chunk("stop", content="Done.")))

    async def twice():
        history = [UserMessage("Hi")]
        await chat.engine.complete("", [*history, await chat.engine.complete("", history, [])], [])

    asyncio.run(twice())
    assert chat.sent().body["messages"][1] == {"role": "assistant", "content": "", "tool_calls": [CALL]} | sent_back


@pytest.mark.parametrize(
    ("provider_name", "model", "setting", "is_taken"),
    [
        ("deepseek", "deepseek-flash", {"temperature": 0}, False),
        ("deepseek", "deepseek-v4-pro", {"temperature": 0}, False),
        ("gemini", "gemini-3.8-flash", {"temperature": 0}, False),
        ("gemini", "gemini-4-hydrogen", {"temperature": 0}, False),
        ("gemini", "gemini-2.5-flash", {"temperature": 0}, True),
        ("mistral", "mistral-large-4-0", {"effort": "medium"}, True),
        ("mistral", "mistral-medium-latest", {"effort": "medium"}, False),
    ],
)
def test_a_setting_that_a_model_would_ignore_skips_its_column(provider_name, model, setting, is_taken):
    assert (unsupported_setting(Model("a", provider_name, [model], **setting)) is None) is is_taken


def test_quick_mode_asks_a_thinking_model_for_low_effort(provider):
    body = Chat(provider, "deepseek", "deepseek-flash").ask(effort="low")
    assert (body["reasoning_effort"], "temperature" in body) == ("low", False)


def test_the_default_reasoning_rows_have_room_to_reason():
    rows = load_suite().models
    assert all(rows[name].context > 128_000 for name in ("deepseek", "mistral", "mid", "weak"))
    assert rows["deepseek"].max_output_tokens >= 64_000


def looked(*sizes):
    images = []
    for size in sizes:
        PIL.Image.new("RGB", size).save(file := io.BytesIO(), "PNG")
        images.append(Image(file.getvalue()))
    return Reply(calls=[Call("a", "look", {}, result=Result("Here.", tuple(images)))])


def size_of(encoded):
    return PIL.Image.open(io.BytesIO(base64.b64decode(encoded.rpartition(",")[2]))).size


def test_an_image_that_is_too_large_is_scaled_and_no_other_is_touched(provider):
    reply = looked((100, 16_000), (30, 20))
    _, large, small = Chat(provider, "anthropic", "m").ask(reply)["messages"][2]["content"][0]["content"]
    assert (size_of(large["source"]["data"]), small["source"]["data"]) == (
        (50, 8000),
        reply.calls[0].result.images[1].base64,
    )


@pytest.mark.parametrize(("model", "parts"), [("gemini-2.5-flash", 2), ("gemini-3.8-flash", 1)])
def test_an_older_gemini_gets_a_tools_image_beside_its_result(provider, model, parts):
    sent = Chat(provider, "gemini", model).ask(looked((9, 9)))["contents"][2]["parts"]
    assert (len(sent), "parts" in sent[0]["functionResponse"]) == (parts, parts == 1)


def test_mistral_gets_the_newest_eight_images_and_is_told_of_the_rest(provider):
    history = [looked((width, 1), (width, 2), (width, 3)) for width in (1, 2, 3, 4)]
    messages = Chat(provider, "mistral", "m").ask(*history)["messages"]
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    sizes = [size_of(part["image_url"]["url"]) for part in parts if "image_url" in part]
    assert sizes == [(2, 2), (2, 3), *((width, height) for width in (3, 4) for height in (1, 2, 3))]
    assert json.dumps(messages).count("An image was left out") == 2
    assert len(history[0].calls[0].result.images) == 3
