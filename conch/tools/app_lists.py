"""Reads an app's lists of tools and resources, which come in pages."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import mcp
from mcp import types

MAX_PAGES = 100
Item = TypeVar("Item")


@dataclass
class Listing(Generic[Item]):
    """Holds the items of a list, each once, by name or URI."""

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
