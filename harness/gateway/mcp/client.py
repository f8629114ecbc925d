"""Passes one session's messages over the `mcp` package's transports: Streamable HTTP, or else the older SSE.

Those transports read a reply of any size, and turn most failures into an error for the model to read. So each response
is screened before they see it, and a server that is at fault ends the cell as an error.
"""

import logging
import math
import ssl
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import CONNECTION_CLOSED, INVALID_REQUEST, PROTOCOL_VERSION_META_KEY, jsonrpc_message_adapter

from harness.certificates import ca_bundle
from harness.contract.outcomes import Fault
from harness.contract.remote import Message, is_request, is_response
from harness.contract.untrusted import parse_untrusted
from harness.gateway.mcp.sessions import MAX_MESSAGE_BYTES, SERVER_FAILED, Deliver
from harness.gateway.redact import Redactor
from harness.gateway.sse import ServerEvent, server_events
from harness.suite.apps.remote_servers import RemoteServer
from harness.text import one_line

CONNECT_SECONDS = 20.0
MAX_OPEN_REQUESTS = 16

for _transport in (sse_client, streamable_http_client):
    logging.getLogger(_transport.__module__).disabled = True  # it quotes URLs and replies, which may hold a token


class Session:
    def __init__(self, name: str, server: RemoteServer, deliver: Deliver) -> None:
        self._name = name
        self._server = server
        self._to_cell = deliver
        self._sse = server.sse
        self._turned_down: tuple[Message, int] | None = None  # the handshake and its status, if SSE is the second try
        self._version = ""  # which the handshake settled on
        self._schemas: dict[str, Any] = {}  # by tool
        self._unanswered: dict[object, str] = {}  # by the id of a request that was sent, its method
        self._places = anyio.Semaphore(MAX_OPEN_REQUESTS)
        self._whole, self._first_try = anyio.CancelScope(), anyio.CancelScope()
        self._fault: Fault | None = None

    async def run(self, messages: AsyncIterator[Message]) -> None:
        """Raises `Fault`, which names the server, if that cannot be used."""
        to_send, outbox = anyio.create_memory_object_stream[Message]()

        async def take() -> None:
            async for message in messages:
                await to_send.send(message)
            self.end()

        try:
            async with to_send, outbox, anyio.create_task_group() as tasks:
                tasks.start_soon(take)
                with self._whole:
                    await self._connect(outbox)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            error: Exception = group
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise self._fault or error from None
        if self._fault:
            raise self._fault

    def end(self) -> None:
        """Stop. The transport still asks the server to forget the session, and waits a few seconds for that."""
        self._whole.cancel()

    def _fail(self, problem: str) -> NoReturn:
        """End the session as well as raising, since a transport may swallow the exception."""
        fault = Fault(SERVER_FAILED, f"The remote server {self._name} at {self._server.origin} {problem}.")
        self._fault = self._fault or fault
        self.end()
        raise fault

    async def _connect(self, outbox: AsyncIterator[Message]) -> None:
        url = self._server.url
        if not self._sse:
            async with self._client() as http:
                with self._first_try:
                    await self._relay(streamable_http_client(url, http_client=http, max_sse_event_size=None), outbox)
        self._sse = True
        await self._relay(sse_client(url, httpx_client_factory=self._client, max_sse_event_size=None), outbox)

    async def _relay(self, transport: AbstractAsyncContextManager[Any], outbox: AsyncIterator[Message]) -> None:
        async def send(message: Message) -> None:
            if is_request(message):
                if message["id"] not in self._unanswered:
                    await self._places.acquire()
                self._unanswered[message["id"]] = message["method"]
            elif message.get("method") == "notifications/cancelled":
                self._close_request((message.get("params") or {}).get("requestId"))
            try:
                parsed = jsonrpc_message_adapter.validate_python(message)
            except ValueError:
                raise Fault("broke-limit", "A message to a remote server was not JSON-RPC.") from None
            await write.send(SessionMessage(parsed, ClientMessageMetadata(headers=self._headers_of(message))))

        async def send_all() -> None:
            if self._turned_down:
                await send(self._turned_down[0])
            async for message in outbox:
                if is_request(message):  # one that waits for a place must not hold up the answer to an elicitation
                    tasks.start_soon(send, message)
                else:
                    await send(message)

        with anyio.move_on_after(CONNECT_SECONDS) as connecting:
            async with transport as (read, write), anyio.create_task_group() as tasks:
                connecting.deadline = math.inf
                tasks.start_soon(send_all)
                async for item in read:
                    if isinstance(item, SessionMessage):
                        await self._receive(item)
                self._fail("closed its event stream")
        self._fail('did not say where to send messages. Check its url and its "type"')

    async def _receive(self, item: SessionMessage) -> None:
        message = item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
        # Only an error that the transport made up has metadata.
        if item.metadata and message["error"]["code"] == CONNECTION_CLOSED and message["id"] in self._unanswered:
            self._fail(f"ended its reply to {one_line(self._unanswered[message['id']], 60)} with no answer")
        await self._deliver(message)

    async def _deliver(self, message: Message) -> None:
        if is_response(message):
            method, result = self._close_request(message.get("id")), message.get("result") or {}
            if method is None:
                return
            if method == "initialize":
                self._version = str(result.get("protocolVersion", ""))
            for tool in result["tools"] if isinstance(result.get("tools"), list) else ():
                if isinstance(tool, dict) and not inbound.find_invalid_x_mcp_header(tool.get("inputSchema")):
                    self._schemas[str(tool.get("name"))] = tool.get("inputSchema")
        await self._to_cell(message)

    def _close_request(self, request_id: object) -> str | None:
        method = self._unanswered.pop(request_id, None) if isinstance(request_id, str | int) else None
        if method is not None:
            self._places.release()
        return method

    def _headers_of(self, message: Message) -> dict[str, str]:
        """From MCP 2026-07-28 there is no handshake, and each request repeats parts of its body in headers."""
        method, params = message.get("method", ""), message.get("params") or {}
        meta = params.get("_meta")
        stated = meta.get(PROTOCOL_VERSION_META_KEY) if isinstance(meta, dict) else None
        values = {inbound.MCP_PROTOCOL_VERSION_HEADER: stated or self._version}
        if stated:
            values[inbound.MCP_METHOD_HEADER] = method
            values[inbound.MCP_NAME_HEADER] = params.get(inbound.NAME_BEARING_METHODS.get(method))
        headers = {name: inbound.encode_header_value(str(value)) for name, value in values.items() if value}
        if stated and method == "tools/call":
            mirrored = inbound.x_mcp_header_map(self._schemas.get(str(params.get("name"))))
            headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
        return headers

    def _client(self, *_: object, **__: object) -> httpx2.AsyncClient:
        screen, fail, is_sse = self._screen, self._fail, self._sse

        class Client(httpx2.AsyncClient):
            async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
                # A server need not offer a stream of its own, nor a way to end a session.
                needed = request.method == "POST" or is_sse
                try:
                    return await screen(await super().send(request, stream=True), needed=needed)
                except httpx2.HTTPError as error:
                    if needed:
                        detail = one_line(str(error), 200).removesuffix(".") or type(error).__name__
                        fail(f"could not be reached: {detail}. Check that it is running")
                    raise

        try:
            return Client(
                headers=dict(self._server.headers),
                verify=_trusting(ca_bundle()),
                trust_env=not self._server.destination.is_loopback,  # which a company's proxy could not reach
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),  # Conch limits each call
            )
        except (ImportError, ValueError, httpx2.InvalidURL):  # not quoted: it may hold a password
            self._fail("cannot be reached by the proxy in HTTPS_PROXY or ALL_PROXY. Correct that")

    async def _screen(self, response: httpx2.Response, *, needed: bool) -> httpx2.Response:
        """Return what the transport may see of a response: no body, or a stream of sound messages."""
        request, status = response.request, response.status_code
        sent: Message = parse_untrusted(await request.aread()) if request.method == "POST" else {}
        is_stream = "text/event-stream" in response.headers.get("content-type", "").lower()
        if response.is_success and (is_request(sent) and not self._sse if sent else is_stream):
            headers = {"content-type": "text/event-stream", MCP_SESSION_ID: response.headers.get(MCP_SESSION_ID, "")}
            body = _Body(self._events(response) if is_stream else self._as_events(response), response)
            return httpx2.Response(200, headers=headers, stream=body, request=request)
        async with aclosing(response):
            if response.has_redirect_location:
                self._require_origin(response.url.join(response.headers["location"]))
            elif needed and not sent and (response.is_success or status in (400, 404, 405, 406)):
                status = self._turned_down[1] if self._turned_down else status
                self._fail(f"answered with HTTP {status}, and not as an MCP server. Check the path in its url")
            elif needed and not response.is_success:
                await self._handle_rejection(sent, response)
                status = 202
        empty = httpx2.Response(status, request=request)
        empty.next_request = response.next_request  # of a redirect
        return empty

    async def _handle_rejection(self, sent: Message, response: httpx2.Response) -> None:
        status = response.status_code
        if status in (401, 403):
            fix = "Check the token in its headers" if self._server.headers else 'Give its entry "headers" with a token'
            self._fail(f"refused the request with HTTP {status}. {fix}; a sign-in by OAuth is not supported")
        session_ended = status == 404 and MCP_SESSION_ID in response.request.headers
        if status in (407, 408, 429) or not response.is_client_error or session_ended or not sent:
            self._fail(f"answered with HTTP {status}")
        if not is_request(sent):
            return  # a server need not know every notification
        text, error = await self._read(response), None
        with suppress(ValueError):
            body = parse_untrusted(text.encode())
            error = body.get("error") if isinstance(body, dict) and body.get("jsonrpc") == "2.0" else None
        if sent["method"] == "initialize" and not self._sse and (error is None or status == 405):
            self._turned_down = sent, status
            self._first_try.cancel()
            await anyio.sleep_forever()
        # The request was wrong and the server is well, as when it does not speak this version of MCP.
        error = error or {"code": INVALID_REQUEST, "message": f"HTTP {status}"}
        await self._deliver({"jsonrpc": "2.0", "id": sent["id"], "error": error})

    def _require_origin(self, asked: httpx2.URL) -> None:
        """Keep a redirect, or the endpoint that an SSE server names, from taking the headers elsewhere."""
        own = httpx2.URL(self._server.url)
        if (asked.scheme, asked.netloc) != (own.scheme, own.netloc):
            other = one_line(f"{asked.scheme}://{asked.netloc.decode()}", 100)
            self._fail(f"points to {other}, which is not sent its headers. If that is right, put it in its url")

    async def _events(self, response: httpx2.Response) -> AsyncIterator[str]:
        size = 0

        async def chunks() -> AsyncIterator[str]:
            nonlocal size
            async for chunk in response.aiter_text():
                size += len(chunk)
                self._require_size(size)
                yield chunk

        async for event in server_events(chunks()):
            size = 0
            if event.name == "endpoint":
                self._require_origin(response.url.join(event.text))
            if event.name in ("", "message") and event.text:
                messages = self._sound(event.text)
                yield messages if isinstance(event.data, list) else event.raw  # with its `id` and `retry`
            else:
                yield event.raw
        if self._sse:
            self._fail("closed its event stream")

    async def _as_events(self, response: httpx2.Response) -> AsyncIterator[str]:
        yield self._sound(await self._read(response))

    def _sound(self, text: str) -> str:
        """Return an event for each message in the text. MCP 2025-03-26 allows a batch."""
        try:
            parsed = parse_untrusted(text.encode())
            messages = parsed if isinstance(parsed, list) else [parsed]
            for message in messages:
                jsonrpc_message_adapter.validate_python(message)
        except ValueError:
            quoted = one_line(Redactor(self._server.secrets).text(text), 80)
            self._fail(f"sent {quoted!r}, which is not MCP. Check the path in its url")
        return "".join(ServerEvent.of(message).raw for message in messages)

    async def _read(self, response: httpx2.Response) -> str:
        text = ""
        async for chunk in response.aiter_text():
            text += chunk
            self._require_size(len(text))
        return text

    def _require_size(self, size: int) -> None:
        if size > MAX_MESSAGE_BYTES:
            self._fail(f"sent a message over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


class _Body(httpx2.AsyncByteStream):
    def __init__(self, events: AsyncIterator[str], source: httpx2.Response) -> None:
        self._events = events
        self._source = source

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for event in self._events:
            yield event.encode()

    async def aclose(self) -> None:
        await self._source.aclose()


@cache
def _trusting(bundle: Path) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=bundle)
