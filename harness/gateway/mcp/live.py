"""Reaches a remote MCP server for a cell, by Streamable HTTP or the older SSE transport, and adds its headers."""

import asyncio
import contextlib
import re
import ssl
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import httpx

from harness.certificates import ca_bundle
from harness.contract.outcomes import Fault
from harness.contract.remote import Message, is_request, is_response
from harness.contract.untrusted import parse_untrusted
from harness.gateway.mcp.headers import SESSION_HEADER, SessionHeaders
from harness.gateway.mcp.sessions import MAX_MESSAGE_BYTES, SERVER_FAILED, Deliver, is_message, redact_json
from harness.gateway.redact import Redactor
from harness.gateway.sse import ServerEvent, server_events
from harness.suite.apps.remote_servers import RemoteServer
from harness.text import one_line

CONNECT_SECONDS = 20.0
GOODBYE_SECONDS = 2.0
RECONNECT_SECONDS = 1.0
MAX_OPEN_REQUESTS = 16
_EVENT_ID = re.compile(r"^id: ?([ -~]+)", re.MULTILINE)
_EVENT_STREAM = {"accept": "text/event-stream"}


@dataclass(frozen=True)
class LiveServer:
    """Implements `RemoteUpstream` on a server that the suite names."""

    name: str
    server: RemoteServer

    async def run_session(self, number: int, messages: AsyncIterator[Message], deliver: Deliver) -> None:
        """Send each message, and deliver what comes back. Raises `Fault`, which names the server, if that fails."""
        async with self._client() as client:
            try:
                await _Session(self, client, deliver).run(messages)
            except ExceptionGroup as group:
                error = group.exceptions[0]
                if isinstance(error, httpx.HTTPError | httpx.InvalidURL):
                    detail = one_line(str(error), 200).removesuffix(".") or type(error).__name__
                    raise self.failed(f"could not be reached: {detail}. Check that it is running") from None
                raise error from None

    def failed(self, problem: str) -> Fault:
        """Make the fault that ends a cell because of this server."""
        return Fault(SERVER_FAILED, f"The remote server {self.name} at {self.server.origin} {problem}.")

    def _client(self) -> httpx.AsyncClient:
        try:
            return httpx.AsyncClient(
                headers=dict(self.server.headers),
                verify=_trusting(ca_bundle()),
                trust_env=not self.server.destination.is_loopback,  # which a company's proxy could not reach
                timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),  # Conch limits each call
                follow_redirects=True,
                event_hooks={"request": [self._require_origin]},
            )
        except (ImportError, ValueError, httpx.InvalidURL):  # not quoted: it may hold a password
            raise self.failed("cannot be reached by the proxy in HTTPS_PROXY or ALL_PROXY. Correct that") from None

    async def _require_origin(self, request: httpx.Request) -> None:
        """Keep a redirect, or the endpoint that an SSE server names, from taking the headers elsewhere."""
        asked, own = request.url, httpx.URL(self.server.url)
        if (asked.scheme, asked.netloc) != (own.scheme, own.netloc):
            other = one_line(f"{asked.scheme}://{asked.netloc.decode()}", 100)
            raise self.failed(f"points to {other}, which is not sent its headers. If that is right, put it in its url")


@cache
def _trusting(bundle: Path) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=bundle)


class _Session:
    """Holds one session with a server."""

    def __init__(self, live: LiveServer, client: httpx.AsyncClient, deliver: Deliver) -> None:
        self._live = live
        self._url = live.server.url
        self._redactor = Redactor(live.server.secrets)
        self._client = client
        self._to_cell = deliver
        self._headers = SessionHeaders()
        self._sse_endpoint: httpx.URL | None = None  # where the older transport takes messages
        self._unanswered: set[object] = set()  # the ids of the cell's requests
        self._places = asyncio.Semaphore(MAX_OPEN_REQUESTS)
        self._group = asyncio.TaskGroup()
        self._tasks: list[asyncio.Task[None]] = []

    async def run(self, messages: AsyncIterator[Message]) -> None:
        try:
            async with self._group:
                async for message in messages:
                    await self._take(message)
                for task in self._tasks:
                    task.cancel()
        finally:
            if SESSION_HEADER in self._headers.common:
                # The cell often ends just after it has closed its side, which must not cut the goodbye short.
                goodbye = asyncio.create_task(self._say_goodbye())
                try:
                    await asyncio.shield(goodbye)
                finally:
                    await goodbye

    async def _say_goodbye(self) -> None:
        """Ask the server to forget the session."""
        with contextlib.suppress(httpx.HTTPError, TimeoutError, Fault):
            async with asyncio.timeout(GOODBYE_SECONDS):
                await self._client.delete(self._url, headers=self._headers.common)

    async def _take(self, message: Message) -> None:
        if self._live.server.sse and not self._sse_endpoint:
            await self._open_sse("")
        if is_request(message):
            self._unanswered.add(message["id"])
            self._start(self._ask(message))
        elif not self._headers.stateless:  # which takes nothing but requests
            await self._post(message)  # in order, before whatever follows it
            if message.get("method") == "notifications/initialized" and SESSION_HEADER in self._headers.common:
                self._start(self._listen())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(self._group.create_task(work))

    async def _ask(self, request: Message) -> None:
        async with self._places:
            last_event = await self._post(request)
            # A server may end the stream early, for the client to take it up again.
            while request["id"] in self._unanswered and last_event:
                await asyncio.sleep(RECONNECT_SECONDS)
                async with self._get({"last-event-id": last_event}) as response:
                    self._require_success(response)
                    last_event = await self._deliver_events(response, until=request) or last_event
            if request["id"] in self._unanswered and not self._sse_endpoint:
                raise self._live.failed(f"ended its reply to {one_line(request['method'], 60)} with no answer")

    async def _post(self, message: Message) -> str | None:
        """Send a message and deliver what the reply holds. Return the id of its last event, if that had one."""
        url, headers = self._sse_endpoint or self._url, self._headers.of(message)
        async with self._client.stream("POST", url, json=message, headers=headers) as response:
            if not response.is_success:
                await self._handle_rejection(message, response)
                return None
            if message.get("method") == "initialize" and SESSION_HEADER in response.headers:
                self._headers.common[SESSION_HEADER] = response.headers[SESSION_HEADER]
            if self._sse_endpoint or not is_request(message):
                return None
            if _is_event_stream(response):
                return await self._deliver_events(response, until=message)
            await self._deliver_text(await self._read(response))
            return None

    async def _handle_rejection(self, message: Message, response: httpx.Response) -> None:
        status = response.status_code
        session_ended = status == 404 and SESSION_HEADER in self._headers.common
        if status in (401, 403, 407, 408, 429) or not response.is_client_error or session_ended:
            self._require_success(response)
        if not is_request(message):
            return  # a server need not know every notification
        error = _error_in(await self._read(response))
        if message["method"] == "initialize" and not self._sse_endpoint and (error is None or status == 405):
            await self._open_sse(f" with HTTP {status}")
            await self._post(message)
        else:
            # The request was wrong and the server is well, as when it does not speak this version of MCP.
            error = error or {"code": -32600, "message": f"HTTP {status}"}
            await self._deliver({"jsonrpc": "2.0", "id": message["id"], "error": error})

    async def _listen(self) -> None:
        """Deliver what the server sends by itself. It need not offer that, so a failure here is none."""
        with contextlib.suppress(httpx.HTTPError):
            while True:
                async with self._get() as response:
                    if not (response.is_success and _is_event_stream(response)):
                        return
                    await self._deliver_events(response)
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _open_sse(self, post_answered: str) -> None:
        """Open the older transport: one stream, whose first event says where to send messages."""
        opened = asyncio.Event()

        async def keep_open() -> None:
            async with self._get() as response:
                if response.status_code in (400, 404, 405, 406) or (
                    response.is_success and not _is_event_stream(response)
                ):
                    how = post_answered or f" with HTTP {response.status_code}"
                    raise self._live.failed(f"answered{how}, and not as an MCP server. Check the path in its url")
                self._require_success(response)
                async for event in self._events(response):
                    if event.name == "endpoint":
                        self._sse_endpoint = response.url.join(event.text)
                        opened.set()
                    elif event.name in ("", "message") and event.text:
                        await self._deliver_text(event.text)
            raise self._live.failed("closed its event stream")

        self._start(keep_open())
        try:
            await asyncio.wait_for(opened.wait(), CONNECT_SECONDS)
        except TimeoutError:
            raise self._live.failed('did not say where to send messages. Check its url and its "type"') from None

    def _get(self, extra: dict[str, str] | None = None) -> contextlib.AbstractAsyncContextManager[httpx.Response]:
        return self._client.stream("GET", self._url, headers=_EVENT_STREAM | self._headers.common | (extra or {}))

    def _require_success(self, response: httpx.Response) -> None:
        status = response.status_code
        if status in (401, 403):
            fix = (
                "Check the token in its headers"
                if self._live.server.headers
                else 'Give its entry "headers" with a token'
            )
            raise self._live.failed(
                f"refused the request with HTTP {status}. {fix}; a sign-in by OAuth is not supported"
            )
        if not response.is_success:
            raise self._live.failed(f"answered with HTTP {status}")

    async def _deliver_events(self, response: httpx.Response, until: Message | None = None) -> str | None:
        last_event = None
        try:
            async for event in self._events(response):
                if found := _EVENT_ID.search(event.raw):
                    last_event = found[1].strip()
                if event.name in ("", "message") and event.text:
                    await self._deliver_text(event.text)
                if until and until["id"] not in self._unanswered:
                    break
        except httpx.TransportError:
            if not last_event:
                raise
        return last_event

    async def _deliver_text(self, text: str) -> None:
        try:
            parsed = parse_untrusted(text.encode())
        except ValueError:
            parsed = None
        for message in parsed if isinstance(parsed, list) else [parsed]:  # MCP 2025-03-26 allows a batch
            if not is_message(message):
                quoted = one_line(self._redactor.text(text), 80)
                raise self._live.failed(f"sent {quoted!r}, which is not MCP. Check the path in its url")
            await self._deliver(message)

    async def _deliver(self, message: Message) -> None:
        if is_response(message):
            self._unanswered.discard(message.get("id"))
            self._headers.note_result(message.get("result"))
        await self._to_cell(redact_json(message, self._redactor))

    async def _events(self, response: httpx.Response) -> AsyncIterator[ServerEvent]:
        size = 0

        async def chunks() -> AsyncIterator[str]:
            nonlocal size
            async for chunk in response.aiter_text():
                size += len(chunk)
                self._require_size(size)
                yield chunk

        async for event in server_events(chunks()):
            size = 0
            yield event

    async def _read(self, response: httpx.Response) -> str:
        text = ""
        async for chunk in response.aiter_text():
            text += chunk
            self._require_size(len(text))
        return text

    def _require_size(self, size: int) -> None:
        if size > MAX_MESSAGE_BYTES:
            raise self._live.failed(f"sent a message over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


def _is_event_stream(response: httpx.Response) -> bool:
    return "text/event-stream" in response.headers.get("content-type", "").lower()


def _error_in(text: str) -> Any:
    """Return the JSON-RPC error in a rejection's body, or `None`."""
    with contextlib.suppress(ValueError):
        body = parse_untrusted(text.encode())
        if is_message(body):
            return body.get("error")
    return None
