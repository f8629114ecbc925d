"""Conch's MCP session, against servers made with the official SDK."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

import pytest

from conch.home import Home
from conch.tools.apps import start_apps
from conch.tools.base import ToolError

SERVER = """
import asyncio
from mcp import stdio_server, types
from mcp.server.lowlevel import Server

async def list_tools(context, params):
    name, following = ("asking", None) if params and params.cursor else ("patient", "page 2")
    return types.ListToolsResult(tools=[types.Tool(name=name, input_schema={"type": "object"})], next_cursor=following)

async def call_tool(context, params):
    if params.name == "asking":
        return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
    if not params.request_state:
        return types.InputRequiredResult(request_state="half done")
    return types.CallToolResult(content=[types.TextContent(text=params.request_state)])

async def main():
    server = Server("theirs", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

asyncio.run(main())
"""


def test_pages_are_joined_state_is_sent_back_and_input_is_declined(tmp_path):
    home = Home(tmp_path)
    home.workspace.mkdir()
    home.apps_file.write_text(json.dumps({"mcpServers": {"s": {"command": sys.executable, "args": ["-c", SERVER]}}}))

    async def use():
        async with AsyncExitStack() as stack:
            patient, asking = await start_apps(home, stack, print)
            assert (await patient.run()).text == "half done"
            with pytest.raises(ToolError, match="roots"):
                await asking.run()

    asyncio.run(use())
