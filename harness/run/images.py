"""The images that a run's rows need, by program or agent. The default one's is the empty name."""

from collections.abc import Callable, Iterable
from pathlib import Path

from harness.errors import UsageError
from harness.gateway.providers import PROVIDERS
from harness.images.build import Builder
from harness.images.stored import agent_image
from harness.sandbox.docker.engine import DockerEngine, engine_step
from harness.suite.load import Suite
from harness.suite.model import Model


def image_name(row: Model) -> str:
    return PROVIDERS[row.provider].program or ""


def agent_image_name(row: Model) -> str:
    return f"agent {row.agent and row.agent.image}"


def images_for(
    rows: Iterable[Model], suite: Suite, engine: DockerEngine, say: Callable[[str], None], given: dict[str, str]
) -> dict[str, str]:
    """With images `given`, no cell's image is built."""
    builder, images = Builder(engine, say), dict(given)
    images[""] = images.get("") or builder.build(suite)
    for row in rows:
        if (name := image_name(row)) not in images:
            if given:
                raise UsageError(f"The image has no {name}. Use one from `conch-eval build --models {name}`.")
            images[name] = builder.build(suite, name)
        if row.agent and agent_image_name(row) not in images:
            source = row.agent.image
            image = (
                builder.build_agent(suite.folder / source) if isinstance(source, Path) else agent_image(engine, source)
            )
            images[agent_image_name(row)] = _without_volumes(engine, image, row)
    return images


def _without_volumes(engine: DockerEngine, image: str, row: Model) -> str:
    with engine_step("inspect the agent's image"):
        if volumes := engine.api.inspect_image(image)["Config"].get("Volumes"):
            raise UsageError(
                f"The image of {row.name} has VOLUME {next(iter(volumes))}, which has no quota. Remove that line."
            )
    return image
