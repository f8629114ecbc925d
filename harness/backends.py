"""Chooses the back end. This is the only place outside a back end and `images/` that names one."""

from collections.abc import Callable

from harness.images.docker_store import DockerImageStore
from harness.images.store import ImageStore
from harness.sandbox.backend import Backend
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.engine import DockerEngine

Connect = Callable[[str | None, Callable[[str], None]], tuple[Backend, ImageStore]]


def connect(runtime: str | None, say: Callable[[str], None]) -> tuple[Backend, ImageStore]:
    """Connect to the engine that runs cells and keeps their images. Raises `SetupError` if none answers."""
    engine = DockerEngine()
    return DockerBackend(engine, runtime), DockerImageStore(engine, say)


def local_images(say: Callable[[str], None]) -> DockerImageStore:
    """Connect to the engine that builds images, for the commands that save and remove them."""
    return DockerImageStore(DockerEngine(), say)
