"""Answers one question with the OpenAI SDK and an MCP server on stdio. All three sides run this file unchanged.

It imports its libraries in the ordinary way, and finds its model by the environment.
"""

import asyncio
import json
import os
import sys
from urllib.request import urlopen

import mcp
import openai

QUESTION = "What do the unpaid invoices of Corvid add up to?"
SERVER = '''
from mcp.server.mcpserver import MCPServer

server = MCPServer("invoices")

@server.tool()
def unpaid_total(customer: str) -> str:
    """Add up a customer's unpaid invoices."""
    return {"Corvid": "712.75"}[customer]

server.run()
'''


async def answer() -> str:
    """Start the server, and run the model's calls until it answers."""
    client = openai.AsyncOpenAI()
    server = mcp.StdioServerParameters(command=sys.executable, args=["-c", SERVER])
    async with mcp.Client(server) as session:
        tools = []
        for tool in (await session.list_tools()).tools:
            function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            tools.append({"type": "function", "function": function})

        messages = [{"role": "user", "content": QUESTION}]
        while True:
            reply = await client.chat.completions.create(
                model=os.environ["CONCH_MODEL"], messages=messages, tools=tools
            )
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = await session.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


if "CONCH_URL" in os.environ:  # as an agent row, it waits for its turn and hands in its answer
    urlopen(f"{os.environ['CONCH_URL']}/turn")
    urlopen(f"{os.environ['CONCH_URL']}/answer", asyncio.run(answer()).encode())
else:
    print(asyncio.run(answer()))
