"""Keeps the connections to the providers, at a cost for each request that does not grow with the number of cells."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx


class Clients:
    """Lends each request an httpx client that no other is using, and keeps its connection for the next.

    One client goes through all its connections whenever a request begins or ends, and offers the same idle one to
    every request that waits. With hundreds of cells, that takes far longer than the models do.
    """

    def __init__(self, new_client: Callable[[], httpx.AsyncClient]) -> None:
        self._new_client = new_client
        self._made: list[httpx.AsyncClient] = []
        self._idle: dict[str, list[httpx.AsyncClient]] = defaultdict(list)  # by the host that each is connected to

    @asynccontextmanager
    async def stream(self, method: str, url: str, **options: Any) -> AsyncIterator[httpx.Response]:
        """Send a request as `httpx.AsyncClient.stream` does."""
        idle = self._idle[httpx.URL(url).host]
        if not idle:
            self._made.append(self._new_client())
            idle.append(self._made[-1])
        client = idle.pop()  # the last one used is the likeliest to be still connected
        try:
            async with client.stream(method, url, **options) as response:
                yield response
        finally:
            idle.append(client)

    async def aclose(self) -> None:
        """Close every connection."""
        for client in self._made:
            await client.aclose()
