"""Gets the images of environments and services: each when a cell first needs it, or all of them ahead of a run."""

import asyncio
import threading
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from harness.contract.environment import Environment, Service, Services
from harness.contract.outcomes import Fault
from harness.errors import HarnessError
from harness.grants.folders import is_data
from harness.images.store import ImageStore
from harness.suite.files import containers
from harness.suite.load import Suite


class EnvironmentImages:
    """Builds or pulls an image once in a run, however many cells wait for it. A failure is remembered too."""

    def __init__(self, store: ImageStore, suite_folder: Path) -> None:
        self._store = store
        self._suite_folder = suite_folder
        self._is_data = is_data(suite_folder)
        self._images: dict[tuple[type, str | Path, bool], asyncio.Task[str | Fault]] = {}

    async def with_ids(self, environment: Environment) -> Environment:
        """Return the environment with the id of each of its images. Raises `Fault` if one cannot be had."""
        image, after = await self._id_of(environment), environment.after
        if after.environment:
            after = replace(after, environment=await self.with_ids(after.environment))
        return replace(environment, image=image, after=after)

    async def services_with_ids(self, services: Services) -> Services:
        return {name: replace(service, image=await self._id_of(service)) for name, service in services.items()}

    async def _id_of(self, container: Environment | Service) -> str:
        key = _source(container)
        if key not in self._images:
            self._images[key] = asyncio.create_task(self._get(container))
        image = await asyncio.shield(self._images[key])
        if isinstance(image, Fault):
            raise Fault(*image.outcome)
        return image

    async def _get(self, container: Environment | Service) -> str | Fault:
        source, seconds = container.image, container.build_seconds
        image: Future[str] = Future()
        image.set_running_or_notify_cancel()

        def build() -> None:
            try:
                image.set_result(image_of(container, self._store, self._suite_folder, is_data=self._is_data))
            except Exception as error:
                image.set_exception(error)

        # Not the loop's own threads, for which it waits as it closes. Ctrl-C must not wait for a build.
        threading.Thread(target=build, daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(image), seconds)
        except TimeoutError:
            return Fault("no-image", f"The image of {source} was not ready within {seconds:g} s, its build's limit.")
        except HarnessError as error:
            return Fault("no-image", " ".join(str(error).split())[-1500:])


def image_of(container: Environment | Service, store: ImageStore, suite_folder: Path, *, is_data: bool) -> str:
    source = suite_folder / container.image if isinstance(container.image, Path) else container.image
    get = store.service_image if isinstance(container, Service) else store.environment_image
    return get(source, plain=container.plain_build, is_data=is_data)


def environment_images_for(suite: Suite, store: ImageStore) -> list[str]:
    """Return the id of each environment's and service's image, those in which an `after` runs included."""
    tasks = [task for task in suite.tasks.values() if not task.skip]
    distinct = {_source(one): one for task in tasks for one in containers(task.environment, task.services)}
    return [image_of(one, store, suite.folder, is_data=suite.is_data) for one in distinct.values()]


def _source(container: Environment | Service) -> tuple[type, str | Path, bool]:
    return type(container), container.image, container.plain_build
