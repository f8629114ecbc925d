"""Finds the Debian 12 image that everything is built on: a local copy, else pulled, else made from packages."""

import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.errors import SetupError
from harness.sandbox.docker.engine import DockerEngine
from harness.text import one_line

log = logging.getLogger(__name__)

OFFICIAL = "debian:12-slim"
BOOTSTRAPPED = "conch-eval-base:bookworm"
_FIX = "Set CONCH_EVAL_BASE to a Debian 12 image that this engine has or can pull."


def base_image(engine: DockerEngine) -> str:
    choice = os.environ.get("CONCH_EVAL_BASE", "").strip()
    if choice.lower() == "bootstrap":
        return engine.image_id(BOOTSTRAPPED) or _bootstrap(engine)
    if local := engine.image_id(choice) if choice else engine.image_id(OFFICIAL) or engine.image_id(BOOTSTRAPPED):
        return local
    log.info(f"Pulling {choice or OFFICIAL}")
    try:
        return engine.pull(choice or OFFICIAL)
    except SetupError as error:
        if choice:
            raise SetupError(f"{error} {_FIX}") from None
        not_pulled = str(error)
    log.info(not_pulled)
    try:
        return _bootstrap(engine)
    except SetupError as error:
        raise SetupError(f"{not_pulled} {error}") from None


def _bootstrap(engine: DockerEngine) -> str:
    if not shutil.which("apt-get"):
        raise SetupError(f"Making the base image needs a Debian or Ubuntu host, and this one has no apt-get. {_FIX}")
    log.info("Making the base image from Debian's packages")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # apt downloads as a user of its own
        _fetch_tools(folder)
        slim = '--customize-hook=rm -rf "$1"/usr/share/locale/*'
        keyring = f"--keyring={folder}/usr/share/keyrings/debian-archive-keyring.gpg"
        _run(folder, f"{folder}/usr/bin/mmdebstrap", "--variant=apt", keyring, slim, "bookworm", "base.tar")
        repository, tag = BOOTSTRAPPED.split(":")
        engine.slow.import_image_from_file(str(folder / "base.tar"), repository=repository, tag=tag)
    return engine.require_image(BOOTSTRAPPED)


def _fetch_tools(folder: Path) -> None:
    """Unpacks mmdebstrap and Debian's keys into `folder`, so that nothing is installed on the host."""
    (folder / "lists/partial").mkdir(parents=True)
    apt = ("apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}")
    # One unreachable source among the host's own must not stop us: the download says if ours is missing.
    subprocess.run([*apt, "update"], capture_output=True, check=False)
    _run(folder, *apt, "download", "mmdebstrap", "debian-archive-keyring")
    for package in folder.glob("*.deb"):
        _run(folder, "dpkg-deb", "--extract", package.name, ".")


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        said = one_line(" ".join([line for line in done.stderr.splitlines() if not line.startswith("I: ")][-6:]), 600)
        raise SetupError(f"Cannot make the base image: {Path(command[0]).name} said: {said}. {_FIX}")
