"""Measures a cell's time against its limit, leaving out the time that it waits on the gateway."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Clock:
    """Counts the seconds that a cell has used.

    `on_change` is given the seconds that are left whenever the clock starts again, and `None` when it stops.
    """

    def __init__(self, limit: float) -> None:
        self.on_change: Callable[[float | None], None] = lambda seconds_left: None
        self.limit = limit
        self.in_turn = False  # until then it counts our own start, which is not the model's time
        self._began = time.monotonic()
        self._stopped_at: float | None = None
        self._final: float | None = None

    def start(self) -> None:
        self._began = time.monotonic()

    def start_first_turn(self) -> None:
        if not self.in_turn and self._stopped_at is None:
            self.in_turn = True
            self.start()
            self.on_change(self.left)

    def stop(self) -> None:
        """Stop counting for good, since the model's work is over."""
        self._final = self.used

    @property
    def is_running(self) -> bool:
        return self._stopped_at is None

    @property
    def used(self) -> float:
        if self._final is not None:
            return self._final
        return (self._stopped_at or time.monotonic()) - self._began

    @property
    def left(self) -> float:
        """Return the seconds until the limit, which are negative once it has passed."""
        return self.limit - self.used

    @contextmanager
    def stopped(self, *, refund: float = 0) -> Iterator[None]:
        """Stop the clock for a block. `refund` gives back seconds that were counted, such as those of a failed try."""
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

    def add(self, seconds: float) -> None:
        """Count the seconds that a recorded reply once took, unless the clock is stopped."""
        if self._stopped_at is None:
            self._began -= seconds
            self.on_change(self.left)

    def run_out(self) -> None:
        self.limit = self.used
        self.on_change(0)
