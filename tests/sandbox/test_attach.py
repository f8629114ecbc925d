"""The attach stream, on a socket that the event loop waits on and on one that takes a thread, as TLS does."""

import asyncio
import socket
import struct

import pytest

from harness.sandbox.docker.attach import AttachStream


class Wrapped(socket.socket):
    pass


@pytest.mark.parametrize("kind", [socket.socket, Wrapped])
def test_both_ways_at_once(kind):
    ours, engine = socket.socketpair()
    much = bytes(range(256)) * 8192  # more than a socket holds

    def echo():
        with engine, engine.makefile("rb") as stdin:
            said = stdin.read(len(much))
            engine.sendall(struct.pack(">BxxxL4s", 2, 4, b"oops") + struct.pack(">BxxxL", 1, len(said)) + said)

    async def talk():
        attached = AttachStream(kind(fileno=ours.detach()))
        heard, *_ = await asyncio.gather(attached.read(), attached.write(much), asyncio.to_thread(echo))
        assert (heard, attached.stderr, await attached.read()) == (much, b"oops", b"")
        attached.close()

    asyncio.run(talk())
