"""Keeps images in a registry, for a cluster. Docker builds and pushes one only if the registry lacks it."""

import logging
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.errors import SetupError, UsageError
from harness.images.build import PROGRAM_LABEL, PROTOCOL_LABEL, REPOSITORY
from harness.images.context import read_build_folder
from harness.images.docker_store import IMAGE_ID, REFERENCE, DockerImageStore
from harness.images.registry import RegistryRefusal, read_image
from harness.images.store import DEFAULT_IMAGE, require_known_protocol, require_no_volume
from harness.sandbox.backend import PushedImage
from harness.sandbox.docker.engine import DockerEngine
from harness.suite.load import Suite

log = logging.getLogger(__name__)


class RegistryImageStore:
    """Implements `ImageStore` on a registry. `pushed` says where the images of a stored run are, by id.

    An image keeps the id that Docker gave it, and is tagged with that id. So a run names the same images on either
    back end, and any machine can find one again.
    """

    def __init__(self, registry: str | None, pushed: Mapping[str, str] | None = None) -> None:
        self._repository = registry and f"{registry}/{REPOSITORY}"
        self._recorded = pushed or {}
        self._images: dict[str, PushedImage] = {}  # by id
        self._pushing = threading.Lock()
        self._local: DockerImageStore | SetupError | None = None

    @property
    def pushed(self) -> dict[str, str]:
        """Return where each image that has been used is, as NAME@DIGEST by id."""
        return {image_id: image.reference for image_id, image in self._images.copy().items()}

    def locate(self, image_id: str) -> PushedImage:
        return self._images[image_id]

    def build(self, suite: Suite, program: str | None = None) -> str:
        return self._push(self._builder("The cell's image").build(suite, program))

    def push_seal_image(self) -> str:
        """Build and push the image of the init container that seals a pod, and return it as NAME@DIGEST."""
        if not self._repository or isinstance(self._engine_store(), SetupError):
            raise SetupError(
                "The namespace names no image to seal a pod with, and making one needs --registry and a Docker "
                "engine. Apply deploy/role.yaml, and run `conch-eval doctor --sandbox kubernetes` where there are both."
            )
        return self.locate(self._push(self._builder("A pod").build_seal_image())).reference

    def agent_image(self, source: str | Path, *, is_data: bool = True) -> str:
        if isinstance(source, str):
            return self._named_image(source)
        return self._folder_image(source, lambda docker: docker.agent_image(source, is_data=is_data), plain=False)

    def environment_image(self, source: str | Path, *, plain: bool = False, is_data: bool = True) -> str:
        if isinstance(source, str):
            return self._named_image(source)
        return self._folder_image(
            source, lambda docker: docker.environment_image(source, plain=plain, is_data=is_data), plain=plain
        )

    def service_image(self, source: str | Path, *, plain: bool = False, is_data: bool = True) -> str:
        if isinstance(source, str):
            return self._named_image(source, allow_volumes=True)
        return self._folder_image(
            source, lambda docker: docker.service_image(source, plain=plain, is_data=is_data), plain=plain
        )

    def has(self, reference: str) -> bool:
        return self._in_a_registry(reference) is not None or self._on_the_engine(reference) is not None

    def find(self, reference: str) -> str:
        if image := self._in_a_registry(reference):
            return image
        if image := self._on_the_engine(reference):
            return self._push(image)
        # A name with no host may be a mistyped local tag, which must not be taken from a public registry.
        if re.match(r"(localhost|[^/]*[.:][^/]*)/", reference) and (image := self._read(reference)):
            return image
        raise SetupError(
            f"The image {reference} is not in {self._repository or 'a registry'}, nor on a local Docker engine. "
            "Check `docker login`, name it as NAME@sha256:DIGEST, or push it with `conch-eval build --registry`."
        )

    def find_cell_image(self, reference: str) -> str:
        image = self.find(reference)
        require_known_protocol(reference, self._images[image].labels.get(PROTOCOL_LABEL))
        return image

    def given(self, reference: str) -> dict[str, str]:
        if Path(reference).is_file():
            loaded = self._builder(f"The archive {reference}").given(reference)
            return {program: self._push(image) for program, image in loaded.items()}
        image = self.find_cell_image(reference)
        return {DEFAULT_IMAGE: image, self._images[image].labels.get(PROGRAM_LABEL, DEFAULT_IMAGE): image}

    def load(self, archive: Path) -> list[str]:
        return self._builder(f"The archive {archive}").load(archive)

    def _folder_image(self, folder: Path, build: Callable[[DockerImageStore], str], *, plain: bool) -> str:
        """Build a folder, and also tag its image with the folder's hash, by which a machine with no engine finds it."""
        repository = self._require_repository(f"The image of {folder}")
        local = self._engine_store()
        image = None if isinstance(local, SetupError) else self._push(build(local))
        try:
            tag = f"folder-{read_build_folder(folder, 'Dockerfile', plain=plain).digest(portable=True).hex()}"
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
        if image is None:
            if found := self._read(f"{repository}:{tag}"):
                return found
            raise SetupError(
                f"{repository} has no image of {folder} as it is now, and there is no Docker engine to build one. "
                "Run `conch-eval build --registry HOST/PREFIX` on a machine that has one."
            )
        tagged = read_image(f"{repository}:{tag}")
        if tagged is None or tagged.id != self._images[image].id:
            self._builder(f"The image of {folder}").push(image, repository, tag)
        return image

    def _named_image(self, name: str, *, allow_volumes: bool = False) -> str:
        """Find a user's image. As on Docker, a tag on the local engine comes before the registry's."""
        if "@" in name or IMAGE_ID.fullmatch(name) or self._on_the_engine(name):
            image = self.find(name)
        else:
            image = self._read(name) or self.find(name)
        if not allow_volumes:
            require_no_volume(name, self._images[image].volumes)
        return image

    def _in_a_registry(self, reference: str) -> str | None:
        """Look up a pushed digest, or an id where the stored run and `--registry` say that it would be."""
        if reference in self._images:
            return reference
        if "@" in reference:
            return self._read(reference)
        if not IMAGE_ID.fullmatch(reference):
            return None
        image = self._tagged_with(reference)
        if image is None and reference in self._recorded:
            image = read_image(self._recorded[reference])
        if image is None:
            return None
        self._images[reference] = image
        return reference

    def _tagged_with(self, image_id: str) -> PushedImage | None:
        if not self._repository:
            return None
        try:
            image = read_image(f"{self._repository}:{image_id.removeprefix('sha256:')}")
        except RegistryRefusal:  # a push says whether the login is at fault
            return None
        # Anyone who may push can move a tag. The containerd image store's id is a manifest's digest.
        if image and image.id != image_id:
            return read_image(f"{self._repository}@{image_id}")
        return image

    def _read(self, reference: str) -> str | None:
        image = read_image(reference)
        if image is None:
            return None
        self._images.setdefault(image.id, image)
        return image.id

    def _push(self, image_id: str) -> str:
        with self._pushing:
            if self._in_a_registry(image_id):
                return image_id
            repository, tag = self._require_repository("A local image"), image_id.removeprefix("sha256:")
            log.info(f"Pushing {image_id[:19]} to {repository}")
            self._builder("A local image").push(image_id, repository, tag)
            image = read_image(f"{repository}:{tag}")
            if image is None:
                raise SetupError(f"Docker pushed {image_id}, but {repository} does not have it. Check --registry.")
            self._images[image_id] = image
            return image_id

    def _on_the_engine(self, reference: str) -> str | None:
        local = self._engine_store()
        if isinstance(local, SetupError) or not REFERENCE.fullmatch(reference) or not local.has(reference):
            return None
        return local.find(reference)

    def _builder(self, needed_by: str) -> DockerImageStore:
        self._require_repository(needed_by)
        local = self._engine_store()
        if isinstance(local, SetupError):
            raise SetupError(
                f"{needed_by} needs a Docker engine to reach the registry. {local} "
                "With no engine, name an image that is already there, as with --image NAME@sha256:DIGEST."
            )
        return local

    def _require_repository(self, needed_by: str) -> str:
        if not self._repository:
            raise UsageError(
                f"{needed_by} has to be pushed where the cluster can pull it. Add --registry HOST/PREFIX, "
                "or name an image that is already in a registry, as with --image NAME@sha256:DIGEST."
            )
        return self._repository

    def _engine_store(self) -> DockerImageStore | SetupError:
        """Connect to Docker when it is first needed, and remember if it is not there."""
        if self._local is None:
            try:
                self._local = DockerImageStore(DockerEngine())
            except SetupError as error:
                self._local = error
        return self._local
