"""Sends one request through the real forwarder to a mock transport, and collects what a cell would get."""

import asyncio
from dataclasses import dataclass, field

import httpx

from harness.gateway.clock import Clock
from harness.gateway.forward import Forwarder
from harness.gateway.grants import Granted
from harness.gateway.providers import PROVIDERS, Endpoint
from harness.gateway.redact import Redactor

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
        return self.exchanges[-1]


def forwarder(provider, handler, model="m", **options):
    client = httpx.AsyncClient(transport=httpx.MockTransport(handler))
    tariff = PROVIDERS[provider].tariff(model)
    return Forwarder(client, Endpoint(PROVIDERS[provider], "http://mock", KEY), tariff, Redactor([KEY]), **options)


async def ask(upstream, clock=None):
    received = Received()
    await upstream.answer(REQUEST, received, clock or Clock(60), received.exchanges.append)
    return received


def forward(provider, *responses, model="m"):
    """Each try gets the next response, and the last one is repeated. A response is made by calling it."""
    left = list(responses)
    return asyncio.run(ask(forwarder(provider, lambda request: (left.pop(0) if left[1:] else left[0])(), model)))


def in_pieces(text, size, then=None):
    async def pieces():
        data = text.encode()
        for start in range(0, len(data), size):
            yield data[start : start + size]
        if then:
            raise then

    return lambda: httpx.Response(200, headers={"content-type": "text/event-stream"}, content=pieces())
