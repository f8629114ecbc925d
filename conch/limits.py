"""Limits the tool calls and the time that Conch may use before it stops and says why."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from conch.events import Stopped
from conch.history import Call

MAX_SAME_FAILURES = 4


class Limits:
    """Counts one model's steps and time, over all of its turns."""

    def __init__(self, steps: int, seconds: float) -> None:
        self._steps = steps
        self._seconds = seconds
        self._steps_taken = 0
        self._same_failures: list[Call] = []
        self._timer: asyncio.Timeout | None = None
        self.set_time_left(seconds)

    def take_step(self) -> None:
        """Count one tool call. Raises `Stopped` at the limit."""
        if self._steps_taken >= self._steps:
            raise Stopped("step-limit", f"Stopped at the limit of {self._steps} tool calls.")
        self._steps_taken += 1

    def stop_if_stuck(self, call: Call) -> None:
        """Raise `Stopped` if this call has failed in the same way too often in a row.

        A weak model can repeat one bad call until its steps or its time run out, at a cost each time.
        """
        before = self._same_failures if self._same_failures and _is_repeat(self._same_failures[0], call) else []
        self._same_failures = [*before, call] if call.result.failed else []
        if len(self._same_failures) >= MAX_SAME_FAILURES:
            said = call.result.text[:200]
            raise Stopped("step-limit", f"Stopped: the same call failed {MAX_SAME_FAILURES} times in a row: {said}")

    def set_time_left(self, seconds: float | None) -> None:
        """Move the deadline, even during a turn. `None` stops the clock."""
        self._deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
        if self._timer and not self._timer.expired():
            self._timer.reschedule(self._deadline)

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        """Cancel the block at the deadline, and raise `Stopped`."""
        try:
            async with asyncio.timeout_at(self._deadline) as self._timer:
                yield
        except TimeoutError:
            if self._timer and self._timer.expired():
                raise Stopped("time-limit", f"Stopped at the time limit of {self._seconds:g} s.") from None
            raise
        finally:
            self._timer = None


def _is_repeat(first: Call, call: Call) -> bool:
    return (first.name, first.arguments, first.result) == (call.name, call.arguments, call.result)
