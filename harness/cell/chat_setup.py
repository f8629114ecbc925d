"""Turns a script's scene into what Conch is started with."""

from collections.abc import Sequence

from conch.drafts import EDITED
from conch.history import Call, History, Reply, UserMessage
from conch.modes import MODES
from conch.settings import ConchSettings
from conch.tools.search import Hit
from harness.contract.chat_setup import ChatSetup, SearchResult


class PinnedSearch:
    """The same results for any query, and a page for each, so that their hosts are never asked."""

    def __init__(self, results: Sequence[SearchResult]) -> None:
        self._hits = [Hit(result.title, result.url, result.snippet) for result in results]
        self._pages = {_page_of(one.url): one.page or f"{one.title}\n\n{one.snippet}" for one in results}

    async def search(self, query: str) -> Sequence[Hit]:
        return self._hits

    def stored_page(self, url: str) -> str | None:
        return self._pages.get(_page_of(url))


def settings_for(scene: ChatSetup | None) -> ConchSettings:
    return (
        ConchSettings(MODES[scene.mode], scene.today, PinnedSearch(scene.results), blocks=True)
        if scene
        else ConchSettings()
    )


def chat_so_far(scene: ChatSetup | None) -> History:
    history: History = []
    for message in scene.history if scene else ():
        if edits := [edit.model_dump() for edit in message.edits]:
            history.append(Reply(calls=[Call("", "edit_draft", edit, edit, result=EDITED) for edit in edits]))
        history.append(UserMessage(message.text) if message.role == "user" else Reply(message.text))
    return history


def _page_of(url: str) -> str:
    return url.partition("#")[0].rstrip("/")
