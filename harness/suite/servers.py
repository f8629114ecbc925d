"""Reads a suite's `mcp.json`: the `mcpServers` entries that people already have, as a cell can start them."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from harness.contract.spec import CODE, SUITE_ENVIRONMENTS, AppSpec
from harness.store.files import read_model

_FETCHERS = ("npx", "bunx", "pnpx")


class _Entry(BaseModel):
    """Fields that only another client knows are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = ""
    args: list[str] | None = None
    cwd: str | None = None
    env: dict[str, str | bool] | None = None


class _File(BaseModel):
    servers: dict[str, _Entry] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


@dataclass(frozen=True)
class Server:
    """Holds one entry. A file may have some that no cell can start, which matters only when a task names one."""

    app: AppSpec | None
    problem: str = ""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    packages: tuple[str, ...] = ()  # what `uvx` would have fetched


def environment_name(packages: tuple[str, ...]) -> str:
    """Name the Python environment in the image that holds these packages."""
    return "uvx-" + hashlib.sha256(repr(packages).encode()).hexdigest()[:8]


def read_servers(folder: Path) -> dict[str, Server]:
    """Return the servers in the folder's `mcp.json` by name, or none if it has no such file."""
    if not (path := folder / "mcp.json").exists():
        return {}
    servers = {}
    for name, entry in read_model(path, _File, 'a file with an "mcpServers" object').servers.items():
        try:
            servers[name] = _server(entry, folder)
        except ValueError as error:
            servers[name] = Server(None, f"{path}, server {name!r}: {error}")
    return servers


def _server(entry: _Entry, folder: Path) -> Server:
    command, args = entry.command.strip(), entry.args or []
    program = re.split(r"[\\/]", command)[-1].lower().removesuffix(".exe").removesuffix(".cmd")
    packages: tuple[str, ...] = ()
    if not command:
        raise ValueError("it has no command. A cell has no network, so a remote server cannot be used; run it locally.")
    if re.match(r"[\w.-]+\s", command):
        raise ValueError('its command has several words. Keep the first, and put the others in "args".')
    if program == "cmd":
        raise ValueError("a cell is Linux. Leave out cmd /c, and name the command that follows it.")
    if program in _FETCHERS:
        raise ValueError(
            f"{program} fetches its package at start, and a cell has no network. Put nodejs and npm in "
            "image/packages.txt and `RUN npm install --global PACKAGE` in image/fragment.Dockerfile, "
            "then name the installed command."
        )
    if program in ("docker", "podman", "uv", "pipx"):
        raise ValueError(
            f"a cell has no {program}. Put the server in fixtures/ and its libraries in image/requirements.txt, "
            "then start it with python; or use uvx for a published package."
        )
    if program == "uvx":
        packages, tool, args = _uvx(args)
        command = f"{SUITE_ENVIRONMENTS}/{environment_name(packages)}/bin/{tool}"
    elif re.fullmatch(r"python[0-9.]*", program) and not command.startswith("/opt/venv/"):
        command = "python"  # not the interpreter of the computer that the entry came from
    cwd = entry.cwd and _in_the_cell(entry.cwd, folder)
    app = AppSpec(command=_in_the_cell(command, folder), args=[_in_the_cell(arg, folder) for arg in args], cwd=cwd)
    env = {name: value if isinstance(value, str) else str(value).lower() for name, value in (entry.env or {}).items()}
    return Server(app, env=env, packages=packages)


def _uvx(args: list[str]) -> tuple[tuple[str, ...], str, list[str]]:
    """The packages, the command and its arguments."""
    options: dict[str, list[str]] = {"--from": [], "--with": []}
    rest = list(args)
    while rest and rest[0].startswith("-"):
        option, equals, value = rest.pop(0).partition("=")
        if option in options and (equals or rest):
            options[option].append(value if equals else rest.pop(0))
        elif option not in ("-q", "--quiet"):
            raise ValueError(f"uvx's option {option} is not supported. Use only --from and --with.")
    if not rest or not (tool := re.match(r"\w[\w.-]*", rest[0])):
        raise ValueError("uvx is given no package. Name one in its args.")
    main = [re.sub(r"@(?=\d)", "==", one.removesuffix("@latest")) for one in options["--from"] or rest[:1]]
    return (*main, *options["--with"]), tool[0], rest[1:]


def _in_the_cell(word: str, folder: Path) -> str:
    """A path into the suite's `fixtures/` becomes the same place in the image."""
    path, fixtures = folder.absolute() / word, folder.absolute() / "fixtures"
    if not word.isprintable() or len(word) > 255:
        return word
    if path.is_relative_to(fixtures):
        return f"{CODE}/fixtures/{path.relative_to(fixtures).as_posix()}".removesuffix("/.")
    if path.suffix in (".py", ".js", ".mjs") and path.is_file():
        raise ValueError(f"{word} is outside fixtures/, the only code that enters the image. Move it there.")
    return word
