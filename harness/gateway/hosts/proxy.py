"""Makes the connections that a cell's proxy asks for, holds them to their limits, and records each one."""

import asyncio
import contextlib
import os
import secrets
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from harness.contract.frames import FrameError
from harness.contract.hosts import Connection, Destination
from harness.contract.tunnel import Duplex, SocketDuplex, Tunnel, TunnelAnswer, join
from harness.gateway.hosts.destinations import AllowList, NotAllowed
from harness.gateway.redact import Redactor

MAX_CONNECTIONS = 1000  # to allowed hosts, in one cell
MAX_BYTES = 1 << 30  # both ways, in one cell
MAX_RECORDED_REFUSALS = 1000
CONNECT_SECONDS = 10.0  # for each address
_TLS_HANDSHAKE = b"\x16\x03"
_MAX_HELLO_BYTES = 64 << 10


class Proxy:
    """Serves one cell's connections. Nothing that a program asks of it stops the cell; it is refused instead."""

    def __init__(
        self,
        allowed: AllowList,
        redactor: Redactor,
        log: Path,
        tool_calls: Callable[[], int] = lambda: 0,
        *,
        locked: bool = False,
    ) -> None:
        """A `locked` proxy shares the loopback with an agent or a service, which lacks its password."""
        self.key = secrets.token_hex(16) if locked else None
        self.agent_key: str | None = None
        self._allowed = self._allowed_agent = allowed
        self._allowed_after: AllowList | None = None  # once `after` has begun
        self._after_user: str | None = None
        self._redactor = redactor
        self._log = log
        self._tool_calls = tool_calls
        self._began = time.monotonic()
        self._connections = 0
        self._refusals = 0
        self._bytes = 0
        # By host and asker, the latest connection that was not made or was cut off.
        self._failed: dict[tuple[str, bool], Connection] = {}

    def admit_agent(self, hosts: Sequence[str]) -> None:
        """Give an agent that has hosts a password of its own. It opens only those, and no other opens them."""
        self.agent_key = secrets.token_hex(16) if hosts else None
        self._allowed_agent = replace(self._allowed, hosts=hosts, named_in="Agent(hosts=)")

    def narrow(self, policy: Sequence[str] | None) -> None:
        """Hold later connections to the task's own policy for the phase that begins."""
        self._allowed = replace(self._allowed, policy=policy)

    def begin_after(self, policy: Sequence[str] | None, user: str | None) -> None:
        """Give `after` its policy. With a `user`, only requests that name it are its own, and the rest the model's."""
        self._allowed_after, self._after_user = replace(self._allowed, policy=policy), user

    def failures(self) -> list[Connection]:
        """List the connections that were refused or not made, once for each host and asker."""
        return list(self._failed.values())

    def allowed_for(self, connection: Connection) -> AllowList:
        if connection.by_agent:
            return self._allowed_agent
        return self._allowed_after if connection.by_after and self._allowed_after else self._allowed

    async def serve(self, target: str, tunnel: Tunnel) -> None:
        """Connect a tunnel, or tell the cell why not. `target` is `host:port`, then a space and any user's name."""
        target, _, user = target.partition(" ")
        try:
            destination = Destination.parse(target)
        except ValueError:
            raise FrameError("a connection to something that is not a host") from None
        destination = destination._replace(port=destination.port or 443)
        connection = Connection(host=str(destination), at=self._now(), after_calls=self._tool_calls())
        connection.by_agent = user == self.agent_key  # the cell gives an agent's password as its name
        if not connection.by_agent:
            connection.by_after = self._allowed_after is not None and self._after_user in (None, user)
        try:
            server = await self._connect(destination, connection)
            with contextlib.suppress(OSError):  # the cell's end has gone
                if server is None:
                    status = 403 if connection.outcome == "refused" else 502
                    if status == 403 and self._after_user and not user:
                        status = 407  # some clients, such as git, give their name only when asked
                    await _answer(tunnel, TunnelAnswer(status=status, reason=connection.reason))
                    return
                with contextlib.closing(server):
                    await _answer(tunnel, TunnelAnswer())
                    await join(tunnel, _Screened(server, self, connection))
        finally:
            self._record(connection)

    def count(self, connection: Connection, *, sent: int = 0, received: int = 0) -> None:
        """Count bytes that are about to pass. Raises `OSError` past the limit, which cuts the connection off."""
        self._bytes += sent + received
        if self._bytes > MAX_BYTES:
            self._fail(connection, _over_limit(connection, f"{MAX_BYTES >> 20:,} MiB"))
            raise ConnectionAbortedError(connection.reason)
        connection.bytes_sent += sent
        connection.bytes_received += received

    def screen_hello(self, connection: Connection, hello: bytes) -> bool:
        """Say whether a TLS client's hello is whole. Raises `OSError` if it asks for a host that is not allowed.

        One address may serve many hosts, as a CDN's does, and a provider's may be among them.
        """
        try:
            if name := _server_name(hello):
                port = Destination.parse(connection.host).port
                self.allowed_for(connection).require_named(Destination.parse(name)._replace(port=port))
            return True
        except ssl.SSLWantReadError:
            if len(hello) <= _MAX_HELLO_BYTES:
                return False
            problem = "its hello is too long."
        except (ssl.SSLError, ValueError):
            problem = "its hello cannot be read."
        except NotAllowed as error:
            problem = str(error)
        self._fail(connection, NotAllowed(f"A TLS connection to {connection.host} was cut off: {problem}"))
        raise ConnectionAbortedError(connection.reason)

    def _now(self) -> float:
        return time.monotonic() - self._began

    async def _connect(self, destination: Destination, connection: Connection) -> Duplex | None:
        try:
            self.allowed_for(connection).require_named(destination)
            self._connections += 1
            if self._connections > MAX_CONNECTIONS:
                raise _over_limit(connection, f"{MAX_CONNECTIONS:,} connections")
            if self._bytes > MAX_BYTES:
                raise _over_limit(connection, f"{MAX_BYTES >> 20:,} MiB")
            *others, last = await self.allowed_for(connection).addresses(destination)
            for address in others:
                with contextlib.suppress(OSError):
                    return await _open(address, destination, connection)
            return await _open(last, destination, connection)
        except (NotAllowed, OSError) as error:
            self._fail(connection, error)
            return None

    def _fail(self, connection: Connection, error: NotAllowed | OSError) -> None:
        if isinstance(error, NotAllowed):
            connection.outcome, connection.reason = "refused", str(error)
        else:
            # asyncio words a failed connection in its own way, which leaves out the cause.
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "timed out"
            connection.reason = f"{connection.host} is allowed, but could not be reached: {cause}."
        self._failed.pop((connection.host, connection.by_after), None)
        self._failed[connection.host, connection.by_after] = connection
        if len(self._failed) > MAX_RECORDED_REFUSALS:
            del self._failed[next(iter(self._failed))]

    def _record(self, connection: Connection) -> None:
        if connection.outcome == "refused" and connection.address is None:
            self._refusals += 1
            if self._refusals > MAX_RECORDED_REFUSALS:
                return
        if connection.outcome == "unreachable" and not connection.reason:
            connection.reason = "The cell stopped waiting for it."
        rounded = {"at": round(connection.at, 3), "seconds": round(self._now() - connection.at, 3)}
        line = connection.model_copy(update=rounded).model_dump_json()
        with self._log.open("ab") as file:
            file.write(self._redactor.data(line.encode()) + b"\n")


class _Screened:
    """Implements `Duplex` on a connection to a host. It counts the bytes, and checks the name that TLS asks for."""

    def __init__(self, server: Duplex, proxy: Proxy, connection: Connection) -> None:
        self._server = server
        self._proxy = proxy
        self._connection = connection
        self._opening: bytes | None = b""  # held until it is known to be no hello, or a whole one

    async def read(self) -> bytes:
        data = await self._server.read()
        if self._connection.outcome == "refused":
            raise ConnectionAbortedError(self._connection.reason)
        self._proxy.count(self._connection, received=len(data))
        return data

    async def write(self, data: bytes) -> None:
        try:
            data = self._screen_opening(data)
            self._proxy.count(self._connection, sent=len(data))
        except OSError:
            self._server.close()  # which ends the other direction too
            raise
        await self._server.write(data)

    async def write_eof(self) -> None:
        await self._server.write_eof()

    def close(self) -> None:
        self._server.close()

    def _screen_opening(self, data: bytes) -> bytes:
        if self._opening is None:
            return data
        self._opening += data
        is_tls = _TLS_HANDSHAKE.startswith(self._opening[:2])
        if is_tls and not self._proxy.screen_hello(self._connection, self._opening):
            return b""
        opening, self._opening = self._opening, None
        return opening


def _server_name(hello: bytes) -> str | None:
    """Return the name in a TLS client's hello, if it has one. Raises `SSLWantReadError` if the hello is not whole."""
    names: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda connection, name, context: names.append(name)
    incoming = ssl.MemoryBIO()
    incoming.write(hello)
    try:
        context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    except ssl.SSLError:  # it always fails, having no certificate
        if not names:
            raise
    return names[0]


async def _open(address: str, destination: Destination, connection: Connection) -> Duplex:
    async with asyncio.timeout(CONNECT_SECONDS):
        reader, writer = await asyncio.open_connection(address, destination.port)
    connection.outcome, connection.address = "connected", address
    return SocketDuplex(reader, writer)


async def _answer(tunnel: Tunnel, answer: TunnelAnswer) -> None:
    await tunnel.write(answer.model_dump_json().encode())


def _over_limit(connection: Connection, limit: str) -> NotAllowed:
    return NotAllowed(f"The cell passed the proxy's limit of {limit}, at {connection.host}.")
