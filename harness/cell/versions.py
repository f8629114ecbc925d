"""Lists the versions of the packages that were installed for a cell's `uvx` and `npx` apps."""

import importlib.metadata
from collections.abc import Mapping
from pathlib import Path

from harness.contract.spec import SUITE_ENVIRONMENTS, AppSpec


def installed_versions(apps: Mapping[str, AppSpec]) -> str:
    """Return one line for each package, after its app's name."""
    lines = []
    for name, app in apps.items():
        command = Path(app.command)
        if command.is_relative_to(SUITE_ENVIRONMENTS):
            folder = Path(SUITE_ENVIRONMENTS, *command.relative_to(SUITE_ENVIRONMENTS).parts[:1])
            lines += [f"{name}: {package}\n" for package in _packages(folder)]
    return "".join(lines)


def _packages(folder: Path) -> list[str]:
    from_npm = folder / "versions.txt"
    if from_npm.exists():
        return from_npm.read_text(encoding="utf-8").splitlines()
    path = [str(site_packages) for site_packages in folder.glob("lib/*/site-packages")]
    return sorted(f"{found.name}=={found.version}" for found in importlib.metadata.distributions(path=path))
