"""One try at a provider: reads the reply as it comes, and passes it on once it is known to be an answer."""

import json
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx

from harness.contract.exchange import Exchange, Tokens
from harness.contract.outcomes import RULES
from harness.gateway.faults import ProviderFailure, classify
from harness.gateway.grants import Granted, Responder
from harness.gateway.money import Tariff
from harness.gateway.providers import Provider
from harness.gateway.redact import Redactor, StreamRedactor
from harness.gateway.sse import ServerEvent, server_events
from harness.gateway.wires.wire import Reading, Usage
from harness.text import one_line

MAX_REPLY_CHARACTERS = 32 << 20
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


class ProviderReply:
    def __init__(self, request: Granted, provider: Provider, redactor: Redactor, to: Responder) -> None:
        self.failure: ProviderFailure | None = None
        self._request = request
        self._provider = provider
        self._redactor = redactor
        self._to = to
        self._began = time.monotonic()
        self._reading = Reading()
        self._turned_down = False  # by the provider's own word, or before it was reached
        self._status = 0
        self._content_type = ""
        self._parts: list[str] = []
        self._passed_on = 0  # how many of the parts the cell has

    async def receive(self, response: httpx.Response, on_answer: Callable[[], None]) -> None:
        self._status = response.status_code
        self._content_type = self._redactor.text(response.headers.get("content-type", "")).lower()
        if response.is_success and "event-stream" in self._content_type:
            await self._receive_stream(response, on_answer)
        else:
            self._parts.append(body := self._redactor.document("".join([text async for text in _texts(response)])))
            self._read(ServerEvent.parse(body).data if response.is_success else None)
            if not (self._reading.finished or self._reading.error):
                self._classify(response, body)
            elif self._reading.finished and self._request.body.get("stream"):
                self._fail(ProviderFailure("outage", "The server gave a whole reply where a stream was asked for."))
        if self._reading.error:
            self._classify(response, self._redactor.text(json.dumps(self._reading.error)))
        elif not (self._reading.finished or self.failure):
            self._fail(ProviderFailure("outage", "The provider's stream closed before the reply was finished."))

    def broke(self, error: httpx.HTTPError) -> None:
        if not self._reading.finished:
            self._turned_down = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            said = one_line(self._redactor.text(f"{type(error).__name__} {error}"))
            advice = f"check the network and {self._provider.url_variable}"
            self._fail(ProviderFailure("outage", f"The connection to the provider failed ({said}); {advice}."))

    def finish(self) -> None:
        """Ends the reply to the cell. A failure is sent as one, in a form that no client takes for an answer."""
        if self.failure is None:
            self._pass_on()
            self._to.end()
        elif self._passed_on:
            self._to.abort()
        else:
            send_error(self._to, self.failure.cause, self.failure.reason)

    def as_exchange(self, tariff: Tariff, *, retried: bool) -> Exchange:
        usage = self._usage()
        whole = self._reading.finished
        # A provider charges nothing for a request that it turned down, and an unknown sum for a reply cut short.
        turned_down = self._turned_down and not self._reading.began and not whole
        return Exchange(
            role=self._request.role,
            target=self._request.target,
            request=self._request.body,
            status=self._status,
            content_type=one_line(self._content_type),
            body="".join(self._parts),
            seconds=round(time.monotonic() - self._began, 6),
            tokens=Tokens(input=usage.input, output=usage.output, cached=usage.cached) if usage else Tokens(),
            cost_usd=0.0 if turned_down else tariff.cost(usage if whole else None),
            tools_called=[one_line(self._redactor.text(str(name))) for name in self._reading.tools_called],
            cause=self.failure and self.failure.cause,
            reason=self.failure.reason if self.failure else "",
            retried=retried,
            abandoned=self.failure is None and not whole,
        )

    async def _receive_stream(self, response: httpx.Response, on_answer: Callable[[], None]) -> None:
        redactor = StreamRedactor(self._redactor)
        async for event in server_events(_texts(response)):
            self._read(event.data)
            self._parts += [clean.raw for clean in redactor.feed(event)]
            if self._reading.error:
                break
            # Only the opening events wait, so that an error before any of the answer can still be retried.
            if self._reading.began or self._reading.finished:
                on_answer()
                self._pass_on()
        # What is still held ends like the start of a key, so it goes on only as part of a whole reply.
        if self._reading.finished:
            self._parts += [clean.raw for clean in redactor.flush()]

    def _read(self, data: Any) -> None:
        try:
            if data is not None:
                self._provider.wire.read(self._reading, data)
        except _MISSHAPEN:
            self._reading.error = {"error": f"the reply is not in the {self._provider.wire.name} format"}

    def _usage(self) -> Usage | None:
        try:
            usage = self._provider.wire.usage(self._reading.counts)
            valid = all(type(count) is int and count >= 0 for count in usage[:4]) and (usage.cost_usd or 0) >= 0
        except _MISSHAPEN:
            return None
        return usage if valid else None

    def _classify(self, response: httpx.Response, body: str) -> None:
        self._turned_down = True
        status = 200 if response.is_success else response.status_code
        self._fail(classify(status, response.headers, body, self._provider.key_variable or "the row's key_variable"))

    def _fail(self, failure: ProviderFailure) -> None:
        too_late = self._passed_on and RULES[failure.cause].retry == "request"
        self.failure = (
            ProviderFailure("cut-stream", f"The reply was cut short. {failure.reason}") if too_late else failure
        )

    def _pass_on(self) -> None:
        if waiting := self._parts[self._passed_on :]:
            if not self._passed_on:
                self._to.head(200, "text/event-stream" if "event-stream" in self._content_type else "application/json")
            self._to.data("".join(waiting))
            self._passed_on = len(self._parts)


def send_error(to: Responder, cause: str, reason: str) -> None:
    # Claude Code and Codex retry most statuses by themselves, and give up at once on a 402.
    status = 403 if cause == "refused" else 402
    to.head(status, "application/json")
    to.data(json.dumps({"type": "error", "error": {"type": cause, "code": status, "message": reason}}))
    to.end()


async def _texts(response: httpx.Response) -> AsyncIterator[str]:
    size = 0
    response.encoding = "utf-8"
    async for text in response.aiter_text():
        if (size := size + len(text)) > MAX_REPLY_CHARACTERS:
            raise httpx.ReadError(f"the reply is over {MAX_REPLY_CHARACTERS >> 20} MiB")
        yield text
