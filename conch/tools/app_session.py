"""Opens a session with an app, in a version of MCP that its server speaks, and reads its paginated lists."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import mcp
from mcp import types
from mcp.shared.exceptions import RequestTimeoutError

from conch.events import Stopped
from conch.tools.app_process import AppProcess

START_SECONDS = 120  # for a server to answer each request that is not a call
MAX_PAGES = 100
Item = TypeVar("Item")


class AppSession:
    """Holds one session, in a task of its own so that its failure cannot cancel the turn.

    It opens with `initialize`, and with `server/discover` only if that is refused or `discover` is set. The other
    order loses servers: those on Python's `mcp` before 1.9.4 and on Rust's `rmcp` 1 die of `server/discover`, and
    after it, one on `mcp` 2 cannot use `Context.elicit`.
    """

    def __init__(self, process: AppProcess, options: Mapping[str, Any], *, discover: bool) -> None:
        """Begin to connect. `options` are those of `mcp.Client`."""
        self._process = process
        self._options = options
        self._opened: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._keep_open(discover))

    async def client(self) -> mcp.Client:
        """Wait until the session is open, and return its client. Raises `Stopped` if the server does not start."""
        return await asyncio.shield(self._opened)

    @property
    def ended(self) -> bool:
        return self._task.done()

    async def close(self) -> None:
        self._closing.set()
        if not self._opened.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _keep_open(self, discover: bool) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                self._opened.set_result(await self._open(stack, discover))
                await self._closing.wait()
        except Exception as error:
            if not self._opened.done():
                explained = Stopped("app-failed", self._process.explain("did not start", error))
                self._opened.set_exception(error if isinstance(error, Stopped) else explained)

    async def _open(self, stack: contextlib.AsyncExitStack, discover: bool) -> mcp.Client:
        if not discover:
            try:
                return await stack.enter_async_context(self._new_client("legacy"))
            except Exception as error:
                if _is_dead_or_silent(error):
                    raise
        return await stack.enter_async_context(self._new_client("auto"))

    def _new_client(self, mode: str) -> mcp.Client:
        transport = self._process.transport()
        return mcp.Client(transport, mode=mode, read_timeout_seconds=START_SECONDS, cache=None, **self._options)


def _is_dead_or_silent(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_dead_or_silent, error.exceptions))
    return isinstance(error, Stopped | mcp.ConnectionClosedError | RequestTimeoutError | BrokenPipeError)


@dataclass
class Listing(Generic[Item]):
    """The items of a list, each once, by name or URI."""

    items: dict[str, Item] = field(default_factory=dict)
    cut_off: bool = False  # the list did not end


async def list_tools(client: mcp.Client) -> Listing[types.Tool]:
    """Return the server's tools. One that offers only resources has none."""
    try:
        return await _all_pages(client.list_tools, lambda page: {tool.name: tool for tool in page.tools})
    except mcp.MCPError as error:
        if error.code == types.METHOD_NOT_FOUND and client.server_capabilities.tools is None:
            return Listing()
        raise


async def list_resources(client: mcp.Client) -> Listing[str]:
    """Return one line for each of the server's resources and resource templates."""

    def resource_lines(page: types.ListResourcesResult) -> dict[str, str]:
        return {one.uri: _line(one.uri, one) for one in page.resources}

    def template_lines(page: types.ListResourceTemplatesResult) -> dict[str, str]:
        return {one.uri_template: _line(one.uri_template, one) for one in page.resource_templates}

    found: Listing[str] = Listing()
    if client.server_capabilities.resources is None:
        return found
    lists: list[tuple[Any, Any]] = [
        (client.list_resources, resource_lines),
        (client.list_resource_templates, template_lines),
    ]
    for get_page, lines_of in lists:
        try:
            listing = await _all_pages(get_page, lines_of)
        except (mcp.MCPError, ValueError):
            continue  # many servers declare resources, and then answer only one of the two lists, or neither
        found.items |= listing.items
        found.cut_off |= listing.cut_off
    return found


def _line(uri: str, resource: types.Resource | types.ResourceTemplate) -> str:
    return " - ".join(filter(None, (uri, resource.name, resource.description)))


async def _all_pages(
    get_page: Callable[..., Awaitable[Any]], items_of: Callable[[Any], dict[str, Item]]
) -> Listing[Item]:
    """Follow the cursors until there is none. A cursor that repeats or is refused ends the list, as does the limit."""
    page = await get_page()
    listing = Listing(items_of(page))
    used_cursors: set[str] = set()
    while page.next_cursor is not None:
        if page.next_cursor in used_cursors or len(used_cursors) + 1 >= MAX_PAGES:
            listing.cut_off = True
            break
        used_cursors.add(page.next_cursor)
        try:
            page = await get_page(cursor=page.next_cursor)
        except mcp.MCPError:
            listing.cut_off = True
            break
        listing.items |= items_of(page)
    return listing
