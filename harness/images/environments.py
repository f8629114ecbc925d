"""Gets the images of all of a suite's environments ahead of a run, for a controller that cannot build them."""

from pathlib import Path

from harness.images.store import ImageStore
from harness.suite.load import Suite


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
