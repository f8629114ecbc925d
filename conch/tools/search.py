"""Searches the web, through whichever provider Conch was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from conch.tools.base import TEXT, Tool, tool

MAX_HITS = 8
MAX_SNIPPET = 400  # characters; `fetch` gives the rest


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
