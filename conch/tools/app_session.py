"""An MCP session as `mcp.Client` makes it, without the third of a second that its import spends on servers."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from mcp import ClientSession, types
from mcp.client._input_required import run_input_required_driver
from mcp.client._probe import negotiate_auto

MAX_SECONDS = 120


@contextlib.asynccontextmanager
async def connected(transport: contextlib.AbstractAsyncContextManager[Any]) -> AsyncIterator[ClientSession]:
    async with transport as (reading, writing), ClientSession(reading, writing, MAX_SECONDS) as session:
        await negotiate_auto(session)
        yield session


async def list_tools(session: ClientSession) -> list[types.Tool]:
    pages = [await session.list_tools()]
    while cursor := pages[-1].next_cursor:
        pages.append(await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor)))
    return [tool for page in pages for tool in page.tools]


async def call_tool(session: ClientSession, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
    """A server may ask to be called again with some state. One that asks for input is declined."""

    async def send(_: object = None, state: str | None = None) -> types.CallToolResult | types.InputRequiredResult:
        return await session.call_tool(name, arguments, request_state=state, allow_input_required=True)

    async def decline(_: str, request: types.InputRequest) -> types.ErrorData:
        return types.ErrorData(code=types.INVALID_REQUEST, message=f"{request.method} is not supported")

    if isinstance(result := await send(), types.InputRequiredResult):
        return await run_input_required_driver(result, dispatch=decline, retry=send)
    return result
