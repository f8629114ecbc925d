"""Opens a session with an app, in a version of MCP that its server speaks."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any, Protocol

import mcp
from mcp.shared.exceptions import RequestTimeoutError

from conch.events import Stopped
from conch.process_log import ProcessLog

START_SECONDS = 120  # for a server to answer each request that is not a call


class AppConnection(Protocol):
    """Reaches one server."""

    name: str
    log: ProcessLog

    def transport(self) -> contextlib.AbstractAsyncContextManager[Any]:
        """Connect afresh, and give the streams that an MCP client needs. It is called again for each new session."""

    def explain(self, what: str, problem: BaseException | str) -> str:
        """Return a reason that names the app and says what happened to it."""


class AppSession:
    """Holds one session, in a task of its own so that its failure cannot cancel the turn.

    It opens with `initialize`, and with `server/discover` only if that is refused or `discover` is set. The other
    order loses servers: those on Python's `mcp` before 1.9.4 and on Rust's `rmcp` 1 die of `server/discover`, and
    after it, one on `mcp` 2 cannot use `Context.elicit`.
    """

    def __init__(self, connection: AppConnection, options: Mapping[str, Any], *, discover: bool) -> None:
        """Begin to connect. `options` are those of `mcp.Client`."""
        self._connection = connection
        self._options = options
        self._opened: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._keep_open(discover))

    async def client(self) -> mcp.Client:
        """Wait until the session is open, and return its client. Raises `Stopped` if the server does not start."""
        return await asyncio.shield(self._opened)

    @property
    def ended(self) -> bool:
        return self._task.done()

    async def close(self) -> None:
        """End the session and its connection."""
        self._closing.set()
        if not self._opened.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _keep_open(self, discover: bool) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                self._opened.set_result(await self._open(stack, discover))
                await self._closing.wait()
        except Exception as error:
            if not self._opened.done():
                explained = Stopped("app-failed", self._connection.explain("did not start", error))
                self._opened.set_exception(error if isinstance(error, Stopped) else explained)

    async def _open(self, stack: contextlib.AsyncExitStack, discover: bool) -> mcp.Client:
        if not discover:
            try:
                return await stack.enter_async_context(self._new_client("legacy"))
            except Exception as error:
                if _is_dead_or_silent(error):
                    raise
        return await stack.enter_async_context(self._new_client("auto"))

    def _new_client(self, mode: str) -> mcp.Client:
        transport = self._connection.transport()
        return mcp.Client(transport, mode=mode, read_timeout_seconds=START_SECONDS, cache=None, **self._options)


def _is_dead_or_silent(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_dead_or_silent, error.exceptions))
    return isinstance(error, Stopped | mcp.ConnectionClosedError | RequestTimeoutError | BrokenPipeError)
