"""Installs the packages of each `npx` entry in a folder of its own. It runs in images/npx.Dockerfile.

A folder gets `bin/NAME` for each command, `main` for the one that `npx PACKAGE` would run, and `versions.txt`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import playwright

BUILD = Path("/build")
MADE_IN = Path("/opt/npx")
RUN_FROM = Path("/opt/suite")
NODE_FOLDER = Path(playwright.__file__).parent / "driver"
NPM_MODULES = Path("/opt/npm/usr/share/nodejs")


def main() -> None:
    """Install every list in `environments.json`."""
    # A package's own install script may call npm too.
    write_script(BUILD / "bin/npm", f'exec node {NPM_MODULES}/npm/bin/npm-cli.js "$@"')
    environment = {name: value for name, value in os.environ.items() if value} | {
        "PATH": f"{NODE_FOLDER}:{BUILD}/bin:{os.environ['PATH']}",
        "NODE_PATH": f"{NPM_MODULES}:/opt/npm/usr/lib/nodejs",
        "NODE_EXTRA_CA_CERTS": f"{BUILD}/host-ca.pem",
    }
    for name, packages in json.loads((BUILD / "environments.json").read_bytes()).items():
        folder = MADE_IN / name
        folder.mkdir(parents=True)
        (folder / "package.json").write_text("{}", encoding="utf-8")
        install = [f"{BUILD}/bin/npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", *packages]
        if subprocess.run(install, cwd=folder, env=environment, check=False).returncode:
            sys.exit(
                f"npm could not install {' '.join(packages)}. Check the name in mcp.json, and NPM_CONFIG_REGISTRY."
            )
        record_versions(folder)
        write_commands(folder)


def record_versions(folder: Path) -> None:
    """Write `versions.txt` in place of npm's lock files, which hold the registry's address."""
    locked = json.loads((folder / "package-lock.json").read_bytes())["packages"]
    lines = set()
    for path, package in locked.items():
        if path and (folder / path).exists():  # one for another platform is listed, but not installed
            lines.add(f"{path.rpartition('node_modules/')[2]}@{package['version']}\n")
    (folder / "versions.txt").write_text("".join(sorted(lines)), encoding="utf-8")
    (folder / "package-lock.json").unlink()
    (folder / "node_modules/.package-lock.json").unlink(missing_ok=True)


def write_commands(folder: Path) -> None:
    """Write a script for each command, which runs it on this Node even if the suite installs another."""
    commands = RUN_FROM / folder.name / "node_modules/.bin"
    for command in folder.glob("node_modules/.bin/*"):
        script = f'export PATH="{NODE_FOLDER}:{commands}:$PATH"\nexec "{commands}/{command.name}" "$@"'
        write_script(folder / "bin" / command.name, script)
    package = next(iter(json.loads((folder / "package.json").read_bytes())["dependencies"]))
    name = main_command(folder / "node_modules" / package)
    if name:
        (folder / "main").symlink_to(f"bin/{name}")
    else:
        advice = f"{package} has no one command. Write npx --package {package} COMMAND."
        write_script(folder / "main", f"echo '{advice}' >&2; exit 1")


def main_command(package: Path) -> str | None:
    """Choose a package's command as npx does: its only one, or else the one that is named like the package."""
    commands = json.loads((package / "package.json").read_bytes()).get("bin") or {}
    if isinstance(commands, str) or package.name in commands:
        return package.name
    return Path(next(iter(commands))).name if len(set(commands.values())) == 1 else None


def write_script(path: Path, body: str) -> None:
    """Write a shell script that anyone may run."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
    path.chmod(0o755)


if __name__ == "__main__":
    main()
