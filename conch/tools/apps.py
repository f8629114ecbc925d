"""Apps: stdio MCP servers, from the `mcpServers` object in the home's `mcp.json`."""

import asyncio
import base64
import contextlib
import json
from typing import TYPE_CHECKING, Any

from conch.events import Listener, Note, Stopped
from conch.history import Image, Result
from conch.home import Home
from conch.schemas import tidied
from conch.tools.app_process import AppProcess, needs_network
from conch.tools.base import Tool, ToolError

if TYPE_CHECKING:
    import mcp


async def start_apps(home: Home, stack: contextlib.AsyncExitStack, listener: Listener) -> list[Tool]:
    """The tools of every app. The apps run until `stack` closes. Raises `Stopped` if one does not start."""
    if not home.apps_file.exists():
        return []
    apps = []
    for name, entry in json.loads(home.apps_file.read_text(encoding="utf-8-sig"))["mcpServers"].items():
        apps.append(App(AppProcess(name, entry, home.workspace), listener))
        stack.push_async_callback(apps[-1].close)
    return [tool for app in apps for tool in await app.tools]


class App:
    """The session with one server. It lives in a task of its own, so that its failure cannot cancel the turn."""

    def __init__(self, process: AppProcess, listener: Listener) -> None:
        self._process = process
        self._listener = listener
        self.tools: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._serve())

    async def close(self) -> None:
        self._closing.set()
        await self._task

    async def _serve(self) -> None:
        from conch.tools.app_session import connected, list_tools

        try:
            async with connected(self._process.transport()) as session:
                self.tools.set_result([self._tool(session, tool) for tool in await list_tools(session)])
                await self._closing.wait()
        except Exception as error:
            if not self.tools.done():
                self.tools.set_exception(Stopped("app-failed", self._process.explain("did not start", error)))

    def _tool(self, session: "mcp.ClientSession", listed: "mcp.Tool") -> Tool:
        import mcp

        from conch.tools.app_session import call_tool

        async def run(**arguments: Any) -> Result:
            try:
                result = _result(await call_tool(session, listed.name, arguments))
            except Exception as error:
                if isinstance(error, mcp.ConnectionClosedError) or self._task.done():
                    self._listener(Note("app-crash", self._process.explain("stopped", error)))
                else:
                    self._note_if_offline(str(error))
                raise ToolError(str(error)) from None
            if result.failed:
                self._note_if_offline(result.text)
            return result

        return Tool(listed.name, listed.description or "", tidied(listed.input_schema), run, app=self._process.name)

    def _note_if_offline(self, problem: str) -> None:
        if needs_network(problem + self._process.last_lines()):
            self._listener(Note("app-crash", self._process.explain("failed", problem)))


def _result(result: "mcp.types.CallToolResult") -> Result:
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
    return Result("\n".join(texts) or "(no text)", tuple(images), bool(result.is_error))
