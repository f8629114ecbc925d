"""Lets one cell at a time use a remote server, since all cells share its state."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlsplit

from harness.suite.apps.remote_servers import RemoteServer


class Turns:
    def __init__(self) -> None:
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def of(self, servers: Iterable[RemoteServer], before_waiting: Callable[[], None]) -> AsyncIterator[bool]:
        """Hold the turn of each server that is not `parallel`, and yield whether there was any such server."""
        # Two entries with one address are one server.
        addresses = {one.origin + urlsplit(one.url).path.rstrip("/") for one in servers if not one.parallel}
        async with AsyncExitStack() as held:
            for address in sorted(addresses):  # every cell takes them in one order, so none can deadlock
                if self._locks[address].locked():
                    before_waiting()
                await held.enter_async_context(self._locks[address])
            yield bool(addresses)
