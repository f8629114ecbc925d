"""Images that already exist: found by digest, saved, loaded and removed. One is never swapped for another."""

import re
import tarfile
from collections.abc import Sequence
from pathlib import Path

import docker.errors

from harness.contract.frames import PROTOCOL
from harness.errors import SetupError, UsageError
from harness.images.build import PROGRAM_LABEL, PROTOCOL_LABEL, REPOSITORY
from harness.sandbox.docker.engine import SLOW_CALL_SECONDS, DockerEngine, engine_step, explain
from harness.store.files import replacing
from harness.text import one_line

_PUSHED = re.compile(r"[\w][\w.:/-]*@sha256:[0-9a-f]{64}")
_REFERENCE = re.compile(r"\w[\w.:/@-]*")


def find_any_image(engine: DockerEngine, reference: str) -> str:
    """The id of the image with this id, tag or pushed digest. Only a pushed digest is pulled."""
    with engine_step(f"get the image {reference}"):
        image = engine.image_id(reference) if _REFERENCE.fullmatch(reference) else None
        if image is None and _PUSHED.fullmatch(reference):
            image = engine.pull(reference)
        if image is None:
            raise SetupError(
                f"The image {reference} is not on this engine. Load its archive (`repro --load FILE`, "
                "`run --image FILE`), or replay on today's code with `repro --image current`."
            )
    return image


def agent_image(engine: DockerEngine, name: str) -> str:
    with engine_step(f"get the agent's image {name}"):
        return engine.image_id(name) or engine.pull(name)


def find_image(engine: DockerEngine, reference: str) -> str:
    """As `find_any_image`, for a cell's."""
    image = find_any_image(engine, reference)
    with engine_step(f"get the image {reference}"):
        spoken = engine.image_labels(image).get(PROTOCOL_LABEL)
    if spoken is None:
        raise UsageError(f"{reference} is not a cell image. Make one with `conch-eval build`.")
    if spoken not in map(str, range(1, PROTOCOL + 1)):
        raise UsageError(f"{reference} speaks relay protocol {spoken}, newer than this version's. Upgrade conch-evals.")
    return image


def given_images(engine: DockerEngine, reference: str) -> dict[str, str]:
    """The images that `--image` names, by the program in each; the default one's is the empty name."""
    found = load_images(engine, Path(reference)) if Path(reference).is_file() else [reference]
    cells = [one for one in found if PROTOCOL_LABEL in engine.image_labels(find_any_image(engine, one))]  # not agents
    images = [find_image(engine, one) for one in cells or found]
    by_program = {engine.image_labels(image).get(PROGRAM_LABEL, ""): image for image in images}
    return {"": images[0]} | by_program


def save_images(engine: DockerEngine, images: Sequence[str], path: Path) -> None:
    """One archive, as `docker save` makes it."""
    api = engine.slow
    with replacing(path) as file, engine_step("save the image"):
        url = f"{api.base_url}/v{api.api_version}/images/get"
        names = [next(iter(api.inspect_image(image)["RepoTags"] or ()), image) for image in images]
        with api.get(url, params={"names": names}, stream=True, timeout=SLOW_CALL_SECONDS) as response:
            response.raise_for_status()
            file.writelines(response.iter_content(1 << 20))


def load_images(engine: DockerEngine, path: Path) -> list[str]:
    """The ids or tags of the images that were in the archive."""
    try:
        archive = path.open("rb")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    not_an_archive = UsageError(f"{path} is not an image archive. Make one with `conch-eval build --save FILE`.")
    with archive, engine_step(f"load {path}"):
        if not tarfile.is_tarfile(archive):
            raise not_an_archive
        archive.seek(0)
        said = list(engine.slow.load_image(archive) or ())
    if errors := [entry["error"] for entry in said if "error" in entry]:
        raise SetupError(f"Could not load {path}: {one_line(errors[0])}. Save or download it again.")
    if not (loaded := re.findall(r"Loaded image(?: ID)?: (\S+)", "".join(entry.get("stream", "") for entry in said))):
        raise not_an_archive
    return loaded


def old_images(engine: DockerEngine) -> dict[str, str]:
    """The ids, by tag, of every image of ours but the newest of each stage."""
    with engine_step("list the images"):
        images = sorted(engine.api.images(REPOSITORY), key=lambda image: -image["Created"])
    tags = {tag: image["Id"] for image in images for tag in image["RepoTags"] or () if tag.startswith(f"{REPOSITORY}:")}
    newest = {tag.rpartition("-")[0]: tag for tag in reversed(tags)}
    return {tag: image for tag, image in tags.items() if tag not in newest.values()}


def remove_image(engine: DockerEngine, tag: str) -> str | None:
    """Why the image could not be removed, such as a running cell that uses it."""
    with engine_step(f"remove {tag}"):
        try:
            engine.api.remove_image(tag)
        except docker.errors.APIError as error:
            return explain(error)
    return None
