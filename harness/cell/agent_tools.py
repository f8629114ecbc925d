"""Serves Conch's tools to a user's agent, over MCP's streamable HTTP."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from starlette.applications import Starlette
from starlette.routing import Route

from conch.engines.blocks import mcp_result
from conch.history import Result
from conch.tools.base import Tool
from harness.cell.tap import encodable


def app_with_tools(
    routes: list[Route],
    path: str,
    tools: Callable[[], list[Tool]],
    call: Callable[[str, dict[str, Any]], Awaitable[Result]],
) -> Starlette:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        listed = [types.Tool(name=one.name, description=one.description, input_schema=one.schema) for one in tools()]
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await call(params.name, params.arguments or {})
        return types.CallToolResult.model_validate(encodable(mcp_result(result)))

    server = Server("conch", on_list_tools=list_tools, on_call_tool=call_tool)
    return server.streamable_http_app(
        streamable_http_path=path, json_response=True, stateless_http=True, custom_starlette_routes=routes
    )
