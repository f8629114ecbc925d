"""Apps: stdio MCP servers, from the `mcpServers` object in the home's `mcp.json`."""

import asyncio
import base64
import json
import tempfile
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from conch.events import Listener, Note, Stopped
from conch.history import Image, Result
from conch.home import Home
from conch.tools.base import Tool, ToolError

if TYPE_CHECKING:
    import mcp

MAX_SECONDS = 120


async def start_apps(home: Home, stack: AsyncExitStack, listener: Listener) -> list[Tool]:
    """The tools of every app. The apps run until `stack` closes. Raises `Stopped` if one does not start."""
    if not home.apps_file.exists():
        return []
    entries = json.loads(home.apps_file.read_text(encoding="utf-8-sig"))["mcpServers"]
    apps = [App(name, entry, home, listener) for name, entry in entries.items()]
    for app in apps:
        stack.push_async_callback(app.close)
    return [tool for app in apps for tool in await app.tools]


class App:
    """One server. It lives in a task of its own, so that its failure cannot cancel the turn."""

    def __init__(self, name: str, entry: dict[str, Any], home: Home, listener: Listener) -> None:
        self._name = name
        self._listener = listener
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - open until close()
        self.tools: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._serve(entry, home))

    async def close(self) -> None:
        self._closing.set()
        await self._task
        self._stderr.close()

    async def _serve(self, entry: dict[str, Any], home: Home) -> None:
        import mcp

        try:
            server = mcp.StdioServerParameters.model_validate({"cwd": home.workspace} | entry)
            async with mcp.Client(mcp.stdio_client(server, self._stderr), read_timeout_seconds=MAX_SECONDS) as client:
                page = await client.list_tools()
                listed = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    listed += page.tools
                self.tools.set_result([self._tool(client, tool) for tool in listed])
                await self._closing.wait()
        except Exception as error:
            if not self.tools.done():
                self.tools.set_exception(Stopped("app-failed", self._last_words("did not start", error)))

    def _tool(self, client: "mcp.Client", listed: "mcp.Tool") -> Tool:
        import mcp

        async def run(**arguments: Any) -> Result:
            try:
                return _result(await client.call_tool(listed.name, arguments))
            except Exception as error:
                if isinstance(error, mcp.ConnectionClosedError) or self._task.done():
                    self._listener(Note("app-crash", self._last_words("stopped", error)))
                raise ToolError(str(error)) from None

        return Tool(listed.name, listed.description or "", listed.input_schema, run, app=self._name)

    def _last_words(self, what: str, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._stderr.seek(0)
        said = " | ".join(self._stderr.read().strip().splitlines()[-3:])[-400:]
        return f"The app {self._name} {what}: {error}." + (f" Its last lines: {said}" if said else "")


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
