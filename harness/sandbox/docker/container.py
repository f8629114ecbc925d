"""A container's life: create, attach, start, stop, collect, remove."""

import asyncio
import contextlib
import json
import tarfile
import uuid
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any, TypeVar

import docker.errors

from harness.contract.outcomes import Fault
from harness.contract.spec import OUT
from harness.sandbox.archive import Volume, read_one_file, read_volume
from harness.sandbox.docker.attach import Attached
from harness.sandbox.docker.config import Config
from harness.sandbox.docker.engine import CALL_SECONDS, ENGINE_ERRORS, DockerEngine, explain

T = TypeVar("T")
EXIT_SECONDS = 5  # for a cell that has closed its stdout to exit by itself
_KILLED = 137  # the exit status after SIGKILL
LATE_NEWS_SECONDS = 3  # after an exit, for the engine to hear that memory ran out


@dataclass(frozen=True)
class Exit:
    status: int
    out_of_memory: bool


class Container:
    """Every method raises `Fault` when the engine fails."""

    attached: Attached

    def __init__(self, engine: DockerEngine) -> None:
        self.name = f"conch-eval-{uuid.uuid4().hex[:16]}"
        self._archive = f"containers/{self.name}/archive"
        self._engine = engine
        self._api = engine.api

    async def stop(self, *, ended: bool) -> Exit:
        """Returns once the container is known to have stopped. One that has not `ended` is killed at once."""
        return await self._call("stop the cell", lambda: self._stop(ended))

    async def collect(self) -> Volume:
        return await self._call("read the cell's volume", lambda: self._download(self._archive, read_volume, path=OUT))

    async def collect_file(self, name: str) -> bytes | None:
        path = f"{OUT}/{name}"
        return await self._call(f"read {path}", lambda: self._download(self._archive, read_one_file, path=path))

    async def export(self, read: Callable[[IO[bytes]], T]) -> T:
        """Gives `read` the files of the cell's image, as a tar stream."""
        return await self._call("read the cell's image", lambda: self._download(f"containers/{self.name}/export", read))

    async def log(self) -> bytes:
        """What the engine has kept of the cell's output. It refuses when it keeps none."""
        return await self._call("read the cell's log", lambda: bytes(self._api.logs(self.name)))

    async def inspect(self) -> dict[str, Any]:
        return await self._call("inspect the cell", lambda: dict(self._api.inspect_container(self.name)))

    def _start(self, config: Config) -> None:
        self._api.create_container_from_config(config, self.name)
        # Before the start, so that no output is lost.
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self.attached = Attached(self._api.attach_socket(self.name, streams))
        self._api.start(self.name)

    def _stop(self, ended: bool) -> Exit:
        if ended:
            with contextlib.suppress(OSError):  # a time-out
                self._api.wait(self.name, timeout=EXIT_SECONDS)
        state = self._api.inspect_container(self.name)["State"]
        if state["Running"]:
            with contextlib.suppress(docker.errors.APIError):  # it may have stopped since
                self._api.kill(self.name)
            self._api.wait(self.name, timeout=CALL_SECONDS)
            state = self._api.inspect_container(self.name)["State"]
        elif state["ExitCode"] == _KILLED and not state["OOMKilled"]:
            state["OOMKilled"] = self._ran_out_of_memory(state)
        return Exit(state["ExitCode"], state["OOMKilled"])

    def _ran_out_of_memory(self, state: dict[str, Any]) -> bool:
        """A busy engine may hear of the exit first, and then only its events have the cause."""
        began, ended = (datetime.fromisoformat(state[name]).timestamp() for name in ("StartedAt", "FinishedAt"))
        span = {"since": f"{began - 1:.0f}", "until": f"{ended + LATE_NEWS_SECONDS:.0f}"}
        only = json.dumps({"container": [self.name], "event": ["oom"]})
        return self._download("events", lambda events: bool(events.read(1)), filters=only, **span)

    def _download(self, endpoint: str, read: Callable[[IO[bytes]], T], **params: str) -> T:
        # Not `get_archive`, which takes the deadline off its socket and cannot be closed half-way.
        url = f"{self._api.base_url}/v{self._api.api_version}/{endpoint}"
        plain = {"Accept-Encoding": "identity"}
        with self._api.get(url, params=params, headers=plain, stream=True, timeout=CALL_SECONDS) as response:
            response.raise_for_status()
            return read(response.raw)

    def _remove(self) -> None:
        if hasattr(self, "attached"):
            self.attached.close()
        with contextlib.suppress(*ENGINE_ERRORS):  # what stays is found by its label when the run ends
            self._api.remove_container(self.name, v=True, force=True)

    async def _call(self, doing: str, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except (*ENGINE_ERRORS, tarfile.TarError) as error:
            said = f"Docker could not {doing}: {explain(error)}."
        if "no space left" in said.lower():
            raise Fault("disk-full", f"{said} Free some of the engine's disk, then use --resume.")
        if await asyncio.to_thread(self._engine.answers):
            raise Fault("docker-fault", said)
        raise Fault("engine-lost", f"{said} The engine no longer answers; start it, then use --resume.")


@contextlib.asynccontextmanager
async def running(engine: DockerEngine, config: Config) -> AsyncIterator[Container]:
    """A started container, which is removed with its volume however the block ends."""
    container = Container(engine)
    starting = asyncio.create_task(container._call("start the cell", lambda: container._start(config)))
    try:
        await asyncio.shield(starting)
        yield container
    finally:
        # A start cannot be called off, so it has to end before the removal can find all that it made.
        await asyncio.gather(starting, return_exceptions=True)
        await asyncio.to_thread(container._remove)
