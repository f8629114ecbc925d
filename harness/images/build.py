"""Builds the cell's image in stages, each tagged by a hash of its inputs so that it is built once."""

import hashlib
import io
import os
import tarfile
import urllib.request
from collections import deque
from collections.abc import Callable
from pathlib import Path

from harness.certificates import ca_bundle
from harness.contract.frames import PROTOCOL
from harness.errors import SetupError, UsageError
from harness.images.base import base_image
from harness.images.contents import Files, code_files, folder_files, requirement_files
from harness.paths import BUNDLED
from harness.sandbox.docker.engine import DockerEngine, engine_step
from harness.store.files import read_text
from harness.suite.load import Suite
from harness.text import one_line, printable

PROTOCOL_LABEL = "conch-eval.protocol"
PROGRAM_LABEL = "conch-eval.program"
REPOSITORY = "conch-eval"
ENVIRONMENT = ["PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin", "PYTHONPATH=/app", "HOME=/tmp", "LANG=C.UTF-8"]


class Builder:
    """Builds images on one engine, and says what it is doing."""

    def __init__(self, engine: DockerEngine, say: Callable[[str], None]) -> None:
        self._engine = engine
        self._say = say

    def build(self, suite: Suite, program: str | None = None) -> str:
        """Build a suite's cell image, with a program such as `codex` if one is named, and return its id."""
        code, requirements = code_files(suite), requirement_files(suite)
        with engine_step("build the image"):
            image = base_image(self._engine, self._say)
            image = self._stage("runtime", _input("Dockerfile"), image, {"cell.txt": _input("cell.txt")})
            if program:
                image = self._stage(
                    program, _input("program.Dockerfile"), image, {"program.txt": _input(f"{program}.txt")}
                )
            if requirements:
                image = self._stage("suite", _input("suite.Dockerfile"), image, requirements)
            if (fragment := suite.folder / "image/fragment.Dockerfile").exists():
                dockerfile = f"ARG BASE\nFROM ${{BASE}}\n{read_text(fragment)}".encode()
                image = self._stage("fragment", dockerfile, image, folder_files(fragment.parent))
            return self._code_layer(image, code, program)

    def build_agent(self, folder: Path) -> str:
        """Build the folder's own Dockerfile, which may start from our Debian base as `${BASE}`."""
        if "Dockerfile" not in (files := folder_files(folder)):
            raise UsageError(f"{folder} has no Dockerfile. Add one, or give the agent an image's name as text.")
        with engine_step("build the agent's image"):
            return self._stage("agent", files["Dockerfile"], base_image(self._engine, self._say), files)

    def _code_layer(self, base: str, files: Files, program: str | None) -> str:
        """All that changes from day to day, as one commit: a Dockerfile would take four, each as slow."""
        labels = {PROTOCOL_LABEL: str(PROTOCOL)} | ({PROGRAM_LABEL: program} if program else {})
        inputs = {**files, "settings": repr((labels, ENVIRONMENT)).encode()}
        tag = f"{'-'.join(filter(None, ('cell', program)))}-{_digest(base, inputs)}"
        if built := self._engine.image_id(f"{REPOSITORY}:{tag}"):
            return built
        self._say(f"Building {REPOSITORY}:{tag}")
        api = self._engine.slow
        # A read-only root cannot cache bytecode. A file that does not compile fails in the cell, with its line.
        config = {"Image": base, "Entrypoint": ["python", "-m", "compileall", "-q", "/app"], "Env": ENVIRONMENT}
        as_root = {"User": "0", "HostConfig": {"NetworkMode": "none"}}
        container = api.create_container_from_config(config | as_root)["Id"]
        try:
            api.put_archive(container, "/", _context(files))
            api.start(container)
            api.wait(container, timeout=api.timeout)
            return str(api.commit(container, REPOSITORY, tag, conf={"Labels": labels})["Id"])
        finally:
            api.remove_container(container, force=True)

    def _stage(self, name: str, dockerfile: bytes, base: str, files: Files) -> str:
        files = {**files, "Dockerfile": dockerfile}
        tag = f"{REPOSITORY}:{name}-{_digest(base, files)}"
        if built := self._engine.image_id(tag):
            return built
        self._say(f"Building {tag}")
        output = self._engine.slow.build(
            fileobj=_context({**files, "host-ca.pem": ca_bundle("PIP_CERT").read_bytes()}),
            custom_context=True,
            tag=tag,
            buildargs={"BASE": base, **_network_settings()},
            network_mode="host",  # the host's resolver and proxy
            forcerm=True,
            decode=True,
            timeout=self._engine.slow.timeout,
        )
        last_lines: deque[str] = deque(maxlen=12)
        for entry in output:
            if "error" in entry:
                raise SetupError(
                    f"The image did not build: {one_line(entry['error'][-200:])}\n{printable(''.join(last_lines))}"
                    "The build needs Debian's packages and PyPI: check the network, the proxy and the free disk."
                )
            last_lines.append(line := entry.get("stream", ""))
            if line.startswith("Step "):
                self._say("  " + one_line(line, 76))
        return self._engine.require_image(tag)


def _input(name: str) -> bytes:
    return (BUNDLED / "images" / name).read_bytes()


def _digest(base: str, files: Files) -> str:
    digest = hashlib.sha256(base.encode())
    for name in sorted(files):
        digest.update(name.encode() + hashlib.sha256(files[name]).digest())
    return digest.hexdigest()[:16]


def _context(files: Files) -> io.BytesIO:
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755  # a fixture may be a script
            archive.addfile(entry, io.BytesIO(content))
    context.seek(0)
    return context


def _network_settings() -> dict[str, str]:
    # Docker keeps these proxy arguments out of an image's history.
    proxies = urllib.request.getproxies()
    settings = {f"{scheme}_proxy": proxies.get(scheme) for scheme in ("http", "https", "no")}
    settings["PIP_INDEX_URL"] = os.environ.get("PIP_INDEX_URL")
    return {name: value for name, value in settings.items() if value}
