"""Serves a Chat Completions model on loopback, from a process of its own so that it takes none of a harness's time."""

import asyncio
import json
import re
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harness.paths import PACKAGE

Json = dict[str, Any]
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
REPLY_FIELDS = {"id": "chatcmpl-0123456789abcdef", "created": 1, "model": "bench"}


@contextmanager
def running_model(module: str, argument: object) -> Iterator[str]:
    """Run a module that calls `serve`, and yield the model's base URL."""
    command = [sys.executable, "-m", module, str(argument)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=PACKAGE.parent) as model:
        try:
            assert model.stdout
            yield f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
        finally:
            model.terminate()


async def serve(reply: Callable[[Json, asyncio.StreamWriter], Awaitable[None]]) -> None:
    """Print the port, and then have `reply` answer each request."""

    async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                if length := re.search(rb"(?i)content-length: (\d+)", head):
                    await reply(json.loads(await reader.readexactly(int(length[1]))), writer)
                else:
                    writer.write(json_response({"data": [{"id": "bench"}]}))

    server = await asyncio.start_server(serve_connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


def json_response(document: Json) -> bytes:
    body = json.dumps(document).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


def event(delta: Json, finish_reason: str | None = None, **more: Json) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    chunk = {**REPLY_FIELDS, "object": "chat.completion.chunk", "choices": [choice], **more}
    return _http_chunk(f"data: {json.dumps(chunk)}\n\n")


def stream_end() -> bytes:
    return _http_chunk("data: [DONE]\n\n") + _http_chunk("")


def _http_chunk(text: str) -> bytes:
    return b"%x\r\n%s\r\n" % (len(text.encode()), text.encode())
