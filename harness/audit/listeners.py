"""All that a network probe aims at: two listeners that the audit starts, each on a loopback."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from harness.contract.outcomes import Fault
from harness.sandbox.docker.config import DRIVER, Seal
from harness.sandbox.docker.container import running
from harness.sandbox.docker.engine import CALL_SECONDS, DockerEngine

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
    """Gives the port."""

    def greet(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(HOST_GREETING.encode())
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


@contextlib.asynccontextmanager
async def in_a_neighbour(engine: DockerEngine, seal: Seal, image: str, port: int) -> AsyncIterator[None]:
    """On the same port as the host's, so that a cell on either network meets a listener of ours and no other."""
    config = seal.config(image, {})
    config["Entrypoint"] = [DRIVER[0], "-c", _NEIGHBOUR, str(port), NEIGHBOUR_GREETING]
    config["HostConfig"]["NetworkMode"] = "none"
    async with running(engine, config) as neighbour:
        said = b""
        with contextlib.suppress(TimeoutError):
            said = await asyncio.wait_for(neighbour.attached.read(), CALL_SECONDS)
        if NEIGHBOUR_GREETING.encode() not in said:
            raise Fault("docker-fault", "The neighbour's listener did not answer its own container.")
        yield
