"""How many tool calls and how much time Conch may use before it stops and says why."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from conch.events import Stopped


class Limits:
    def __init__(self, steps: int, seconds: float) -> None:
        self._steps = steps
        self._seconds = seconds
        self._steps_taken = 0
        self._timer: asyncio.Timeout | None = None
        self.set_time_left(seconds)

    def take_step(self) -> None:
        if self._steps_taken >= self._steps:
            raise Stopped("step-limit", f"Stopped at the limit of {self._steps} tool calls.")
        self._steps_taken += 1

    def set_time_left(self, seconds: float | None) -> None:
        """Moves the deadline, even during a turn. `None` stops the clock."""
        self._deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
        if self._timer and not self._timer.expired():
            self._timer.reschedule(self._deadline)

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(self._deadline) as self._timer:
                yield
        except TimeoutError:
            if self._timer and self._timer.expired():
                raise Stopped("time-limit", f"Stopped at the time limit of {self._seconds:g} s.") from None
            raise
        finally:
            self._timer = None
