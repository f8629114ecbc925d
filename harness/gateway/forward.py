"""Sends a granted request to its provider with the real key. This is the one place that retries."""

import asyncio
import json
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx

from harness.contract.exchange import Exchange
from harness.contract.outcomes import RULES
from harness.gateway.clock import Clock
from harness.gateway.grants import Granted, Responder
from harness.gateway.money import Tariff
from harness.gateway.providers import Endpoint
from harness.gateway.redact import Redactor
from harness.gateway.reply import ProviderReply

TRIES = 5
FIRST_WAIT = 1.0
MAX_WAIT = 120.0
SILENCE_SECONDS = 300.0  # a local model may take longer, so only the cell's own limit holds for it
KEY_VERDICT_SECONDS = 3.0  # a provider that rejects a key does so sooner


class Backoff:
    """When a provider may next be asked. Every cell that uses the provider shares it."""

    def __init__(self) -> None:
        self._until = 0.0

    @property
    def seconds(self) -> float:
        return self._until - time.monotonic()

    def extend(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    async def wait(self) -> None:
        while self.seconds > 0:
            await asyncio.sleep(self.seconds)


@dataclass
class Forwarder:
    client: httpx.AsyncClient
    endpoint: Endpoint
    tariff: Tariff
    redactor: Redactor
    backoff: Backoff = field(default_factory=Backoff)
    key_accepted: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def free(self) -> bool:
        return self.tariff.free

    async def answer(self, request: Granted, to: Responder, clock: Clock, record: Callable[[Exchange], None]) -> None:
        lost = 0.0
        for tries in range(1, TRIES + 1):
            if lost or self.backoff.seconds > 0:
                with clock.stopped(refund=lost):
                    await self.backoff.wait()
            reply = ProviderReply(request, self.endpoint.provider, self.redactor, to)
            again = False
            try:
                await self._try(request, reply)
                again = self._will_retry(reply, tries)
            finally:
                record(exchange := reply.as_exchange(self.tariff, retried=again))
            if not again:
                reply.finish()
                return
            lost = exchange.seconds

    async def _try(self, request: Granted, reply: ProviderReply) -> None:
        provider, key = self.endpoint.provider, self.endpoint.key
        headers = {"content-type": "application/json", **request.headers}
        patience = asyncio.get_running_loop().call_later(KEY_VERDICT_SECONDS, self.key_accepted.set)
        try:
            async with self.client.stream(
                "POST",
                self.endpoint.url + request.path,
                # Written afresh, so that the provider cannot read the bytes otherwise than the screening did.
                content=json.dumps(request.body, ensure_ascii=False).encode(),
                headers=headers | (provider.wire.credentials(key) if key else {}),
                timeout=httpx.Timeout(None if provider.local else SILENCE_SECONDS, connect=30),
            ) as response:
                await reply.receive(response, on_answer=self.key_accepted.set)
        except httpx.HTTPError as error:
            reply.broke(error)
        finally:
            patience.cancel()

    def _will_retry(self, reply: ProviderReply, tries: int) -> bool:
        failure = reply.failure
        if failure is None or RULES[failure.cause].retry != "request" or (failure.wait or 0) > MAX_WAIT:
            return False
        doubling = FIRST_WAIT * 2 ** (tries - 1) * random.uniform(1, 1.25)
        if failure.wait is not None or tries < TRIES:
            self.backoff.extend(doubling if failure.wait is None else failure.wait)
        return tries < TRIES
