"""Web search, through whichever provider Conch was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from conch.tools.base import TEXT, Tool, tool

MAX_HITS = 8
MAX_SNIPPET = 400  # characters; `fetch` gives the rest


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


class SearchProvider(Protocol):
    async def search(self, query: str) -> Sequence[Hit]: ...

    def stored_page(self, url: str) -> str | None:
        """The provider's own copy of a result's page, which `fetch` takes in place of asking the site."""


def search_tool(provider: SearchProvider) -> Tool:
    async def search(query: str) -> str:
        hits = (await provider.search(query))[:MAX_HITS]
        return "\n\n".join(map(_shown, hits)) or "No results."

    return tool(search, "Search the web. Gives each result's title, url and snippet.", query=TEXT)


def _shown(hit: Hit) -> str:
    title, snippet = (" ".join(text.split()) for text in (hit.title, hit.snippet))
    return f"title: {title}\nurl: {hit.url}\nsnippet: {snippet[:MAX_SNIPPET]}{'…' * (len(snippet) > MAX_SNIPPET)}"
