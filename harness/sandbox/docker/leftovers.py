"""Finds what runs left behind. A run holds a lock while it lives, and its containers name that lock."""

import contextlib
import socket
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import docker.errors
from filelock import FileLock, Timeout

from harness.sandbox.docker.config import RUN_LABEL
from harness.sandbox.docker.engine import DockerEngine, engine_step

_HOST_LABEL = "conch-eval.host"
_LOCK_LABEL = "conch-eval.lock"
Labels = Mapping[str, str]


@contextlib.contextmanager
def owning(engine: DockerEngine, run_id: str, lock: Path) -> Iterator[Labels]:
    """Holds the run's lock and gives the labels for its containers. At the end, none of them is left."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    labels = {RUN_LABEL: run_id, _HOST_LABEL: socket.gethostname(), _LOCK_LABEL: str(lock.resolve())}
    with FileLock(lock, timeout=5):
        try:
            yield labels
        finally:
            if engine.answers():
                _remove(engine, lambda found: labels.items() <= found.items())


def is_live(lock: Path, patience: float = 0) -> bool:
    """Whoever else is asking holds the lock for a moment too, which `patience` waits out."""
    if not lock.parent.is_dir():
        return False
    try:
        with FileLock(lock, timeout=patience):
            return False
    except (Timeout, OSError):  # a lock that we may not even open is another user's
        return True


def remove_abandoned(engine: DockerEngine) -> int:
    """Removes what this host's dead runs left. Another host's lock cannot be seen, so its cells are left alone."""

    def abandoned(labels: Labels) -> bool:
        lock = labels.get(_LOCK_LABEL)
        return labels.get(_HOST_LABEL) == socket.gethostname() and lock is not None and not is_live(Path(lock))

    return _remove(engine, abandoned)


def _remove(engine: DockerEngine, chosen: Callable[[Labels], bool]) -> int:
    removed = 0
    ours = {"label": RUN_LABEL}
    with engine_step("remove leftover cells"):
        # Another run may be removing the same ones.
        for container in engine.api.containers(all=True, filters=ours):
            if chosen(container["Labels"]):
                with contextlib.suppress(docker.errors.APIError):
                    engine.api.remove_container(container["Id"], v=True, force=True)
                    removed += 1
        for volume in engine.api.volumes(filters=ours)["Volumes"] or ():
            if chosen(volume["Labels"]):
                with contextlib.suppress(docker.errors.APIError):
                    engine.api.remove_volume(volume["Name"])
                    removed += 1
    return removed
