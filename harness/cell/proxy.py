"""Serves an HTTP proxy on the cell's loopback. It asks the host for each connection, and the host decides."""

import asyncio
import base64
import contextlib
import secrets
from collections.abc import AsyncIterator, Collection
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from harness.cell.link import Link
from harness.contract.frames import FrameKind
from harness.contract.hosts import Destination
from harness.contract.spec import AGENT_PORT, PROXY_PORT, RELAY_PORT, ProxySpec
from harness.contract.tunnel import MAX_OPEN_TUNNELS, Duplex, SocketDuplex, TunnelAnswer, join

MAX_CLIENTS = 256  # at once, so that no program can use up the driver's file descriptors
_OWN_PORTS = (RELAY_PORT, AGENT_PORT, PROXY_PORT)
_HOP_HEADERS = (b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade")


class _TurnedDown(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class ProxyListener:
    """Takes `CONNECT` and plain HTTP requests from the cell's programs, one to a connection."""

    def __init__(self, link: Link, spec: ProxySpec, services: Collection[str] = ()) -> None:
        self._link = link
        self._services = services
        self._spec = spec
        self._clients = 0
        self._forwarders: list[asyncio.Server] = []
        self._tunnels = asyncio.Semaphore(MAX_OPEN_TUNNELS)

    async def start(self, port: int = PROXY_PORT) -> asyncio.Server:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", port)
        return self._server

    async def forward_agents_ports(self) -> None:
        """Offer each of the agent's hosts at its own port of the loopback, since a database's client knows no proxy.

        No password guards these ports, so this is only for a cell in which the model runs nothing beside the agent.
        """
        named = [Destination.parse(host) for host in self._spec.agent_hosts]
        ports = [destination.port for destination in named]
        for destination in named:
            if (port := destination.port) and port >= 1024 and port not in _OWN_PORTS and ports.count(port) == 1:
                forward = partial(self._forward_port, destination)
                self._forwarders.append(await asyncio.start_server(forward, "127.0.0.1", port))

    async def _forward_port(self, to: Destination, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(SocketDuplex(reader, writer)) as client, contextlib.suppress(_TurnedDown, OSError):
            async with self._connect(to, self._spec.agent_key or "") as server:
                await join(client, server)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = SocketDuplex(reader, writer)
        http = h11.Connection(h11.SERVER)
        self._clients += 1
        try:
            with contextlib.suppress(h11.ProtocolError, OSError):
                request = await _next_event(http, client) if self._clients <= MAX_CLIENTS else None
                if isinstance(request, h11.Request):
                    await self._answer(request, http, client)
        finally:
            self._clients -= 1
            client.close()

    async def _answer(self, request: h11.Request, http: h11.Connection, client: Duplex) -> None:
        try:
            user = self._user_of(request)
            async with self._connect(_destination_of(request), user) as server:
                if request.method == b"CONNECT":
                    await client.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    await server.write(http.trailing_data[0])
                    await join(client, server)
                else:
                    await _forward(request, http, client, server)
        except _TurnedDown as refusal:
            await _send_refusal(refusal, client)

    def _user_of(self, request: h11.Request) -> str:
        """Return the user's name, by which the host knows `after` and an agent. Requires any password."""
        offered = dict(request.headers).get(b"proxy-authorization", b"").rpartition(b" ")[2]
        user = password = b""
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(offered).partition(b":")
        if self._spec.agent_key and secrets.compare_digest(password, self._spec.agent_key.encode()):
            return self._spec.agent_key  # which no other program can give as its name
        if self._spec.key and not secrets.compare_digest(password, self._spec.key.encode()):
            raise _TurnedDown(407, "This proxy needs the password that is in HTTP_PROXY.")
        return user[:100].decode("ascii", errors="ignore")

    @contextlib.asynccontextmanager
    async def _connect(self, destination: Destination, user: str) -> AsyncIterator[Duplex]:
        own = await self._own_listener(destination, user)
        if own:
            with contextlib.closing(own):
                yield own
            return
        async with self._tunnels:
            with self._link.tunnel(FrameKind.CONNECT, f"{destination} {user}") as tunnel:
                answer = TunnelAnswer.model_validate_json(await tunnel.read())
                if answer.status != 200:
                    raise _TurnedDown(answer.status, answer.reason)
                yield tunnel

    async def _own_listener(self, destination: Destination, user: str) -> Duplex | None:
        """Connect to the cell's own loopback, such as its site, unless the task names that port of the host's.

        NO_PROXY cannot tell the two apart, since many clients ignore a port in it.
        """
        if destination.host in self._services:
            try:
                return SocketDuplex(*await asyncio.open_connection("127.0.0.1", destination.port))
            except OSError:
                raise _TurnedDown(502, f"The service does not listen at {destination}.") from None
        hosts = self._spec.agent_hosts if user == self._spec.agent_key else self._spec.hosts
        if destination.is_loopback and not destination.is_among(hosts):
            with contextlib.suppress(OSError):
                return SocketDuplex(*await asyncio.open_connection(destination.host, destination.port))
        return None


def _destination_of(request: h11.Request) -> Destination:
    target = request.target.decode("latin-1")
    try:
        if request.method == b"CONNECT":
            destination = Destination.parse(target)
            return destination._replace(port=destination.port or 443)
        if target.lower().startswith("http://"):
            return Destination.of_url(target)
    except ValueError:
        raise _TurnedDown(400, "The request does not name a valid host.") from None
    raise _TurnedDown(400, "This is a proxy. It takes an http:// URL, or CONNECT for anything else.")


async def _forward(request: h11.Request, incoming: h11.Connection, client: Duplex, server: Duplex) -> None:
    """Pass on one request and its response. Both say `close`, since the client's next one may be for another host."""
    outgoing = h11.Connection(h11.CLIENT)
    url = urlsplit(request.target)
    target = (url.path or b"/") + (b"?" + url.query if url.query else b"")
    headers = [(name, value) for name, value in _end_to_end_headers(request) if name.lower() != b"host"]
    headers.insert(0, (b"Host", url.netloc.rpartition(b"@")[2]))
    await server.write(outgoing.send(h11.Request(method=request.method, target=target, headers=headers)))

    async def send_body() -> None:
        with contextlib.suppress(h11.ProtocolError, OSError):  # a server may answer without reading it all
            await _copy_body(incoming, client, outgoing, server)

    async def send_response() -> None:
        while isinstance(response := await _next_event(outgoing, server), h11.InformationalResponse):
            await client.write(incoming.send(response))
        if isinstance(response, h11.Response):
            headers = _end_to_end_headers(response)
            head = h11.Response(status_code=response.status_code, reason=response.reason, headers=headers)
            await client.write(incoming.send(head))
            await _copy_body(outgoing, server, incoming, client)

    sending = asyncio.create_task(send_body())
    try:
        await send_response()
    finally:
        sending.cancel()


def _end_to_end_headers(head: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    kept = [(name, value) for name, value in head.headers.raw_items() if name.lower() not in _HOP_HEADERS]
    return [*kept, (b"Connection", b"close")]


async def _copy_body(reading: h11.Connection, source: Duplex, writing: h11.Connection, target: Duplex) -> None:
    while isinstance(event := await _next_event(reading, source), h11.Data):
        await target.write(writing.send(event))
    await target.write(writing.send(h11.EndOfMessage()))


async def _next_event(http: h11.Connection, source: Duplex) -> object:
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(await source.read())
    return event


async def _send_refusal(refusal: _TurnedDown, client: Duplex) -> None:
    # The reason is in the status line too, which is all that most clients show of a refused CONNECT.
    body = f"{refusal}\n"
    head = [
        f"HTTP/1.1 {refusal.status} {HTTPStatus(refusal.status).phrase}: {' '.join(str(refusal).split())}",
        "Content-Type: text/plain",
        f"Content-Length: {len(body)}",
        "Connection: close",
    ]
    if refusal.status == 407:
        head.append('Proxy-Authenticate: Basic realm="cell"')
    await client.write("\r\n".join([*head, "", body]).encode("ascii", errors="replace"))
    # Closing with a request's body unread would reset the connection before the client had read why.
    await client.write_eof()
    async with asyncio.timeout(5):
        while await client.read():
            pass
