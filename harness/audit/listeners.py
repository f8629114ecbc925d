"""Starts the two listeners, each on a loopback, that are all that a network probe aims at."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from harness.contract.outcomes import Fault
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


@contextlib.asynccontextmanager
async def in_a_neighbour(backend: Backend, image: str, port: int) -> AsyncIterator[None]:
    """Listen in another container, on the host's port, so that a cell on either network meets only our listener."""
    command = [PYTHON, "-c", _NEIGHBOUR, str(port), NEIGHBOUR_GREETING]
    async with backend.start(ContainerSpec(image, command)) as neighbour:
        said = b""
        with contextlib.suppress(TimeoutError):
            said = await asyncio.wait_for(neighbour.stream.read(), START_SECONDS)
        if NEIGHBOUR_GREETING.encode() not in said:
            raise Fault("docker-fault", "The neighbour's listener did not answer its own container.")
        yield
