"""Turns a script into the settings and the chat that Conch is started with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from conch.drafts import EDITED
from conch.history import Call, History, Image, Reply, Result, UserMessage
from conch.schemas import tidied
from conch.settings import MODES, ConchSettings
from conch.tools.base import Tool
from conch.tools.web import SearchHit
from harness.contract.spec import FUNCTIONS, Function, Say, Script, SearchResult, Spec
from harness.contract.values import has_values

# It does not say which arguments would match, since that is what a task measures.
NO_MATCH = Result("There is no result for these arguments.", failed=True)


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
        system=script.system,
        tools=script.tools,
        functions=[_tool(name, function) for name, function in script.functions.items()],
        response_schema=script.response_schema,
        descriptions=descriptions or {},
        raw_calls=script.raw_calls,
        persons_tools=script.user_tools,
    )
    setup = script.scene
    if setup is None:
        return settings
    return replace(settings, mode=MODES[setup.mode], today=setup.today, search=PinnedSearch(setup.results), blocks=True)


def _tool(name: str, function: Function) -> Tool:
    async def run(**arguments: Any) -> Result:
        if isinstance(function.returns, str):
            return Result(function.returns)
        matches = (Result(one.result) for one in function.returns if has_values(arguments, one.arguments))
        return next(matches, NO_MATCH)

    return Tool(name, function.description, tidied(function.parameters), run, app=FUNCTIONS)


def attachments_of(say: Say, spec: Spec) -> list[Image]:
    names = [path.as_posix() for path in say.attach]
    return [Image(spec.attachments[name].data, spec.attachments[name].media_type, name) for name in names]


def chat_so_far(script: Script) -> History:
    history: History = []
    for message in script.earlier_chat:
        edits = [edit.model_dump() for edit in message.edits]
        if edits:
            history.append(Reply(calls=[Call("", "edit_draft", edit, edit, result=EDITED) for edit in edits]))
        history.append(UserMessage(message.text) if message.role == "user" else Reply(message.text))
    return history


def _page_of(url: str) -> str:
    return url.partition("#")[0].rstrip("/")
