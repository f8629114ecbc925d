"""Chooses the files that enter an image. Tasks, controls, the gateway and anything private stay on the host."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from harness.errors import UsageError
from harness.paths import BUNDLED, PACKAGE, inside, is_private
from harness.store.files import read_text
from harness.suite.apps.installs import Installer, environment_name
from harness.suite.load import Suite

MAX_FOLDER_BYTES = 200 << 20
_NO_DEPS = re.compile(r"\s+--no-deps\b")  # after a requirement; pip takes it only for a whole command
Files = Mapping[str, bytes]
# A script may draw its apps at random, so several trials of each task are looked at.
MAX_TRIALS = 20
MAX_SCRIPTS = 2000


def code_files(suite: Suite) -> Files:
    """Return Conch, the driver and the fixtures. A suite's own fixtures replace default ones of the same name."""
    own = folder_files(suite.image_folder / "fixtures")
    replaced = set(map(_module, own))
    default = {name: data for name, data in folder_files(BUNDLED / "fixtures").items() if _module(name) not in replaced}
    trees = {
        "conch": folder_files(suite.conch_folder),
        "fixtures": {**default, **own},
        "harness/cell": folder_files(PACKAGE / "cell"),
        "harness/contract": folder_files(PACKAGE / "contract"),
    }
    return {f"app/{top}/{name}": data for top, files in trees.items() for name, data in files.items()}


def requirement_files(suite: Suite) -> Files:
    """Return the inputs of images/suite.Dockerfile, or none if the suite needs no packages."""
    environments = packages_to_install(suite, "uvx")
    if requirements := _lines(suite.image_folder / "image/requirements.txt"):
        environments["python"] = requirements
    packages = _lines(suite.image_folder / "image/packages.txt")
    files = {}
    for name, lines in environments.items():
        alone = [_NO_DEPS.sub("", line) for line in lines if _NO_DEPS.search(line)]
        files[f"environments/{name}.txt"] = "\n".join(line for line in lines if not _NO_DEPS.search(line)).encode()
        if alone:
            # Options such as an index hold for both lists.
            options = [line for line in lines if line.startswith("--") and not _NO_DEPS.search(line)]
            files[f"environments/{name}.alone"] = "\n".join([*options, *alone]).encode()
    return files | {"packages.txt": "\n".join(packages).encode()} if files or packages else {}


def folder_files(folder: Path) -> Files:
    """Read a folder's files. A link is followed only within the folder, so it cannot bring in a private file."""
    files, size, root = {}, 0, folder.resolve()
    for parent, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not _is_left_out(name)]
        for path in (Path(parent, name) for name in names if not _is_left_out(name)):
            real = inside(root, path)
            if real is None or any(map(_is_left_out, real.relative_to(root).parts)):
                raise UsageError(f"{path} is a link to what must not enter the image. Copy that, or remove the link.")
            if real.is_file():
                if (size := size + real.stat().st_size) > MAX_FOLDER_BYTES:
                    raise UsageError(f"{folder} holds over {MAX_FOLDER_BYTES >> 20} MiB. Keep only what a cell needs.")
                files[path.relative_to(root).as_posix()] = real.read_bytes()
    return files


def _is_left_out(name: str) -> bool:
    return is_private(name) or name.startswith(".") or name == "__pycache__"


def _module(name: str) -> str:
    return name.partition("/")[0].removesuffix(".py")


def _lines(path: Path) -> tuple[str, ...]:
    lines = (f" {line}".partition(" #")[0].strip() for line in read_text(path).splitlines()) if path.exists() else ()
    return tuple(filter(None, lines))


def packages_to_install(suite: Suite, installer: Installer) -> dict[str, tuple[str, ...]]:
    """Return the packages of one installer's servers that are in use, by their folder in the image."""
    candidates = {name for name, server in suite.servers.items() if server.packages and server.installer == installer}
    lists = [suite.servers[name].packages for name in sorted(_in_use(suite, candidates))]
    return {environment_name(packages, installer): packages for packages in lists}


def npx_files(suite: Suite) -> dict[str, bytes]:
    """Return the inputs of images/npx.Dockerfile, or none if no task uses an `npx` entry."""
    environments = packages_to_install(suite, "npx")
    if not environments:
        return {}
    installer = (BUNDLED / "images/install_npx.py").read_bytes()
    return {"environments.json": json.dumps(environments).encode(), "install_npx.py": installer}


def npm_registry() -> str | None:
    """Return the registry that the variables name for npm, which reads them in either case."""
    return os.environ.get("NPM_CONFIG_REGISTRY") or os.environ.get("npm_config_registry")  # noqa: SIM112


def _in_use(suite: Suite, candidates: set[str]) -> set[str]:
    """Return those of the candidates that a task's script names, or that a variant puts in the place of another."""
    if suite.listings:  # the image is built before their tasks are known
        return candidates
    used = {other for variant in suite.variants.values() for other in variant.apps.values()}
    trials = min(MAX_TRIALS, max(1, MAX_SCRIPTS // max(1, len(suite.tasks))))
    for trial in range(1, trials + 1):
        for task in suite.tasks.values():
            if candidates <= used:
                return candidates
            try:
                used.update(task.script_for(0, trial).apps)
            except (Exception, SystemExit):
                continue  # a run of that task says what is wrong with its script
    return candidates & used
