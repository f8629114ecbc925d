"""Tells a live run from a dead one. A run holds a file lock for as long as its process lives."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

LOCK = "lock"


@contextmanager
def holding(lock: Path) -> Iterator[None]:
    """Hold a run's lock, and make its folder if need be."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock, timeout=5):
        yield


def is_held(lock: Path, wait_seconds: float = 0) -> bool:
    """Say whether a live run holds the lock. Anyone else who asks holds it for a moment too, hence the wait."""
    if not lock.parent.is_dir():
        return False
    try:
        with FileLock(lock, timeout=wait_seconds):
            return False
    except (Timeout, OSError):  # a lock that we may not even open is another user's
        return True
