"""Chooses which of a suite's `uvx` and `npx` servers are installed in its image: those that a task uses."""

import json
import os

from harness.paths import BUNDLED
from harness.suite.apps.installs import Installer, environment_name
from harness.suite.load import Suite

# A script may draw its apps at random, so several trials of each task are looked at.
MAX_TRIALS = 20
MAX_SCRIPTS = 2000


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
    """Return the registry that the environment names for npm, which reads its variables in either case."""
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
