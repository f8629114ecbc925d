"""Decides how many text-only cells of one model run at once, when `--jobs` does not."""

import asyncio

from harness.attempt.shared.pool import MAX_CELLS

FIRST_SIZE = 32
# Shares of a cell's time limit.
_QUICK = 1 / 16
_SLOW = 1 / 4


class Window(asyncio.Semaphore):
    """Grows by one with each cell that ends quickly, and shrinks by one with each that ends slowly.

    A hosted model answers a hundred requests as soon as one. A small server queues them, and so uses up their time.
    """

    def __init__(self) -> None:
        super().__init__(FIRST_SIZE)
        self._size = FIRST_SIZE
        self._excess = 0  # places that are in use, and go when they are given back

    def note(self, seconds: float, limit: float) -> None:
        if seconds < limit * _QUICK and self._size < MAX_CELLS:
            self._size += 1
            self.release()
        elif seconds > limit * _SLOW and self._size > 1:
            self._size -= 1
            self._excess += 1

    def release(self) -> None:
        if self._excess:
            self._excess -= 1
        else:
            super().release()
