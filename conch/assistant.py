"""The conversation manager: it owns the tools and the current chat, and gives each message to an engine."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from conch.drafts import current_draft, edit_draft_tool, with_draft_attached
from conch.engines.base import Engine
from conch.events import Listener, Note
from conch.history import History, Reply, UserMessage
from conch.home import Home
from conch.limits import Limits
from conch.person import Approver, Person
from conch.prompt import system_prompt
from conch.settings import ConchSettings
from conch.toolbox import Toolbox
from conch.tools.apps import start_apps
from conch.tools.ask import ask_tool
from conch.tools.browser import Browser
from conch.tools.chromium import Chromium
from conch.tools.fetch import fetch_tool
from conch.tools.files import file_tools
from conch.tools.memory import memory_tools
from conch.tools.search import search_tool
from conch.tools.shell import shell_tool
from conch.turn import Turn
from conch.vision import Describer


class Conch:
    def __init__(
        self, home: Home, toolbox: Toolbox, listener: Listener, settings: ConchSettings, chat: History
    ) -> None:
        self._home = home
        self._toolbox = toolbox
        self._listener = listener
        self._settings = settings
        self._chat = chat  # `edit_draft` reads this very list

    def new_chat(self, stored: Iterable[UserMessage | Reply] = ()) -> None:
        """Starts an empty chat, or takes up a stored one."""
        self._chat[:] = stored

    async def send(self, text: str, engine: Engine, limits: Limits, describer: Describer | None = None) -> None:
        """Runs one turn. The engine may differ from the last turn's. Raises `Stopped` if no answer comes."""
        self._chat.append(message := UserMessage(text))
        self._listener(message)
        turn = Turn(
            system=system_prompt(self._settings),
            history=self._prepared(),
            chat=self._chat,
            toolbox=self._toolbox,
            limits=limits,
            listener=self._listener,
            model=engine.model,
            effort=self._settings.mode.effort,
            describer=describer,
            home=self._home,
        )
        async with limits.timed():
            await engine.respond(turn)

    def _prepared(self) -> History:
        if not self._settings.blocks or (draft := current_draft(self._chat)) is None:
            return list(self._chat)
        self._listener(Note("draft", draft))
        return with_draft_attached(self._chat, draft)


@asynccontextmanager
async def start_conch(
    home: Home, person: Person, approver: Approver, listener: Listener, settings: ConchSettings | None = None
) -> AsyncIterator[Conch]:
    settings = settings or ConchSettings()
    chat: History = []
    offered = settings.mode.tools
    home.workspace.mkdir(exist_ok=True)
    async with AsyncExitStack() as stack:
        chromium = Chromium(approver.origins, listener, home.headers)
        stack.push_async_callback(chromium.close)
        tools = [
            *Browser(chromium, home, person).tools(),
            *memory_tools(home),
            ask_tool(home, person),
            *file_tools(home),
            fetch_tool(approver.origins, listener, home.headers, settings.search),
            shell_tool(home),
            *([search_tool(settings.search)] if settings.search else []),
            *([edit_draft_tool(chat)] if settings.blocks else []),
            *(await start_apps(home, stack, listener) if offered is None else []),
        ]
        tools = [tool for tool in tools if offered is None or tool.name in offered]
        yield Conch(home, Toolbox(tools, approver, listener), listener, settings, chat)
