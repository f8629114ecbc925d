"""Makes a plain GET, whose redirects stay within the allowed origins."""

from collections.abc import Collection

from conch.events import Listener, Refused
from conch.history import Result
from conch.origins import is_allowed
from conch.tools.base import TEXT, Tool, ToolError, tool
from conch.tools.search import SearchProvider

MAX_BYTES = 1 << 20


def fetch_tool(
    origins: Collection[str] | None, listener: Listener, headers: dict[str, str], search: SearchProvider | None = None
) -> Tool:
    async def fetch(url: str) -> Result:
        page = search.stored_page(url) if search else None
        if page is not None:
            return Result(page)

        import httpx2

        async def stay_within_origins(request: httpx2.Request) -> None:
            if not is_allowed(str(request.url), origins):
                reason = f"it was sent on to {request.url}, which is not an allowed origin"
                listener(Refused("fetch", reason))
                raise ToolError(reason)

        client = httpx2.AsyncClient(follow_redirects=True, timeout=30, event_hooks={"request": [stay_within_origins]})
        try:
            async with client, client.stream("GET", url, headers=headers) as response:
                text = ""
                async for part in response.aiter_text():
                    text += part
                    if len(text) > MAX_BYTES:
                        raise ToolError(f"the page is over {MAX_BYTES >> 20} MiB")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ToolError(str(error) or type(error).__name__) from None
        return Result(f"HTTP {response.status_code}\n{text}", failed=response.is_error)

    return tool(fetch, "Get the raw text at a URL, without the browser.", url=TEXT)
