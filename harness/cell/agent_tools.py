"""Serves Conch's tools to a user's agent, over MCP's streamable HTTP."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from starlette.types import ASGIApp, Receive, Scope, Send

from conch.engines.blocks import mcp_result
from conch.history import Result
from conch.tools.base import Tool
from harness.cell.tap import encodable

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server


class AgentTools:
    """An ASGI app that starts on its first request. The MCP SDK is slow to import, and many agents never ask."""

    def __init__(
        self, path: str, tools: Callable[[], list[Tool]], call: Callable[[str, dict[str, Any]], Awaitable[Result]]
    ) -> None:
        self._path = path
        self._tools = tools
        self._call = call
        self._app: ASGIApp | None = None
        self._started = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            server = self._new_server()
            self._app = server.streamable_http_app(
                streamable_http_path=self._path, json_response=True, stateless_http=True
            )
            self._running = asyncio.create_task(self._run(server))
        await self._started.wait()
        await self._app(scope, receive, send)

    async def _run(self, server: "Server[Any]") -> None:
        async with server.session_manager.run():
            self._started.set()
            await asyncio.Future()

    def _new_server(self) -> "Server[Any]":
        from mcp import types
        from mcp.server.lowlevel import Server

        async def list_tools(context: object, params: object) -> types.ListToolsResult:
            listed = [
                types.Tool(name=one.name, description=one.description, input_schema=one.schema) for one in self._tools()
            ]
            return types.ListToolsResult(tools=listed)

        async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
            result = await self._call(params.name, params.arguments or {})
            return types.CallToolResult.model_validate(encodable(mcp_result(result)))

        return Server("conch", on_list_tools=list_tools, on_call_tool=call_tool)
