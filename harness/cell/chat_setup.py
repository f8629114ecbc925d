"""Turns a script into the settings and the chat that Conch is started with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from conch.drafts import EDITED
from conch.history import Call, History, Reply, UserMessage
from conch.settings import MODES, ConchSettings
from conch.tools.web import SearchHit
from harness.contract.spec import ChatSetup, Script, SearchResult


class PinnedSearch:
    """Gives the same results for any query, and a page for each, so that their hosts are never asked."""

    def __init__(self, results: Sequence[SearchResult]) -> None:
        self._hits = [SearchHit(result.title, result.url, result.snippet) for result in results]
        self._pages = {_page_of(one.url): one.page or f"{one.title}\n\n{one.snippet}" for one in results}

    async def search(self, query: str) -> Sequence[SearchHit]:
        return self._hits

    def stored_page(self, url: str) -> str | None:
        return self._pages.get(_page_of(url))


def settings_for(script: Script, descriptions: Mapping[str, str] | None = None) -> ConchSettings:
    settings = ConchSettings(
        system=script.system, tools=script.tools, descriptions=descriptions or {}, raw_calls=script.raw_calls
    )
    setup = script.scene
    if setup is None:
        return settings
    return replace(settings, mode=MODES[setup.mode], today=setup.today, search=PinnedSearch(setup.results), blocks=True)


def chat_so_far(setup: ChatSetup | None) -> History:
    history: History = []
    for message in setup.history if setup else ():
        edits = [edit.model_dump() for edit in message.edits]
        if edits:
            history.append(Reply(calls=[Call("", "edit_draft", edit, edit, result=EDITED) for edit in edits]))
        history.append(UserMessage(message.text) if message.role == "user" else Reply(message.text))
    return history


def _page_of(url: str) -> str:
    return url.partition("#")[0].rstrip("/")
