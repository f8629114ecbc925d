"""Makes the throwaway home with its apps, and refuses to start where that could touch a real person's."""

import importlib.metadata
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from conch.home import Home
from conch.person import Approver, BypassPermissions
from conch.tools.web import SearchProvider
from harness.cell.approver import DenyByDefault
from harness.cell.tap import encodable
from harness.contract.events import State
from harness.contract.spec import SUITE_ENVIRONMENTS, WORKSPACE, AppSpec, Spec


class UnsafeStart(Exception):
    """Says that starting could touch a real person's files or permissions."""


def throwaway_home() -> Home:
    """Make a new, empty home. Raises `UnsafeStart` if it might be a real person's."""
    if "CONCH_HOME" in os.environ:
        raise UnsafeStart("CONCH_HOME is set, and may be a real person's. Unset it.")
    root = Path(tempfile.gettempdir(), "conch-home")  # the same path in every cell, for replay
    if root.resolve().is_relative_to(Path("~/.conch").expanduser().resolve()):
        raise UnsafeStart("The temporary folder is inside ~/.conch. Point TMPDIR elsewhere.")
    try:
        root.mkdir(mode=0o700)
    except FileExistsError:
        raise UnsafeStart(f"{root} already exists, so it is not a new home. Remove it.") from None
    return Home(root)


def approver_for(
    permission_mode: str, home: Home, search: SearchProvider | None = None, *, in_environment: bool = False
) -> Approver:
    """Return the approver of a permission mode. Raises `UnsafeStart` for a bypass that was not allowed."""
    if permission_mode == "default":
        return DenyByDefault(home, search, in_environment=in_environment)
    if os.environ.get("CONCH_EVAL_ALLOW_BYPASS") != "1":
        raise UnsafeStart("bypassPermissions needs CONCH_EVAL_ALLOW_BYPASS=1.")
    return BypassPermissions()


def prepare_home(home: Home, spec: Spec, variables: dict[str, str], headers: dict[str, str]) -> None:
    if spec.agent:
        home.workspace.symlink_to(WORKSPACE)
    else:
        home.workspace.mkdir()
    home.headers_file.write_text(json.dumps(headers), encoding="utf-8")
    apps = {name: app.model_dump(exclude_none=True) | {"env": variables | app.env} for name, app in spec.apps.items()}
    if apps:
        home.apps_file.write_text(json.dumps({"mcpServers": apps}), encoding="utf-8")


def stored_state(home: Home) -> State:
    return State.model_validate(encodable({log: home.entries(log) for log in ("memories", "cards", "handoffs")}))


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
