"""Slows down the requests to a provider that is failing or has a rate limit."""

import asyncio
import math
import time

# After a rate limit, one more request at once is allowed for each this many rounds of answers.
_ROUNDS_TO_GROW = 4


class Throttle:
    """Decides when a provider may next be asked, and by how many requests at once. All its cells share one.

    A rate limit halves the number of requests at once, and answers slowly raise it again.
    """

    def __init__(self) -> None:
        self._allowed = math.inf
        self._in_flight = 0
        self._paused_until = 0.0
        self._limited_since: float | None = None
        self._released = asyncio.Event()

    @property
    def must_wait(self) -> bool:
        return self._paused_until > time.monotonic() or self._in_flight + 1 > self._allowed

    @property
    def limited_seconds(self) -> float:
        """Return how long the provider has given rate limits and no answer."""
        return 0 if self._limited_since is None else time.monotonic() - self._limited_since

    async def acquire(self) -> None:
        """Wait until one more request may be sent. The caller must then call `release`."""
        while self.must_wait:
            pause = self._paused_until - time.monotonic()
            if pause > 0:
                await asyncio.sleep(pause)
            else:
                self._released.clear()
                await self._released.wait()
        self._in_flight += 1

    def release(self) -> None:
        self._in_flight -= 1
        self._released.set()

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def note_rate_limit(self) -> None:
        """Allow half as many requests at once. Call it before the limited request is released."""
        self._allowed = max(1, min(self._allowed, self._in_flight / 2))
        if self._limited_since is None:
            self._limited_since = time.monotonic()

    def note_answer(self) -> None:
        self._allowed += 1 / (self._allowed * _ROUNDS_TO_GROW)
        self._limited_since = None
