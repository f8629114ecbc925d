"""Installs the other harnesses, and what they need, under .bench/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.errors import SetupError

INSTALLS = Path(".bench").resolve()
INSPECT = "inspect-ai==0.3.298"


def inspect_ai() -> tuple[Path, dict[str, str]]:
    """Install Inspect AI, and return its Python and the variables that keep its data under .bench/."""
    python = install_packages("inspect", INSPECT, "openai") / "python"
    return python, {**os.environ, "XDG_DATA_HOME": str(INSTALLS / "data")}


def install_packages(name: str, pinned: str, *others: str, python: tuple[int, int] = (3, 11)) -> Path:
    """Install packages in an environment of their own, once, and return the folder of its programs."""
    folder, installed = INSTALLS / name, INSTALLS / pinned
    if not installed.exists():
        if sys.version_info >= python:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        else:
            version = f"{python[0]}.{python[1]}"
            lacking = f"{pinned} needs Python {version}. Run `make install` with that as PYTHON, or install micromamba."
            _from_conda_forge(folder, [f"python={version}", "pip"], lacking)
        pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([folder / "bin/python", *pip, pinned, *others], check=True)
        installed.touch()
    return folder / "bin"


def install_compose(needed_by: str) -> dict[str, str]:
    """Install the Compose plugin if Docker has none, and return the variables that find it."""
    if not shutil.which("docker"):
        raise SetupError(f"{needed_by} needs the `docker` command. Install it.")
    if subprocess.run(["docker", "compose", "version"], capture_output=True, check=False).returncode == 0:
        return {}
    plugin = INSTALLS / "docker/cli-plugins/docker-compose"
    if not plugin.exists():
        lacking = f"{needed_by} needs `docker compose`. Install that plugin, or micromamba to fetch it."
        _from_conda_forge(INSTALLS / "compose", ["docker-compose"], lacking)
        plugin.parent.mkdir(parents=True, exist_ok=True)
        plugin.symlink_to(next((INSTALLS / "compose").rglob("docker-compose")))
    return {"DOCKER_CONFIG": str(INSTALLS / "docker")}


def _from_conda_forge(folder: Path, packages: list[str], lacking: str) -> None:
    if not shutil.which("micromamba"):
        raise SetupError(lacking)
    create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", folder, *packages], check=True)
