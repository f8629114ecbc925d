"""Serves a model that writes at a real model's pace. Its argument is the number of tokens in an event."""

import asyncio
import json
import sys
from collections.abc import Iterator

from bench.model_server import STREAM_HEAD, Json, event, serve, stream_end

REQUESTS = 4  # in each cell: three tool calls, and then the answer
FIRST_TOKEN_SECONDS = 1.0
TOKENS = 400  # in each reply
TOKENS_A_SECOND = 50
CELL_SECONDS = REQUESTS * (FIRST_TOKEN_SECONDS + TOKENS / TOKENS_A_SECOND)  # the model's own time


async def reply(request: Json, writer: asyncio.StreamWriter) -> None:
    """Send each event at its own time, counted from the request, and with it any other that is overdue."""
    tokens_an_event = int(sys.argv[1])
    words = event({"content": " word" * tokens_an_event})
    loop = asyncio.get_running_loop()
    first_token = loop.time() + FIRST_TOKEN_SECONDS
    writer.write(STREAM_HEAD + event({"role": "assistant", "content": ""}))
    events, seconds_an_event = TOKENS // tokens_an_event, tokens_an_event / TOKENS_A_SECOND
    sent = 0
    while sent < events:
        await asyncio.sleep(first_token + (sent + 1) * seconds_an_event - loop.time())
        due = min(events, max(sent + 1, int((loop.time() - first_token) / seconds_an_event)))
        writer.write(words * (due - sent))
        sent = due
    writer.write(b"".join(_last_events(request)) + stream_end())


def _last_events(request: Json) -> Iterator[bytes]:
    """Yield a call that reads the next file or, once all are read, the first line of each as the answer."""
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    usage = {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": TOKENS}
    if len(results) < REQUESTS - 1:
        function = {"name": "read_file", "arguments": json.dumps({"path": f"page-{len(results)}"})}
        yield event({"tool_calls": [{"index": 0, "id": f"c{len(results)}", "type": "function", "function": function}]})
        yield event({}, "tool_calls", usage=usage)
    else:
        yield event({"content": "".join(f" {text.splitlines()[0]}" for text in results)})
        yield event({}, "stop", usage=usage)


if __name__ == "__main__":
    asyncio.run(serve(reply))
