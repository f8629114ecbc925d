"""Reads a provider's reply as it comes, and passes it on to the cell once it is known to be an answer."""

import json
import time
from collections.abc import AsyncIterator, Callable

import httpx

from harness.contract.exchange import Exchange, Tokens
from harness.contract.outcomes import RULES
from harness.gateway.model.faults import ProviderFailure, SignInFailed
from harness.gateway.model.grants import Granted, Responder
from harness.gateway.model.money import Tariff, assumed_cost
from harness.gateway.model.sign_in import Endpoint
from harness.gateway.redact import Redactor, StreamRedactor
from harness.gateway.sse import ServerEvent, server_events
from harness.gateway.wires.streams import DamagedEvent, SurrogateMender, readable_events
from harness.gateway.wires.usage import Usage, estimated_usage
from harness.gateway.wires.wire import Reading
from harness.text import one_line

MAX_REPLY_CHARACTERS = 32 << 20
# A provider that wrote nothing for this share of a cell's time limit is why the cell reached it.
SILENT_SHARE = 0.25
_STREAM = "text/event-stream"
_MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class ProviderReply:
    """One try at a request. `to` is the way back to the cell, or `None` for the gateway's own request."""

    def __init__(self, request: Granted, endpoint: Endpoint, redactor: Redactor, to: Responder | None) -> None:
        self.request = request
        self.failure: ProviderFailure | None = None
        self._endpoint = endpoint
        self._wire = endpoint.provider.wire
        self._redactor = redactor
        self._to = to
        self._began = self._last_written = time.monotonic()
        self._reading = Reading()
        self._surrogates = SurrogateMender()
        self._unserved = False  # the provider said so, or was never reached
        self._abandoned = False
        self._status = 0
        self._content_type = ""
        self._parts: list[str] = []  # of the body that the cell gets, or of an error
        self._passed_on = 0  # how many of the parts the cell has

    @property
    def reached_cell(self) -> bool:
        """Return whether the cell has part of this reply, so that it is too late to try again."""
        return self._passed_on > 0

    async def receive(
        self, response: httpx.Response, on_answer: Callable[[], None], keep_alive_seconds: float | None
    ) -> None:
        """Read the response to its end, and set `failure` unless it is a whole answer.

        `on_answer` is called once the model is seen to answer. Keep-alives alone are put up with for so many seconds.
        """
        if secrets := self._endpoint.secrets_of(response):
            self._redactor = Redactor([*self._redactor.given, *secrets])
        response = self._endpoint.translated(response)
        self._status = response.status_code
        self._content_type = self._redactor.text(response.headers.get("content-type", "")).lower()
        texts = self._texts(response, keep_alive_seconds)
        try:
            if response.is_success and _STREAM in self._content_type:
                await self._receive_stream(texts, on_answer)
            else:
                await self._receive_whole(response, "".join([text async for text in texts]), on_answer)
        except DamagedEvent as damaged:
            if not self._reading.finished:  # after the answer, it can have held only the usage
                start = one_line(self._redactor.text(str(damaged)), 40)
                self._fail(ProviderFailure("outage", f"An event of the provider's stream is not JSON: {start}"))
        except _MISSHAPEN:
            self._fail(ProviderFailure("outage", f"The provider's reply is not in the {self._wire.name} format."))
        if self.failure:
            return
        if self._reading.error:
            self._classify(response, self._redactor.text(json.dumps(self._reading.error)))
        elif not self._reading.finished:
            self._fail(ProviderFailure("outage", "The provider's reply ended before it was finished."))

    def broke(self, error: httpx.HTTPError) -> None:
        """Note that the connection failed. That does no harm once the reply is finished."""
        if self._reading.finished:
            return
        if isinstance(error, SignInFailed):
            self._unserved, self.failure = True, error.failure._replace(reason=self._redactor.text(str(error)))
            return
        never_reached = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        self._unserved = never_reached or self._status >= 300
        said = one_line(self._redactor.text(f"{type(error).__name__} {error}"))
        advice = f"check the network and {self._endpoint.provider.url_variable}"
        self._fail(ProviderFailure("outage", f"The connection to the provider failed ({said}); {advice}."))

    def abandon(self, time_limit: float) -> None:
        """Note that the cell stopped waiting. That is the provider's fault if it had long been silent."""
        if self.failure:
            return
        self._abandoned = not self._reading.finished
        silent_seconds = time.monotonic() - self._last_written
        if silent_seconds >= time_limit * SILENT_SHARE:
            self.failure = ProviderFailure(
                "silence",
                f"The provider wrote nothing for the last {silent_seconds:.0f} s of the cell's {time_limit:g} s. "
                "Use --resume later or, if the model is just slow, raise its row's time_scale.",
            )

    def finish(self) -> None:
        """End the reply to the cell. A failure is sent in a form that no client takes for an answer."""
        assert self._to is not None
        if self.failure is None:
            self._pass_on()
            self._to.end()
        elif self.reached_cell:
            self._to.abort()
        else:
            send_error(self._to, self.failure.cause, self.failure.reason)

    def as_exchange(self, tariff: Tariff, *, retried: bool) -> Exchange:
        reported = self._wire.usage(self._reading.counts)
        cost_usd, cost_estimated, assumed_usd = self._cost(tariff, reported)
        return Exchange(
            role=self.request.role,
            target=self.request.target,
            request=self.request.body,
            status=self._status,
            content_type=one_line(self._content_type),
            body="".join(self._parts),
            seconds=round(time.monotonic() - self._began, 6),
            tokens=Tokens(input=reported.input, output=reported.output, cached=reported.cached),
            cost_usd=cost_usd,
            cost_estimated=cost_estimated,
            assumed_usd=assumed_usd,
            tools_called=[one_line(self._redactor.text(str(name))) for name in self._reading.tools_called],
            cause=self.failure.cause if self.failure else None,
            reason=self.failure.reason if self.failure else "",
            retried=retried,
            abandoned=self._abandoned,
        )

    async def _texts(self, response: httpx.Response, keep_alive_seconds: float | None) -> AsyncIterator[str]:
        size = 0
        response.encoding = "utf-8-sig"
        async for text in response.aiter_text():
            size += len(text)
            if size > MAX_REPLY_CHARACTERS:
                raise httpx.ReadError(f"the reply is over {MAX_REPLY_CHARACTERS >> 20} MiB")
            yield text
            if keep_alive_seconds and time.monotonic() - self._last_written > keep_alive_seconds:
                raise httpx.ReadTimeout(f"only keep-alives came for {keep_alive_seconds:g} s")

    async def _receive_whole(self, response: httpx.Response, body: str, on_answer: Callable[[], None]) -> None:
        body = self._redactor.document(body)
        if not response.is_success or body.lstrip().startswith("<"):
            self._parts.append(self._without_headers(body))
            self._classify(response, body)
        elif self._wire.wants_stream(self.request.path, self.request.body):
            # It is a whole reply, or a stream under the wrong content type. Either way the cell wants a stream.
            self._content_type = _STREAM
            data = ServerEvent.parse(body).data
            await self._receive_stream(_once(body if data is None else json.dumps(data)), on_answer)
        else:
            whole = ServerEvent.parse(body)
            self._parts.append(body)
            if self._read_and_mend(whole):
                self._parts = [json.dumps(whole.data)]

    async def _receive_stream(self, texts: AsyncIterator[str], on_answer: Callable[[], None]) -> None:
        redactor = StreamRedactor(self._redactor)
        try:
            async for received in server_events(texts):
                for event in readable_events(self._wire, received):
                    was_cut_off = self._reading.cut_off
                    self._read_event(event)
                    if was_cut_off and self._reading.error:
                        self._reading.error = None
                        continue
                    for redacted in redactor.feed(event):
                        self._parts.append(redacted.raw)
                if self._reading.error:
                    break
                # Only the opening events wait, so that an error before any of the answer can still be retried.
                if self._reading.began or self._reading.finished:
                    on_answer()
                    self._pass_on()
        finally:
            # What is still held ends like the start of a key, so it goes on only as part of a whole reply.
            if self._reading.finished:
                self._parts += [redacted.raw for redacted in redactor.flush()]

    def _read_event(self, event: ServerEvent) -> None:
        if event.data is None:  # the format's `stream_end`, which is all that some servers end a reply with
            self._reading.finished |= self._reading.began
            return
        if self._read_and_mend(event):
            event.rewrite()
        if event.name == "error" and not self._reading.error:
            self._reading.error = event.data

    def _read_and_mend(self, event: ServerEvent) -> bool:
        """Take in an event or a whole reply, and say if its data had to be changed for the cell."""
        if not isinstance(event.data, dict):
            return False
        changed = self._surrogates.mend(event)
        written_before = self._reading.written
        self._wire.read(self._reading, event.data)
        self._reading.error = self._reading.error or self._endpoint.error_in(event.data)
        if self._reading.written > written_before:
            self._last_written = time.monotonic()
        return self._wire.mend(event.data) or changed

    def _cost(self, tariff: Tariff, reported: Usage) -> tuple[float | None, bool, float]:
        """Return what this try cost, whether that is an estimate, and what it counts as if it is unknown."""
        if self._unserved and not (self._reading.began or self._reading.finished):
            return 0.0, False, 0.0
        if tariff.reports_cost(reported):
            return tariff.cost(reported), False, 0.0
        # A reply that was cut short, or never came, may still have been served and charged for.
        whole = self._reading.finished
        usage = estimated_usage(reported, self.request.body, self._reading.written, whole=whole)
        cost = tariff.cost(usage)
        is_estimate = usage != reported or not whole or tariff.borrowed
        return cost, bool(cost) and is_estimate, assumed_cost(usage) if cost is None else 0.0

    def _classify(self, response: httpx.Response, body: str) -> None:
        self._unserved = True
        status = 200 if response.is_success else response.status_code
        self._fail(self._endpoint.classify(status, response.headers, self._without_headers(body)))

    def _without_headers(self, error: str) -> str:
        """Remove the row's header values from an error, which may quote the request's headers."""
        return Redactor(self._endpoint.headers.values()).text(error)

    def _fail(self, failure: ProviderFailure) -> None:
        if self.reached_cell and RULES[failure.cause].retry == "request":
            failure = ProviderFailure("cut-stream", f"The reply was cut short. {failure.reason}")
        self.failure = failure

    def _pass_on(self) -> None:
        waiting = self._parts[self._passed_on :]
        if self._to is None or not waiting:
            return
        if not self.reached_cell:
            self._to.head(200, _STREAM if _STREAM in self._content_type else "application/json")
        self._to.data("".join(waiting))
        self._passed_on = len(self._parts)


def send_error(to: Responder, cause: str, reason: str) -> None:
    """Answer a cell's request with an error that every wire's SDK can read, and none retries."""
    # Claude Code and Codex retry most statuses by themselves, and give up at once on a 402.
    status = 403 if cause in ("refused", "unknown-field") else 402
    to.head(status, "application/json")
    to.data(json.dumps({"type": "error", "error": {"type": cause, "code": status, "message": reason}}))
    to.end()


async def _once(text: str) -> AsyncIterator[str]:
    yield text
