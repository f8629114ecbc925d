"""Offers the tools and resources of apps: the MCP servers in the `mcpServers` object of the home's `mcp.json`."""

import asyncio
import contextlib
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import mcp
from mcp import types
from mcp.shared.exceptions import RequestTimeoutError

from conch.events import AppStarted, Listener, Note, Stopped
from conch.history import Result
from conch.home import Home
from conch.person import Person
from conch.tools.app_process import AppProcess, network_failure
from conch.tools.app_results import call_result, mend_replies, resource_result
from conch.tools.app_session import AppSession, Listing, list_resources, list_tools
from conch.tools.ask import ask_form
from conch.tools.base import TEXT, Tool, ToolError, tool

CALL_SECONDS = 120  # with neither an answer nor a report of progress
LAST_CHANCE_SECONDS = 5  # for a call that the turn's time limit cut off
RELIST_SECONDS = 20
STATELESS_VERSION = "2026-07-28"  # the first with no `initialize`
_NO_LIMIT_SECONDS = 86_400  # the SDK's own limit on a call takes no account of progress
# Many tools catch their own error and return it as ordinary text.
_READS_AS_AN_ERROR = re.compile(r"\W*(?:\w*error|exception|fail|could not|couldn't|cannot|unable)", re.IGNORECASE)
# What Python's SDK answers when a tool's result, such as a request for input, needs a later version of MCP.
_NEEDS_LATER_VERSION = "Handler returned an invalid result"

FillForm = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any] | None]]
Request = Callable[[], Awaitable[Result]]


class App:
    def __init__(self, process: AppProcess, listener: Listener, fill_form: FillForm, *, discover: bool = False) -> None:
        """Begin to connect. `fill_form` answers the server's questions, and `discover` is as for `AppSession`."""
        self.name = process.name
        self.instructions = ""
        self._process = process
        self._listener = listener
        self._fill_form = fill_form
        self._discover = discover
        self._listed_tools: list[Tool] = []
        self._has_resources = False
        self._tools_are_stale = False
        self._resources_are_stale = False
        self._calls_answered = 0
        self._open_calls: dict[asyncio.Task[Result], str] = {}
        self._silence: asyncio.Timeout | None = None
        self._session = self._new_session()

    @property
    def tools(self) -> list[Tool]:
        """Return the server's tools, and two more for its resources if it has any."""
        return self._listed_tools + (self._resource_tools() if self._has_resources else [])

    async def wait_until_started(self) -> None:
        """Wait until the server has listed what it offers. Raises `Stopped` if it does not start."""
        self._client = await self._session.client()
        self.instructions = (self._client.instructions or "").strip()
        try:
            listing = await self._read_tools()
            await self._look_for_resources()
        except Exception as error:
            raise Stopped("app-failed", self._process.explain("did not start", error)) from None
        if listing.cut_off:
            note = f"The app {self.name} never ended its list of tools. The {len(listing.items)} found are offered."
            self._listener(Note("app-list", note))

    async def refresh(self) -> None:
        """List again whatever may have changed. If that fails the old list stays, and the next call finds the fault."""
        with contextlib.suppress(Exception):
            async with asyncio.timeout(RELIST_SECONDS):
                if self._tools_are_stale:
                    await self._read_tools()
                if self._resources_are_stale:
                    await self._look_for_resources()

    async def require_answers(self) -> None:
        """Raise `Stopped` if a call is unanswered a little after the time limit: the server used the time."""
        for call, name in list(self._open_calls.items()):
            await asyncio.wait([call], timeout=LAST_CHANCE_SECONDS)
            if not call.done() or isinstance(call.exception(), TimeoutError | RequestTimeoutError):
                raise self._no_answer(name, "before the time limit")

    async def close(self) -> None:
        for call in self._open_calls:
            call.cancel()
        await self._session.close()

    def _new_session(self) -> AppSession:
        options = {
            "client_info": types.Implementation(name="conch", version="1"),
            "middleware": [mend_replies],
            "validate_tool_results": False,  # the model gets what the server said, even if its own schema disagrees
            "message_handler": self._on_notification,
            "elicitation_callback": self._on_elicitation,
            "elicitation_capabilities": types.ElicitationCapability(form=types.FormElicitationCapability()),
        }
        return AppSession(self._process, options, discover=self._discover)

    async def _read_tools(self) -> Listing[types.Tool]:
        self._tools_are_stale = False
        listing = await list_tools(self._client)
        self._listed_tools = [self._tool(listed) for listed in listing.items.values()]
        return listing

    async def _look_for_resources(self) -> None:
        # An SDK declares resources for every server, so only the list says whether there are any.
        self._resources_are_stale = False
        self._has_resources = self._has_resources or bool((await list_resources(self._client)).items)

    def _tool(self, listed: types.Tool) -> Tool:
        async def run(**arguments: Any) -> Result:
            return await self._call(listed.name, lambda: self._call_tool(listed.name, arguments))

        return Tool(listed.name, listed.description or listed.title or "", listed.input_schema, run, app=self.name)

    def _resource_tools(self) -> list[Tool]:
        async def list_them() -> Result:
            return await self._call("list_resources", self._list_resources)

        async def read_one(uri: str) -> Result:
            return await self._call("read_resource", lambda: self._read_resource(uri))

        listing = tool(list_them, f"List the resources of {self.name}: documents and data that can be read.")
        reading = tool(
            read_one, f"Read a resource of {self.name} by its URI. Fill in a template's {{parts}}.", uri=TEXT
        )
        return [
            replace(listing, name="list_resources", app=self.name),
            replace(reading, name="read_resource", app=self.name),
        ]

    async def _call_tool(self, name: str, arguments: dict[str, Any]) -> Result:
        result = await self._client.call_tool(name, arguments, _NO_LIMIT_SECONDS, self._on_progress)
        if self._client.server_capabilities.resources is not None:
            # A resource that a result links to need not be in any list.
            self._has_resources |= any(block.type == "resource_link" for block in result.content)
        return call_result(result)

    async def _list_resources(self) -> Result:
        listing = await list_resources(self._client)
        ending = ["[The list goes on, and is cut off here.]"] if listing.cut_off else []
        return Result("\n".join([*listing.items.values(), *ending]))

    async def _read_resource(self, uri: str) -> Result:
        return resource_result(await self._client.read_resource(uri))

    async def _call(self, name: str, request: Request) -> Result:
        """Make a request for the model. Raises `ToolError` if it fails, and `Stopped` if the server hangs."""
        log_start = self._process.log.size()
        call = asyncio.create_task(self._answer_to(request))
        self._open_calls[call] = name
        await asyncio.wait([call])  # the time limit cancels this wait, and leaves the call to `require_answers`
        del self._open_calls[call]
        self._calls_answered += 1
        self._tools_are_stale |= self._tools_can_change()
        try:
            result = call.result()
        except (TimeoutError, RequestTimeoutError):
            raise self._no_answer(name, f"within {CALL_SECONDS} s") from None
        except Stopped:
            raise
        except Exception as error:
            if isinstance(error, mcp.ConnectionClosedError) or self._session.ended:
                self._listener(Note("app-crash", self._process.explain("stopped", error)))
            else:
                self._note_if_offline(name, str(error), log_start)
            raise ToolError(str(error)) from None
        if result.failed or _READS_AS_AN_ERROR.match(result.text):
            self._note_if_offline(name, result.text, log_start)
        return result

    async def _answer_to(self, request: Request) -> Result:
        try:
            async with asyncio.timeout(CALL_SECONDS) as self._silence:
                return await request()
        except mcp.MCPError as error:
            if self._discover or error.message != _NEEDS_LATER_VERSION:
                raise
        finally:
            self._silence = None
        await self._reopen_with_discovery()
        return await self._answer_to(request)

    async def _reopen_with_discovery(self) -> None:
        """Start a new session, since a connection keeps the version of MCP that it began with."""
        if self._calls_answered:
            reason = (
                f"The app {self.name} was started again in mid-chat, for a tool that needs MCP {STATELESS_VERSION}, "
                f'and may have lost its state. Add "protocolVersion": "{STATELESS_VERSION}" to its entry.'
            )
            self._listener(Note("app-crash", reason))
        await self._session.close()
        self._discover = True
        self._session = self._new_session()
        self._client = await self._session.client()

    def _tools_can_change(self) -> bool:
        """Say whether to list the tools after each call, since word of a change may come after its result, or never."""
        if self._session.ended:
            return False
        declared = self._client.server_capabilities.tools
        return bool(declared and declared.list_changed) or self._client.protocol_version >= STATELESS_VERSION

    async def _on_progress(self, progress: float, total: float | None, message: str | None) -> None:
        if self._silence and not self._silence.expired():
            self._silence.reschedule(asyncio.get_running_loop().time() + CALL_SECONDS)

    async def _on_notification(self, notification: object) -> None:
        match notification:
            case types.ToolListChangedNotification():
                self._tools_are_stale = True
            case types.ResourceListChangedNotification():
                self._resources_are_stale = True
            case types.LoggingMessageNotification(params=logged):
                self._process.log.add_line(f"{logged.level}: {logged.data}")

    async def _on_elicitation(self, context: object, asked: types.ElicitRequestFormParams) -> types.ElicitResult:
        answers = await self._fill_form(asked.message, asked.requested_schema)
        outcome = "declined" if answers is None else f"answered {json.dumps(answers, ensure_ascii=False)}"
        self._listener(Note("elicitation", f"The app {self.name} asked: {asked.message}\nThe person {outcome}."))
        return types.ElicitResult(action="decline" if answers is None else "accept", content=answers)

    def _no_answer(self, name: str, when: str) -> Stopped:
        return Stopped("app-failed", self._process.explain("hung", f"it did not answer a call of {name} {when}"))

    def _note_if_offline(self, name: str, problem: str, log_start: int) -> None:
        # An SDK may tell its client only "Error executing tool", and keep the cause for its log.
        symptom = network_failure(problem) or network_failure(self._process.log.since(log_start))
        if symptom:
            reason = f"The app {self.name} failed in {name}: it needs the network, and has none ({symptom})."
            self._listener(Note("app-crash", reason))


async def start_apps(
    home: Home, stack: contextlib.AsyncExitStack, listener: Listener, person: Person | None = None
) -> list[App]:
    """Start every app in the home's `mcp.json`. They run until `stack` closes. Raises `Stopped` if one fails.

    With no `person`, an app's questions are declined.
    """

    async def fill_form(question: str, schema: dict[str, Any]) -> dict[str, Any] | None:
        return await ask_form(home, person, question, schema) if person else None

    entries = json.loads(home.apps_file.read_text(encoding="utf-8-sig"))["mcpServers"]
    apps = []
    for name, entry in entries.items():
        process = AppProcess(name, entry, home.workspace)
        listener(AppStarted(name, process.log))
        app = App(process, listener, fill_form, discover=entry.get("protocol_version", "") >= STATELESS_VERSION)
        stack.push_async_callback(app.close)
        apps.append(app)
    for app in apps:
        await app.wait_until_started()
    return apps
