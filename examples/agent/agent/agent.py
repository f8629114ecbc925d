"""An agent written with Pydantic AI. It knows conch-evals only by the two requests in `main`."""

import asyncio
import json
import os
from urllib.request import urlopen

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

CONCH = os.environ["CONCH_URL"]
agent = Agent(f"openai-chat:{os.environ['CONCH_MODEL']}", toolsets=[MCPToolset(f"{CONCH}/mcp")], retries=5)


async def main() -> None:
    messages = []
    while True:
        turn = json.load(urlopen(f"{CONCH}/turn"))
        earlier = messages if turn["history"] else []  # a new chat has no history
        result = await agent.run(turn["prompt"], instructions=turn["system"], message_history=earlier)
        messages = result.all_messages()
        urlopen(f"{CONCH}/answer", result.output.encode())


asyncio.run(main())
