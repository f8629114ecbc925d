"""A cell's clock. It stands still while the cell waits on the gateway rather than on its model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self, limit: float) -> None:
        self.on_change: Callable[[float | None], None] = lambda seconds_left: None
        self._limit = limit
        self._began = time.monotonic()
        self._stopped_at: float | None = None

    def start(self) -> None:
        self._began = time.monotonic()

    @property
    def used(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._began

    @property
    def left(self) -> float:
        return self._limit - self.used

    @contextmanager
    def stopped(self, *, refund: float = 0) -> Iterator[None]:
        """`refund` gives back time that has already passed, such as that of a try that failed."""
        if self._stopped_at is not None:
            yield
            return
        self._began += refund
        self._stopped_at = time.monotonic()
        self.on_change(None)
        try:
            yield
        finally:
            self._began += time.monotonic() - self._stopped_at
            self._stopped_at = None
            self.on_change(self.left)

    def run_out(self) -> None:
        self._limit = self.used
        self.on_change(0)
