"""Runs one more process in a started Docker container."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from harness.sandbox.docker.attach import AttachStream

# The HTTP client may swallow output that arrives together with the reply's head, so the command waits for a line.
AFTER_A_LINE = ["/bin/sh", "-c", 'read -r _ && exec "$@"', "sh"]
_POLL_SECONDS = 0.02


class DockerProcess:
    """Implements `Process` on an exec."""

    def __init__(self, stream: AttachStream, inspect: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        self.stream = stream
        self._inspect = inspect

    async def wait(self) -> int:
        """Return its exit status. The engine may close the stream a moment before it knows that."""
        while (state := await self._inspect())["ExitCode"] is None or state["Running"]:
            await asyncio.sleep(_POLL_SECONDS)
        return int(state["ExitCode"])
