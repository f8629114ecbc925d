"""The conversation manager: it owns the tools and the current chat, and gives each message to an engine."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from conch.engines.base import Engine
from conch.events import Listener
from conch.history import History, UserMessage
from conch.home import Home
from conch.limits import Limits
from conch.person import Approver, Person
from conch.prompt import SYSTEM
from conch.toolbox import Toolbox
from conch.tools.apps import start_apps
from conch.tools.ask import ask_tool
from conch.tools.browser import Browser
from conch.tools.chromium import Chromium
from conch.tools.fetch import fetch_tool
from conch.tools.files import file_tools
from conch.tools.memory import memory_tools
from conch.tools.shell import shell_tool
from conch.turn import Turn
from conch.vision import Describer


class Conch:
    def __init__(self, home: Home, toolbox: Toolbox, listener: Listener) -> None:
        self._home = home
        self._toolbox = toolbox
        self._listener = listener
        self._history: History = []

    def new_chat(self) -> None:
        self._history = []

    async def send(self, text: str, engine: Engine, limits: Limits, describer: Describer | None = None) -> None:
        """Runs one turn. The engine may differ from the last turn's. Raises `Stopped` if no answer comes."""
        turn = Turn(SYSTEM, self._history, self._toolbox, limits, self._listener, engine.model, describer, self._home)
        turn.add(UserMessage(text))
        async with limits.timed():
            await engine.respond(turn)


@asynccontextmanager
async def start_conch(home: Home, person: Person, approver: Approver, listener: Listener) -> AsyncIterator[Conch]:
    home.workspace.mkdir(exist_ok=True)
    async with AsyncExitStack() as stack:
        chromium = Chromium(approver.origins, listener, home.headers)
        stack.push_async_callback(chromium.close)
        tools = [
            *Browser(chromium, home, person).tools(),
            *memory_tools(home),
            ask_tool(home, person),
            *file_tools(home),
            fetch_tool(approver.origins, listener, home.headers),
            shell_tool(home),
            *await start_apps(home, stack, listener),
        ]
        yield Conch(home, Toolbox(tools, approver, listener), listener)
