"""Sends a granted request to its provider with the real key. This is the one place that retries."""

import asyncio
import contextlib
import json
import logging
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

from harness.contract.exchange import Exchange
from harness.contract.outcomes import RULES
from harness.gateway.clock import Clock
from harness.gateway.model.faults import ProviderFailure
from harness.gateway.model.grants import Granted, Responder
from harness.gateway.model.money import Budget, Tariff, assumed_cost
from harness.gateway.model.reply import ProviderReply, send_error
from harness.gateway.model.sign_in import Endpoint
from harness.gateway.model.throttle import Throttle
from harness.gateway.redact import Redactor
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.usage import highest_usage

log = logging.getLogger(__name__)

TRIES = 5  # for an outage; a rate limit is bounded by time alone
FIRST_WAIT = 1.0
LONGEST_OWN_WAIT = 30.0  # when the provider asks for none
PATIENCE_SECONDS = 240.0  # for one request; a limit by the minute lifts well within it
# A local model may be slower than these, so only the cell's own limit holds for it.
NO_BYTE_SECONDS = 300.0
KEEP_ALIVE_SECONDS = 900.0  # a partner's request stops the cell's clock, so nothing else would end it
MIN_ESTIMATED_TOKENS = 1024  # of a reply from a model with no price
KEY_CHECK_SECONDS = 3.0  # a provider that rejects a key does so sooner


class Clients:
    """Lends each request an httpx client that no other is using, and keeps its connection for the next.

    One client goes through all its connections whenever a request begins or ends, and offers the same idle one to
    every request that waits. With hundreds of cells, that takes far longer than the models do.
    """

    def __init__(self, new_client: Callable[[], httpx.AsyncClient]) -> None:
        self._new_client = new_client
        self._made: list[httpx.AsyncClient] = []
        self._idle: dict[str, list[httpx.AsyncClient]] = defaultdict(list)  # by the host that each is connected to

    @asynccontextmanager
    async def stream(self, method: str, url: str, **options: Any) -> AsyncIterator[httpx.Response]:
        idle = self._idle[httpx.URL(url).host]
        if not idle:
            self._made.append(self._new_client())
            idle.append(self._made[-1])
        client = idle.pop()  # the last one used is the likeliest to be still connected
        try:
            async with client.stream(method, url, **options) as response:
                yield response
        finally:
            idle.append(client)

    async def aclose(self) -> None:
        for client in self._made:
            await client.aclose()


@dataclass
class _Tries:
    outages: int = 0
    failures: int = 0  # rate limits included
    waited_seconds: float = 0  # after its own failures. Its time in the queue behind other requests does not count.


@dataclass
class Forwarder:
    """Sends one model's requests, and keeps what the run has learnt about that model. All its cells share one."""

    client: httpx.AsyncClient | Clients
    endpoint: Endpoint
    tariff: Tariff
    redactor: Redactor
    throttle: Throttle = field(default_factory=Throttle)
    key_accepted: asyncio.Event = field(default_factory=asyncio.Event, init=False)
    _refused_fields: set[str] = field(default_factory=set, init=False)
    _probing: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)
    _probed: bool = field(default=False, init=False)
    _account_fault: ProviderFailure | None = field(default=None, init=False)
    _was_charged: bool = field(default=False, init=False)
    _most_over_estimate_usd: float = field(default=0, init=False)  # that a request has cost beyond its estimate
    _longest_reply: int = field(default=0, init=False)  # in tokens
    _warned_of_estimate: bool = field(default=False, init=False)

    @property
    def free(self) -> bool:
        """Return whether the model costs nothing, so that the budget does not apply."""
        price = self.tariff.override
        # A provider's own figure comes before the row's price, so a price of 0 holds only until one is reported.
        return self.tariff.free or (price is not None and not (price.input or price.output or self._was_charged))

    async def answer(
        self, request: Granted, to: Responder, clock: Clock, record: Callable[[Exchange], None], budget: Budget
    ) -> None:
        tries = _Tries()
        lost_seconds = 0.0
        while True:
            must_wait = lost_seconds or self.throttle.must_wait or self._must_wait_for(budget, request)
            with clock.stopped(refund=lost_seconds) if must_wait else contextlib.nullcontext():
                await self._wait_to_send(request, budget)
            # Other cells spend while this one waits, and a failed try may have been paid for.
            if not self.free and budget.is_spent(for_new_cell=request.starts_cell):
                self.throttle.release()
                _refuse_for(budget, request, to, record)
                return
            reply = self._reply_to(request, self.endpoint.provider.wire.without(request.body, self._refused_fields), to)
            exchange = await self._try(reply, tries, clock, record, budget)
            if not exchange.retried:
                self._warn_of_estimate(exchange)
                reply.finish()
                return
            lost_seconds = exchange.seconds
            request = replace(request, starts_cell=False)

    async def _try(
        self, reply: ProviderReply, tries: _Tries, clock: Clock, record: Callable[[Exchange], None], budget: Budget
    ) -> Exchange:
        """Send a request once, with its cost reserved until it is recorded, and release the throttle."""
        again = False
        probes: list[Exchange] = []
        estimate_usd = self._estimate(reply.request)
        with budget.reserved(estimate_usd + self._most_over_estimate_usd):
            try:
                await self._send(reply)
                again = self._will_retry(reply, tries)
                if not again and reply.failure and reply.failure.cause == "unexplained-refusal":
                    with clock.stopped():
                        reply.failure = await self._probe(reply.request, probes.append, budget) or reply.failure
            except asyncio.CancelledError:
                reply.abandon(clock.limit)
                raise
            finally:
                self.throttle.release()
                exchange = reply.as_exchange(self.tariff, retried=again)
                for recorded in (exchange, *probes):
                    self._learn_from(recorded, estimate_usd)
                    record(recorded)
        return exchange

    def _must_wait_for(self, budget: Budget, request: Granted) -> bool:
        return not self.free and budget.must_wait(for_new_cell=request.starts_cell)

    async def _wait_to_send(self, request: Granted, budget: Budget) -> None:
        """Acquire the throttle when the budget has room too. Holding one to wait for the other would delay others."""
        await self.throttle.acquire()
        while self._must_wait_for(budget, request):
            self.throttle.release()
            await budget.wait(for_new_cell=request.starts_cell)
            await self.throttle.acquire()

    def _estimate(self, request: Granted) -> float:
        if self.free:
            return 0
        usage = highest_usage(request.body, self.endpoint.provider.wire.output_limit_fields)
        if (cost := self.tariff.cost(usage)) is not None:
            return cost
        if self._longest_reply:
            # The assumed price is already the dearest. With the longest reply too, only a few could be sent at once.
            usage = usage._replace(output=min(usage.output, max(2 * self._longest_reply, MIN_ESTIMATED_TOKENS)))
        return assumed_cost(usage)

    def _learn_from(self, exchange: Exchange, estimate_usd: float) -> None:
        """Note a try's cost. A provider may report more than the row's price gives, or ignore the reply's limit."""
        self._longest_reply = max(self._longest_reply, exchange.tokens.output)
        self._was_charged |= bool(exchange.cost_usd)
        over_usd = (exchange.cost_usd or 0) + exchange.assumed_usd - estimate_usd
        self._most_over_estimate_usd = max(self._most_over_estimate_usd, over_usd)

    def _reply_to(self, request: Granted, body: Json, to: Responder | None) -> ProviderReply:
        return ProviderReply(replace(request, body=body), self.endpoint, self.redactor, to)

    async def _send(self, reply: ProviderReply) -> None:
        request, local = reply.request, self.endpoint.provider.local
        key_timer = asyncio.get_running_loop().call_later(KEY_CHECK_SECONDS, self.key_accepted.set)
        try:
            async with self.client.stream(
                "POST",
                self.endpoint.url + request.path,
                # Written afresh, so that the provider cannot read the bytes otherwise than the screening did.
                content=json.dumps(request.body, ensure_ascii=False).encode(),
                headers={"content-type": "application/json", **request.headers},
                auth=self.endpoint,
                timeout=httpx.Timeout(None if local else NO_BYTE_SECONDS, connect=30),
            ) as response:
                await reply.receive(response, self.key_accepted.set, None if local else KEEP_ALIVE_SECONDS)
        except httpx.HTTPError as error:
            reply.broke(error)
        finally:
            key_timer.cancel()

    def _will_retry(self, reply: ProviderReply, tries: _Tries) -> bool:
        """Decide whether to try again, and tell the throttle what came of this try."""
        failure = reply.failure
        if failure is None:
            self.throttle.note_answer()
            return False
        refused_field = self._spare_field(reply.request.body, failure)
        if refused_field and not reply.reached_cell:
            self._refused_fields.add(refused_field)
            return True
        if RULES[failure.cause].retry != "request":
            return False

        own_wait = min(FIRST_WAIT * 2**tries.failures, LONGEST_OWN_WAIT) * random.uniform(1, 1.25)
        wait = max(own_wait, failure.wait or 0)
        tries.failures += 1
        if failure.cause == "rate-limit":
            self.throttle.note_rate_limit()
            # Once one request has waited in vain, the next ones do not each wait as long again.
            again = max(tries.waited_seconds, self.throttle.limited_seconds) + wait <= PATIENCE_SECONDS
        else:
            tries.outages += 1
            again = tries.outages < TRIES and wait <= PATIENCE_SECONDS
        if again:
            tries.waited_seconds += wait
            self.throttle.pause(wait)
        return again

    def _spare_field(self, body: Json, failure: ProviderFailure) -> str | None:
        """Return the field of the request that the provider refused, if the gateway can do without it."""
        for name, other_name in self.endpoint.provider.wire.spare_fields.items():
            # A message about `max_tokens` that does not name the other spelling is about its value.
            is_named = name in failure.fields or (other_name or name) in failure.message
            if failure.cause == "unexplained-refusal" and name in body and is_named:
                return name
        return None

    async def _probe(
        self, refused: Granted, record: Callable[[Exchange], None], budget: Budget
    ) -> ProviderFailure | None:
        """Send a minimal request, once in a run. If that is refused too, return the account's or endpoint's fault."""
        async with self._probing:
            if self._probed or (budget.is_spent() and not self.free):
                return self._account_fault
            reply = self._reply_to(refused, self.endpoint.provider.wire.probe(refused.body), to=None)
            try:
                await self._send(reply)
            finally:
                record(reply.as_exchange(self.tariff, retried=True).model_copy(update={"probe": True}))
            failure = reply.failure and reply.failure.on_every_request()
            if failure and RULES[failure.cause].retry == "stop-model":
                self._account_fault = failure
            # A probe that met an outage or a rate limit has shown nothing, so the next refusal gets another.
            self._probed = failure is None or self._account_fault is not None
            return self._account_fault

    def _warn_of_estimate(self, exchange: Exchange) -> None:
        if exchange.cost_estimated and not exchange.cause and not self._warned_of_estimate:
            self._warned_of_estimate = True
            why = "did not report its usage. Such replies' costs are estimated from their size"
            if self.tariff.borrowed and exchange.tokens.output:
                why = "came from a base_url, and its row has no `price`. Such replies' costs are the list prices"
            log.warning(f"A reply from {self.tariff.model} {why}, are marked as estimates, and count toward --max-usd.")


def _refuse_for(budget: Budget, request: Granted, to: Responder, record: Callable[[Exchange], None]) -> None:
    cause, reason = "over-budget", f"Cut off while running. {budget.reason}"
    if request.starts_cell:  # it is skipped, as it would have been had it not been started yet
        cause, reason = "budget-spent", budget.reason
    record(Exchange(role=request.role, target=request.target, cause=cause, reason=reason))
    send_error(to, cause, reason)
