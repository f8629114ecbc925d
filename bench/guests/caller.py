"""Times model calls. As an agent it goes through the relay and answers with the times; on the host it prints them."""

import json
import os
import statistics
import time
from urllib.request import Request, urlopen

CALLS = 200


def milliseconds(content: str) -> float:
    """Time one call to the end of its reply, or to the first line of a reply that pauses."""
    body = {"model": "bench", "stream": True, "messages": [{"role": "user", "content": content}]}
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    request = Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json.dumps(body).encode(), headers)
    began = time.perf_counter()
    with urlopen(request) as reply:
        if content == "pause":
            reply.readline()
        else:
            reply.read()
        took = time.perf_counter() - began
        reply.read()
    return took * 1000


conch = os.environ.get("CONCH_URL")
if conch:
    urlopen(f"{conch}/turn")
call = statistics.median(milliseconds("word " * 1000) for _ in range(CALLS))
times = json.dumps({"call": call, "first_chunk": milliseconds("pause")})
if conch:
    urlopen(f"{conch}/answer", times.encode())
else:
    print(times)
