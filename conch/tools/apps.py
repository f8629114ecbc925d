"""Connects to apps: the stdio MCP servers in the `mcpServers` object of the home's `mcp.json`."""

import asyncio
import base64
import contextlib
import json
import re
from typing import Any, Protocol

import mcp
from mcp.shared.exceptions import RequestTimeoutError

from conch.events import Listener, Note, Stopped
from conch.history import Image, Result
from conch.home import Home
from conch.process_log import ProcessLog
from conch.schemas import tidied
from conch.tools.app_process import AppProcess, network_failure
from conch.tools.base import Tool, ToolError

START_SECONDS = 120  # for a server to answer each request while it starts
DISCOVERY_SECONDS = 30  # for the first of the two ways to open a session
CALL_SECONDS = 120
LAST_CHANCE_SECONDS = 5  # for a call that the turn's time limit cut off
# Many tools catch their own error and return it as ordinary text.
_READS_AS_AN_ERROR = re.compile(r"\W*(?:\w*error|exception|fail|could not|couldn't|cannot|unable)", re.IGNORECASE)


class AppConnection(Protocol):
    """Reaches one server."""

    name: str
    log: ProcessLog

    def transport(self) -> contextlib.AbstractAsyncContextManager[Any]:
        """Connect afresh, and give the streams that an MCP client needs. It is called again if a handshake fails."""

    def explain(self, what: str, problem: BaseException | str) -> str:
        """Return a reason that names the app and says what happened to it."""


class App:
    """Holds the session with one server, in a task of its own so that its failure cannot cancel the turn."""

    def __init__(self, connection: AppConnection, listener: Listener) -> None:
        self.tools: list[Tool] = []
        self._connection = connection
        self._listener = listener
        self._started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._open_calls: dict[asyncio.Task[mcp.types.CallToolResult], str] = {}
        self._session = asyncio.create_task(self._keep_session())

    async def wait_until_started(self) -> None:
        """Wait until the server has listed its tools. Raises `Stopped` if it does not start."""
        await self._started

    async def require_answers(self) -> None:
        """Raise `Stopped` if a call is unanswered a little after the time limit: the server used the time."""
        for call, name in list(self._open_calls.items()):
            await asyncio.wait([call], timeout=LAST_CHANCE_SECONDS)
            if not call.done() or isinstance(call.exception(), RequestTimeoutError):
                raise self._no_answer(name, "before the time limit")

    async def close(self) -> None:
        """End the session and the server's process."""
        for call in self._open_calls:
            call.cancel()
        self._closing.set()
        await self._session

    async def _keep_session(self) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                client = await self._connect(stack)
                self.tools = [self._tool(client, listed) for listed in await _list_tools(client)]
                self._started.set_result(None)
                await self._closing.wait()
        except Exception as error:
            if not self._started.done():
                explained = Stopped("app-failed", self._connection.explain("did not start", error))
                self._started.set_exception(error if isinstance(error, Stopped) else explained)

    async def _connect(self, stack: contextlib.AsyncExitStack) -> mcp.Client:
        """Open the session by `server/discover`, or else start again with `initialize` alone.

        The SDK falls back by itself when a server refuses `server/discover`. But one on Python's `mcp` before 1.9.4,
        or on Rust's `rmcp` 1, dies of it or never answers again.
        """
        with contextlib.suppress(Exception):
            async with asyncio.timeout(DISCOVERY_SECONDS):
                return await stack.enter_async_context(self._client("auto"))
        return await stack.enter_async_context(self._client("legacy"))

    def _client(self, mode: str) -> mcp.Client:
        return mcp.Client(self._connection.transport(), mode=mode, read_timeout_seconds=START_SECONDS, cache=None)

    def _tool(self, client: mcp.Client, listed: mcp.Tool) -> Tool:
        async def run(**arguments: Any) -> Result:
            return await self._call(client, listed.name, arguments)

        return Tool(listed.name, listed.description or "", tidied(listed.input_schema), run, app=self._connection.name)

    async def _call(self, client: mcp.Client, name: str, arguments: dict[str, Any]) -> Result:
        log_start = self._connection.log.size()
        call = asyncio.create_task(client.call_tool(name, arguments, CALL_SECONDS))
        self._open_calls[call] = name
        await asyncio.wait([call])  # the time limit cancels this wait, and leaves the call to `require_answers`
        del self._open_calls[call]
        try:
            result = _result(call.result())
        except RequestTimeoutError:
            raise self._no_answer(name, f"within {CALL_SECONDS} s") from None
        except Exception as error:
            if isinstance(error, mcp.ConnectionClosedError) or self._session.done():
                self._listener(Note("app-crash", self._connection.explain("stopped", error)))
            else:
                self._note_if_offline(name, str(error), log_start)
            raise ToolError(str(error)) from None
        if result.failed or _READS_AS_AN_ERROR.match(result.text):
            self._note_if_offline(name, result.text, log_start)
        return result

    def _no_answer(self, tool: str, when: str) -> Stopped:
        return Stopped("app-failed", self._connection.explain("hung", f"it did not answer a call of {tool} {when}"))

    def _note_if_offline(self, tool: str, problem: str, log_start: int) -> None:
        # An SDK may tell its client only "Error executing tool", and keep the cause for its log.
        evidence = network_failure(problem) or network_failure(self._connection.log.since(log_start))
        if evidence:
            reason = (
                f"The app {self._connection.name} failed in {tool}: it needs the network, and has none ({evidence})."
            )
            self._listener(Note("app-crash", reason))


async def start_apps(home: Home, stack: contextlib.AsyncExitStack, listener: Listener) -> list[App]:
    """Start every app in the home's `mcp.json`. They run until `stack` closes. Raises `Stopped` if one fails."""
    entries = json.loads(home.apps_file.read_text(encoding="utf-8-sig"))["mcpServers"]
    apps = []
    for name, entry in entries.items():
        app = App(_connection_to(name, entry, home), listener)
        stack.push_async_callback(app.close)
        apps.append(app)
    for app in apps:
        await app.wait_until_started()
    return apps


def _connection_to(name: str, entry: dict[str, Any], home: Home) -> AppConnection:
    return AppProcess(name, entry, home.workspace)


async def _list_tools(client: mcp.Client) -> list[mcp.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _result(result: mcp.types.CallToolResult) -> Result:
    texts, images = [], []
    for block in result.content:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "image":
            images.append(Image(base64.b64decode(block.data), block.mime_type))
        else:
            texts.append(block.model_dump_json(exclude_none=True, exclude={"data": True, "resource": {"blob"}}))
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content))
    return Result("\n".join(texts), tuple(images), bool(result.is_error))
