"""Decides what a stored run may have. Its folder is data, so only this user's own record of it grants anything.

The record lives outside the output folder. It holds what was granted, and a digest of each file that it vouches for,
so a run that was edited, or that only shares an id with one of the user's, gains nothing.
"""

import hashlib
import logging
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from platformdirs import user_state_path
from pydantic import BaseModel

from harness.contract.hosts import Destination
from harness.contract.results import Cell, Cluster, Run
from harness.errors import UsageError
from harness.grants.folders import is_data
from harness.paths import BUNDLED
from harness.store.files import write_atomically
from harness.store.journal import PLAN
from harness.store.layout import SPEC, Output
from harness.store.private import local_folder
from harness.text import one_line

log = logging.getLogger(__name__)

_IMAGE_ID = re.compile(r"sha256:[\w-]+")


class RunGrants(BaseModel, frozen=True):
    """What the user granted a run when they made it. A run that is not their own has these defaults."""

    plan_digest: str = ""  # of its start.json
    suite: Path | None = None
    suite_had_python: bool = False
    models_file: Path | None = None
    local: Path | None = None
    reuse_file: Path | None = None
    against: str | None = None  # a commit, or a folder's whole path
    allow_env: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    inject_key: bool = False
    container_per_cell: bool = False
    runtime: str | None = None
    cluster: Cluster | None = None
    pushed_images: dict[str, str] = {}  # where each image can be pulled, by id

    @property
    def is_own(self) -> bool:
        return bool(self.plan_digest)


def record_run(output: Output, run_id: str, grants: RunGrants) -> None:
    try:
        vouched = grants.model_copy(update={"plan_digest": _digest(output.run_folder(run_id) / PLAN)})
        _records().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(_records() / f"{run_id}.json", vouched.model_dump_json())
    except OSError as error:
        log.info(f"Cannot note this run as yours in {_records()}: {error.strerror}. --resume will need its flags.")


def granted_to(output: Output, run_id: str) -> RunGrants:
    try:
        grants = RunGrants.model_validate_json((_records() / f"{run_id}.json").read_bytes())
        return grants if grants.plan_digest == _digest(output.run_folder(run_id) / PLAN) else RunGrants()
    except (OSError, ValueError):
        return RunGrants()


def record_cell(run_id: str, cell: Cell, folder: Path) -> None:
    """Vouch for the spec and the image of an attempt that has just ended, so that `repro` may grant it the same."""
    try:
        with (_records() / f"{run_id}.cells").open("a", encoding="utf-8") as file:
            file.write(_cell_digest(cell, folder) + "\n")
    except OSError:
        pass  # `repro` then asks for the flags


def is_own_cell(run_id: str, cell: Cell, folder: Path) -> bool:
    try:
        return _cell_digest(cell, folder) in (_records() / f"{run_id}.cells").read_text(encoding="utf-8").split()
    except OSError:
        return False


def stored_suite(output: Output, run: Run) -> Path:
    """Return the folder of the suite that a run used. The default suite never stands in for another."""
    if not run.own_suite:
        return BUNDLED
    grants = granted_to(output, run.id)
    # A folder that was data then has not been chosen as a program.
    if grants.suite and grants.suite.is_dir() and (grants.suite_had_python or is_data(grants.suite)):
        return grants.suite
    raise UsageError(
        f"Run {run.id} was made with a suite of its own. Give that folder with --suite, "
        "if you trust it: any Python in it runs on this computer."
    )


def with_private_records(out: Path, run_id: str, suite: Path | None) -> Output:
    """Return the output folder with the `_local/` that the run used, for commands that may read a private cell."""
    local = granted_to(Output(out), run_id).local
    return Output(out, local if local and local.is_dir() else local_folder(suite))


def require_own_files(output: Output, folder: Path) -> None:
    """Raise `UsageError` if a link leads out of a stored folder, since it would be read or written through."""
    below = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
    for path in (folder, *filter(Path.is_symlink, below)):
        output.own(path)


def require_image_ids(run_id: str, images: Iterable[str | None]) -> None:
    """A tag would choose among this user's images, and a pushed name would be pulled from any host."""
    for image in filter(None, images):
        if not _IMAGE_ID.fullmatch(image):
            raise UsageError(f"Run {run_id} names the image {one_line(image, 100)!r}, and may name one only by its id.")


def claimed_images(run: Run) -> dict[str, str]:
    """Return where the run's own file says that its images can be pulled, by id."""
    return run.pushed_images | ({run.image: run.pushed_image} if run.image and run.pushed_image else {})


def pushed_images(run: Run, grants: RunGrants, registry: str | None, hosts: Collection[str]) -> dict[str, str]:
    """Return where a run's images may be pulled, by id: from where the user pushed them, or has named today."""
    allowed, withheld = dict(grants.pushed_images), set()
    for image, reference in claimed_images(run).items():
        try:
            host = Destination.parse(reference.partition("/")[0])
        except ValueError:
            continue
        if host.is_among(hosts) or (registry and reference.startswith(f"{registry}/")):
            allowed.setdefault(image, reference)
        elif image not in allowed:
            withheld.add(str(host))
    if withheld:
        log.info(f"To let the images of run {run.id} be pulled, add: --allow-hosts {','.join(sorted(withheld))}")
    return allowed


def _records() -> Path:
    return user_state_path("conch-eval") / "runs"


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _cell_digest(cell: Cell, folder: Path) -> str:
    return hashlib.sha256(f"{cell.image} {_digest(folder / SPEC)}".encode()).hexdigest()
