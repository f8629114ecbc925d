"""Reads the web without the browser: `search`, and `fetch`, whose redirects stay within the allowed origins."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from conch.events import Listener, Refused
from conch.history import Result
from conch.origins import is_allowed
from conch.tools.base import TEXT, Tool, ToolError, tool

MAX_HITS = 8
MAX_SNIPPET = 400  # characters; `fetch` gives the rest
MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class SearchHit:
    title: str
    url: str
    snippet: str


class SearchProvider(Protocol):
    async def search(self, query: str) -> Sequence[SearchHit]:
        """Return the results for a query, best first."""

    def stored_page(self, url: str) -> str | None:
        """Return the provider's copy of a result's page, which `fetch` takes in place of the site's."""


def search_tool(provider: SearchProvider) -> Tool:
    async def search(query: str) -> str:
        hits = (await provider.search(query))[:MAX_HITS]
        return "\n\n".join(map(_shown, hits)) or "No results."

    return tool(search, "Search the web. Gives each result's title, url and snippet.", query=TEXT)


def _shown(hit: SearchHit) -> str:
    title, snippet = (" ".join(text.split()) for text in (hit.title, hit.snippet))
    if len(snippet) > MAX_SNIPPET:
        snippet = snippet[:MAX_SNIPPET] + "…"
    return f"title: {title}\nurl: {hit.url}\nsnippet: {snippet}"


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
