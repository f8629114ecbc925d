"""Gets the images that a run's rows need. Each has a name, by which the stored plan keeps it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.errors import UsageError
from harness.gateway.model.providers import PROVIDERS
from harness.images.store import DEFAULT_IMAGE, ImageStore
from harness.plan.plan import Plan
from harness.suite.load import Suite
from harness.suite.model import Model


def image_name(row: Model) -> str:
    return PROVIDERS[row.provider].program or DEFAULT_IMAGE


def agent_image_name(row: Model) -> str:
    if row.agent and row.agent.function:
        return DEFAULT_IMAGE
    return f"agent {row.agent and row.agent.image}"


def images_for(rows: Iterable[Model], suite: Suite, store: ImageStore, given: Mapping[str, str]) -> dict[str, str]:
    """Return the id of each image that the rows need, by name. If any is `given`, no cell's image is built."""
    images = dict(given)
    if DEFAULT_IMAGE not in images:
        images[DEFAULT_IMAGE] = store.build(suite)
    for row in rows:
        name = image_name(row)
        if name not in images:
            if given:
                raise UsageError(f"The image has no {name}. Use one from `conch-eval build --models {name}`.")
            images[name] = store.build(suite, name)
        if row.agent and agent_image_name(row) not in images:
            source = row.agent.image
            images[agent_image_name(row)] = store.agent_image(
                suite.folder / source if isinstance(source, Path) else source, is_data=suite.is_data
            )
    return images


def run_images(plan: Plan, store: ImageStore) -> dict[str, str]:
    """Return a run's images by name: those that it was started on, those that `--image` named, or new ones."""
    images = store.given(plan.settings.image) if plan.settings.image else {}
    if plan.resumed and (before := plan.resumed.stored.images):
        # The recorded id may be that of another kind of image store.
        recorded = before.get(DEFAULT_IMAGE, "")
        if images and not (store.has(recorded) and store.find(recorded) == images[DEFAULT_IMAGE]):
            raise UsageError(f"Run {plan.header.id} was started on another image. Leave --image out to resume it.")
        images = {name: store.find(image) for name, image in before.items()}
    rows = {cell.model.name: cell.model.row for cell in plan.cells() if not cell.unavailable}
    judges = [plan.judge.row] if plan.judge else []
    return images_for([*rows.values(), *judges], plan.suite, store, images) if rows else images
