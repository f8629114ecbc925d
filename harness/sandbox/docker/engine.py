"""Connects to the Docker engine. Every call on the connection has a deadline."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
import docker.errors
import urllib3.exceptions

from harness.errors import SetupError
from harness.text import one_line

CALL_SECONDS = 60
SLOW_CALL_SECONDS = 1800  # the longest silence while an image is built, saved, loaded or pulled

# requests' errors are OSErrors; urllib3's own escape from a streamed reply.
ENGINE_ERRORS = (docker.errors.DockerException, OSError, urllib3.exceptions.HTTPError)


class DockerEngine:
    """Connects to the engine that the `docker` command would use: `DOCKER_HOST`, then the current context."""

    def __init__(self) -> None:
        try:
            self.api = docker.from_env(timeout=CALL_SECONDS, max_pool_size=64).api
            self.slow = docker.from_env(timeout=SLOW_CALL_SECONDS, version=self.api.api_version).api
            self.info: dict[str, Any] = self.api.info()
        except ENGINE_ERRORS as error:
            raise SetupError(
                f"No Docker engine answers ({explain(error)}). Start Docker, or point DOCKER_HOST at an engine."
            ) from None

    def image_id(self, reference: str) -> str | None:
        """Return the id of an image, or `None` if the engine does not have it."""
        try:
            return str(self.api.inspect_image(reference)["Id"])
        except docker.errors.NotFound:
            return None

    def require_image(self, reference: str) -> str:
        """Return the id of an image that the engine must have."""
        return str(self.api.inspect_image(reference)["Id"])

    def image_labels(self, image: str) -> dict[str, str]:
        """Return an image's labels."""
        return dict(self.api.inspect_image(image)["Config"].get("Labels") or {})

    def pull(self, reference: str) -> str:
        """Pull an image, and return its id."""
        self.slow.pull(reference)
        return self.require_image(reference)

    def require_runtime(self, runtime: str | None) -> None:
        """Raise `SetupError` unless the engine has this container runtime."""
        if runtime and runtime not in (runtimes := self.info.get("Runtimes") or {}):
            raise SetupError(
                f"The engine has no runtime {runtime!r}. Install it, or use one of: {', '.join(runtimes)}."
            )

    def answers(self) -> bool:
        """Say whether the engine still answers."""
        try:
            return bool(self.api.ping())
        except ENGINE_ERRORS:
            return False


def explain(error: BaseException) -> str:
    """Return the engine's own words, or else the innermost error. The layers between them only repeat it."""
    if isinstance(error, docker.errors.APIError):
        return one_line(str(error.explanation))
    while inner := error.__cause__ or error.__context__:
        error = inner
    return one_line(getattr(error, "strerror", None) or str(error) or type(error).__name__)


@contextmanager
def engine_step(doing: str) -> Iterator[None]:
    """Turn a failure of the engine outside a cell into a `SetupError` of one line."""
    try:
        yield
    except ENGINE_ERRORS as error:
        raise SetupError(f"Could not {doing}: {explain(error)}. Check the engine with `conch-eval doctor`.") from None
