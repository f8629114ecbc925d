"""Sends one request through the real forwarder to a mock transport, and collects what a cell would get."""

import asyncio
import selectors
import time
from dataclasses import dataclass, field, replace
from unittest import mock

import httpx

from harness.gateway.clock import Clock
from harness.gateway.model.forward import Forwarder
from harness.gateway.model.grants import Granted
from harness.gateway.model.money import Budget
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.model.sign_in import Endpoint
from harness.gateway.redact import Redactor
from tests.support import sse, streamed

KEY = "sk-live-0123456789abcdefghijklmnop"
REQUEST = Granted("tested", "/v1/x", "/x", {}, {"model": "m"})


@dataclass
class Received:
    status: int = 0
    content_type: str = ""
    text: str = ""
    ending: str = ""
    exchanges: list = field(default_factory=list)

    def head(self, status, content_type):
        self.status, self.content_type = status, content_type

    def data(self, text):
        self.text += text

    def end(self):
        self.ending = "end"

    def abort(self):
        self.ending = "abort"

    @property
    def last(self):
        """Return the try that the cell got."""
        return [exchange for exchange in self.exchanges if not exchange.probe][-1]


def forwarder(provider, handler, model="m", price=None, **options):
    client = httpx.AsyncClient(transport=httpx.MockTransport(handler))
    tariff = PROVIDERS[provider].tariff(model, price)
    return Forwarder(client, Endpoint(PROVIDERS[provider], "http://mock", KEY), tariff, Redactor([KEY]), **options)


async def ask(upstream, clock=None, *, body=None, budget=None, received=None):
    received = received or Received()
    request = REQUEST if body is None else replace(REQUEST, body=body)
    await upstream.answer(request, received, clock or Clock(60), received.exchanges.append, budget or Budget(1000))
    return received


def in_turn(*responses):
    """Each try gets the next response, and the last one is repeated. A response is made by calling it."""
    left = list(responses)
    return lambda request: (left.pop(0) if left[1:] else left[0])()


def forward(provider, *responses, model="m", price=None, **options):
    return run(ask(forwarder(provider, in_turn(*responses), model, price), **options))


def run(work):
    """Runs a coroutine in simulated time: whenever everything waits, the clock jumps to the next timer."""
    now = time.monotonic()

    class Jumping(selectors.DefaultSelector):
        def select(self, timeout=None):
            nonlocal now
            assert timeout is not None, "everything waits for ever"
            now += timeout
            return super().select(0)

    class Threadless(asyncio.SelectorEventLoop):
        def run_in_executor(self, executor, function, *arguments):  # or time would jump while a thread works
            future = self.create_future()
            future.set_result(function(*arguments))
            return future

    with (
        mock.patch("time.monotonic", lambda: now),
        asyncio.Runner(loop_factory=lambda: Threadless(Jumping())) as runner,
    ):
        return runner.run(work)


def words(text):
    return {"choices": [{"delta": {"content": text}}]}


STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
GOOD = sse(words("Hello"), STOP, "[DONE]")


def answer():
    return streamed(GOOD)


def error(status, headers=None, **fields):
    return lambda: httpx.Response(status, headers=headers, json={"error": fields})


def in_pieces(text, size, then=None):
    async def pieces():
        data = text.encode()
        for start in range(0, len(data), size):
            yield data[start : start + size]
        if then:
            raise then

    return lambda: httpx.Response(200, headers={"content-type": "text/event-stream"}, content=pieces())
