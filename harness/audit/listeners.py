"""Starts the listeners, each on a loopback, that are all that a network probe aims at."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass

from harness.sandbox.backend import PYTHON, Backend, ContainerSpec

START_SECONDS = 60
HOST_GREETING = "the host"
NEIGHBOUR_GREETING = "the neighbour"
_NEIGHBOUR = """
import socket, sys, threading
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
def greet():
    while True:
        with server.accept()[0] as connection:
            connection.sendall(sys.argv[2].encode())
threading.Thread(target=greet, daemon=True).start()
print(socket.create_connection(server.getsockname()).recv(100).decode(), flush=True)
sys.stdin.read()
"""


@contextlib.asynccontextmanager
async def on_the_host() -> AsyncIterator[int]:
    """Listen on the host's loopback, and yield the port."""

    def greet(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(HOST_GREETING.encode())
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


class PlantedRemoteServer:
    """Plays a remote MCP server. It answers one `ping`, and echoes the token that came with it."""

    def __init__(self) -> None:
        self.token = f"planted-{secrets.token_hex(20)}"
        self.url = ""
        self.got_token = False

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection."""
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        self.got_token = self.token in head
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"head": head}})
        writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode())
        await reader.read()
        writer.close()


@dataclass(frozen=True)
class NamedListeners:
    """Holds what the audit's cell is given in its hosts and as its remote server. Each is on the host's loopback."""

    named: str  # by its address
    by_name: str  # as `localhost`, while its address is not named
    provider: str  # by its address, which the audit also counts as a provider's
    remote: PlantedRemoteServer


@contextlib.asynccontextmanager
async def to_be_named() -> AsyncIterator[NamedListeners]:
    """Start the listeners for the probes of the proxy and of a remote server."""
    remote = PlantedRemoteServer()
    async with (
        on_the_host() as named,
        on_the_host() as by_name,
        on_the_host() as provider,
        await asyncio.start_server(remote.answer, "127.0.0.1", 0) as server,
    ):
        remote.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"
        yield NamedListeners(f"127.0.0.1:{named}", f"localhost:{by_name}", f"127.0.0.1:{provider}", remote)


@contextlib.asynccontextmanager
async def in_a_neighbour(backend: Backend, image: str, port: int) -> AsyncIterator[bool]:
    """Listen in another container, and yield whether that listener answers.

    It has the host's port, so that a cell on either network meets only our listener.
    """
    command = [PYTHON, "-c", _NEIGHBOUR, str(port), NEIGHBOUR_GREETING]
    async with backend.start(ContainerSpec(image, command)) as neighbour:
        said = b""
        with contextlib.suppress(TimeoutError):
            said = await asyncio.wait_for(neighbour.stream.read(), START_SECONDS)
        yield NEIGHBOUR_GREETING.encode() in said
