"""Gets the images of a suite's environments: each when a cell first needs it, or all of them ahead of a run."""

import asyncio
import threading
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from harness.contract.environment import Environment
from harness.contract.outcomes import Fault
from harness.errors import HarnessError
from harness.grants.folders import is_data
from harness.images.store import ImageStore
from harness.suite.load import Suite


class EnvironmentImages:
    """Builds or pulls an image once in a run, however many cells wait for it. A failure is remembered too."""

    def __init__(self, store: ImageStore, suite_folder: Path) -> None:
        self._store = store
        self._suite_folder = suite_folder
        self._is_data = is_data(suite_folder)
        self._images: dict[tuple[str | Path, bool], asyncio.Task[str | Fault]] = {}

    async def with_ids(self, environment: Environment) -> Environment:
        """Return the environment with the id of each of its images. Raises `Fault` if one cannot be had."""
        key = environment.image, environment.plain_build
        if key not in self._images:
            self._images[key] = asyncio.create_task(self._get(environment))
        image = await asyncio.shield(self._images[key])
        if isinstance(image, Fault):
            raise Fault(*image.outcome)
        after = environment.after
        if after.environment:
            after = replace(after, environment=await self.with_ids(after.environment))
        return replace(environment, image=image, after=after)

    async def _get(self, environment: Environment) -> str | Fault:
        source, seconds = environment.image, environment.build_seconds
        located = self._suite_folder / source if isinstance(source, Path) else source
        image: Future[str] = Future()
        image.set_running_or_notify_cancel()

        def build() -> None:
            try:
                plain = environment.plain_build
                image.set_result(self._store.environment_image(located, plain=plain, is_data=self._is_data))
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


def environment_images_for(suite: Suite, store: ImageStore) -> list[str]:
    """Return the id of each environment's image, those in which an `after` runs included."""
    sources: dict[tuple[str | Path, bool], None] = {}
    for task in suite.tasks.values():
        environment = None if task.skip else task.environment
        while environment:
            source = suite.folder / environment.image if isinstance(environment.image, Path) else environment.image
            sources[source, environment.plain_build] = None
            environment = environment.after.environment
    return [store.environment_image(source, plain=plain, is_data=suite.is_data) for source, plain in sources]
