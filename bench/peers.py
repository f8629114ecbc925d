"""The same work in Inspect AI, and in a container with nothing around it."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.ours import timed
from harness.errors import SetupError
from harness.sandbox.backend import ContainerSpec
from harness.sandbox.docker.config import Seal
from harness.sandbox.docker.engine import DockerEngine

GUESTS = Path(__file__).with_name("guests")
INSPECT = "inspect-ai==0.3.298"
_FOLDER = Path(".bench").resolve()


def guest(name: str) -> list[str]:
    """The command that runs a guest in the cell's image, which does not hold it."""
    return ["/opt/venv/bin/python", "-c", (GUESTS / f"{name}.py").read_text(encoding="utf-8")]


def bare(engine: DockerEngine, seal: Seal, image: str, command: list[str], samples: int, jobs: int) -> float:
    """Seconds a sample, in containers with a cell's settings."""

    def sample(_: int) -> None:
        name = engine.api.create_container_from_config(seal.config(ContainerSpec(image, command)))["Id"]
        try:
            engine.api.start(name)
            if status := engine.api.wait(name, timeout=300)["StatusCode"]:
                raise SetupError(f"A bare container exited {status}, so its time means nothing.")
        finally:
            engine.api.remove_container(name, v=True, force=True)

    began = time.perf_counter()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(sample, range(samples)))
    return (time.perf_counter() - began) / samples


class Inspect:
    """Installs it, and the Compose plugin if Docker has none, under .bench/."""

    def __init__(self, image: str) -> None:
        self._image = image
        self._python = _FOLDER / "inspect/bin/python"
        if not (installed := _FOLDER / INSPECT).exists():
            subprocess.run([sys.executable, "-m", "venv", _FOLDER / "inspect"], check=True)
            pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([self._python, *pip, INSPECT, "openai"], check=True)
            installed.touch()
        self._environment = dict(os.environ) | _compose() | {"XDG_DATA_HOME": str(_FOLDER / "data")}

    def seconds_a_sample(self, samples: int, jobs: int) -> float:
        arguments = (GUESTS / "inspect_task.py", self._image, samples, jobs, *guest("agent"))
        return timed(self._python, *arguments, environment=self._environment).seconds / samples


def _compose() -> dict[str, str]:
    if not shutil.which("docker"):
        raise SetupError("Inspect AI needs the `docker` command. Install it.")
    if subprocess.run(["docker", "compose", "version"], capture_output=True, check=False).returncode == 0:
        return {}
    if not (plugin := _FOLDER / "docker/cli-plugins/docker-compose").exists():
        if not shutil.which("micromamba"):
            raise SetupError("Inspect AI needs `docker compose`. Install that plugin, or micromamba to fetch it.")
        create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", _FOLDER / "compose", "docker-compose"], check=True)
        plugin.parent.mkdir(parents=True, exist_ok=True)
        plugin.symlink_to(next((_FOLDER / "compose").rglob("docker-compose")))
    return {"DOCKER_CONFIG": str(_FOLDER / "docker")}
