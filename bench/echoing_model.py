"""Serves a model that answers with the last word that it was sent. Its argument is the seconds that a reply takes."""

import asyncio
import sys

from bench.model_server import REPLY_FIELDS, STREAM_HEAD, Json, event, json_response, serve, stream_end

USAGE = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}


async def reply(request: Json, writer: asyncio.StreamWriter) -> None:
    await asyncio.sleep(float(sys.argv[1]))
    message = {"role": "assistant", "content": request["messages"][-1]["content"].split()[-1]}
    if request.get("stream"):
        writer.write(STREAM_HEAD + event(message) + event({}, "stop", usage=USAGE) + stream_end())
    else:
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        writer.write(json_response({**REPLY_FIELDS, "object": "chat.completion", "choices": [choice], "usage": USAGE}))


if __name__ == "__main__":
    asyncio.run(serve(reply))
