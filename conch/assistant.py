"""Manages the conversation: it owns the tools and the current chat, and gives each message to an engine."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from conch.context import result_limit
from conch.drafts import current_draft, edit_draft_tool, with_draft_attached
from conch.engines.base import Engine
from conch.events import Listener, Note, Stopped
from conch.history import History, Image, Reply, UserMessage
from conch.home import Home
from conch.limits import Limits
from conch.person import Approver, BypassPermissions, Person
from conch.prompt import system_prompt, with_instructions
from conch.settings import ConchSettings
from conch.toolbox import Toolbox
from conch.tools.ask import ask_tool
from conch.tools.base import Tool
from conch.tools.browser import Browser
from conch.tools.chromium import Chromium
from conch.tools.files import file_tools
from conch.tools.memory import memory_tools
from conch.tools.shell import shell_tool
from conch.tools.terminal import terminal_file_tools, terminal_shell_tool
from conch.tools.web import fetch_tool, search_tool
from conch.turn import Describer, Turn

if TYPE_CHECKING:
    from conch.tools.apps import App


class Conch:
    """One person's chat and tools. Make one with `start_conch`."""

    def __init__(
        self,
        home: Home,
        toolbox: Toolbox,
        apps: Sequence["App"],
        listener: Listener,
        settings: ConchSettings,
        chat: History,
        browser: Browser,
    ) -> None:
        self._browser = browser
        self.toolbox = toolbox
        self.home = home
        self._apps = apps
        self._listener = listener
        self._settings = settings
        self._chat = chat  # `edit_draft` reads this very list

    def new_chat(self, stored: Iterable[UserMessage | Reply] = ()) -> None:
        self._chat[:] = stored

    def persons_toolbox(self, listener: Listener) -> Toolbox:
        """Return the tools that the settings keep for the person, whose own calls need no approval."""
        settings, offers = self._settings, partial(_is_persons, self._settings)
        return Toolbox(settings.functions, BypassPermissions(), listener, True, self._apps, settings.raw_calls, offers)

    async def send(
        self,
        text: str,
        engine: Engine,
        limits: Limits,
        describer: Describer | None = None,
        attachments: Sequence[Image] = (),
    ) -> str:
        """Run one turn, and return its answer. The engine may differ from the last turn's. Raises `Stopped`."""
        message = UserMessage(text, tuple(attachments))
        self._chat.append(message)
        self._listener(message)
        start = len(self._chat)
        self._browser.result_bytes = result_limit(engine.model)
        system = system_prompt(self._settings, self.toolbox.tools.values())
        turn = Turn(
            system=with_instructions(system, (app.instructions for app in self._apps)),
            history=self._history_for_the_model(),
            chat=self._chat,
            toolbox=self.toolbox,
            limits=limits,
            listener=self._listener,
            model=engine.model,
            effort=self._settings.mode.effort,
            describer=describer,
            home=self.home,
            verbatim=self._settings.verbatim,
            response_schema=self._settings.response_schema,
        )
        try:
            async with limits.timed():
                await turn.refresh_tools()
                await engine.respond(turn)
        except Stopped as stopped:
            if stopped.cause == "time-limit":
                for app in self._apps:
                    await app.require_answers()
            raise
        return next((reply.text for reply in reversed(self._chat[start:]) if reply.text.strip()), "")

    def _history_for_the_model(self) -> History:
        draft = current_draft(self._chat) if self._settings.blocks else None
        if draft is None:
            return list(self._chat)
        self._listener(Note("draft", draft))
        return with_draft_attached(self._chat, draft)


def _is_persons(settings: ConchSettings, tool: Tool) -> bool:
    return tool.app is not None and tool.name in settings.persons_tools


@asynccontextmanager
async def start_conch(
    home: Home, person: Person, approver: Approver, listener: Listener, settings: ConchSettings | None = None
) -> AsyncIterator[Conch]:
    """Start Conch and its apps, and stop them when the block ends. Raises `Stopped` if an app does not start."""
    settings = settings or ConchSettings()
    terminal = settings.terminal
    chat: History = []
    home.workspace.mkdir(exist_ok=True)
    async with AsyncExitStack() as stack:
        chromium = Chromium(approver.origins, listener, home.headers)
        stack.push_async_callback(chromium.close)
        browser = Browser(chromium, home, person)
        tools = [
            *browser.tools(),
            *memory_tools(home),
            ask_tool(home, person),
            *(terminal_file_tools(terminal) if terminal else file_tools(home)),
            fetch_tool(approver.origins, listener, home.headers, settings.search),
            terminal_shell_tool(terminal) if terminal else shell_tool(home, approver),
        ]
        if settings.search:
            tools.append(search_tool(settings.search))
        if settings.blocks:
            tools.append(edit_draft_tool(chat))
        offered = settings.mode.tools if settings.tools is None else settings.tools
        if offered is not None:
            tools = [tool for tool in tools if tool.name in offered]
        tools += settings.functions

        apps: list[App] = []
        if settings.mode.tools is None and home.apps_file.exists():
            from conch.tools.apps import start_apps  # a chat with no apps does without MCP's SDK

            apps = await start_apps(home, stack, listener, person)

        toolbox = Toolbox(
            tools,
            approver,
            listener,
            settings.verbatim,
            apps,
            settings.raw_calls,
            lambda tool: not _is_persons(settings, tool),
        )
        toolbox.describe(settings.descriptions)
        yield Conch(home, toolbox, apps, listener, settings, chat, browser)
