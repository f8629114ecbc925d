"""Serves a Chat Completions model on loopback that writes at a real model's pace, to hundreds of cells at once.

It runs in a process of its own, so that it takes none of the controller's time. It prints its port, and then serves.
"""

import asyncio
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

REQUESTS = 4  # in each cell: three tool calls, and then the answer
FIRST_TOKEN_SECONDS = 1.0
TOKENS = 400  # in each reply
TOKENS_A_SECOND = 50
CELL_SECONDS = REQUESTS * (FIRST_TOKEN_SECONDS + TOKENS / TOKENS_A_SECOND)  # the model's own time

Json = dict[str, Any]
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


async def serve(tokens_an_event: int) -> None:
    words = _event({"content": " word" * tokens_an_event})

    async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: (\d+)", head)
                if length is None:
                    models = b'{"data": [{"id": "bench"}]}'
                    writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(models), models))
                    continue
                request = json.loads(await reader.readexactly(int(length[1])))
                await _stream_reply(writer, request, words, tokens_an_event)

    server = await asyncio.start_server(serve_connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


async def _stream_reply(writer: asyncio.StreamWriter, request: Json, words: bytes, tokens_an_event: int) -> None:
    """Send each event at its own time, counted from the request, and with it any other that is overdue."""
    loop = asyncio.get_running_loop()
    first_token = loop.time() + FIRST_TOKEN_SECONDS
    writer.write(_STREAM_HEAD + _event({"role": "assistant", "content": ""}))
    events, seconds_an_event = TOKENS // tokens_an_event, tokens_an_event / TOKENS_A_SECOND
    sent = 0
    while sent < events:
        await asyncio.sleep(first_token + (sent + 1) * seconds_an_event - loop.time())
        due = min(events, max(sent + 1, int((loop.time() - first_token) / seconds_an_event)))
        writer.write(words * (due - sent))
        sent = due
    writer.write(b"".join(_last_events(request)) + _http_chunk("data: [DONE]\n\n") + b"0\r\n\r\n")


def _last_events(request: Json) -> Iterator[bytes]:
    """Yield a call that reads the next file or, once all are read, the first line of each as the answer."""
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    usage = {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": TOKENS}
    if len(results) < REQUESTS - 1:
        function = {"name": "read_file", "arguments": json.dumps({"path": f"page-{len(results)}"})}
        yield _event({"tool_calls": [{"index": 0, "id": f"c{len(results)}", "type": "function", "function": function}]})
        yield _event({}, "tool_calls", usage=usage)
    else:
        yield _event({"content": "".join(f" {text.splitlines()[0]}" for text in results)})
        yield _event({}, "stop", usage=usage)


def _event(delta: Json, finish_reason: str | None = None, **more: Json) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    head = {"id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "created": 1, "model": "bench"}
    return _http_chunk(f"data: {json.dumps({**head, 'choices': [choice], **more})}\n\n")


def _http_chunk(text: str) -> bytes:
    return b"%x\r\n%s\r\n" % (len(text.encode()), text.encode())


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
