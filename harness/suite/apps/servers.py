"""Reads a suite's MCP servers, as Claude Desktop, Claude Code, Cursor and VS Code list them, for a cell to start."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from harness.contract.remote import remote_app
from harness.contract.spec import CODE, AppSpec
from harness.errors import UsageError
from harness.grants.folders import require_own_file
from harness.store.files import first_problem, read_text
from harness.suite.apps.installs import Installer, npx_launch, uvx_launch
from harness.suite.apps.remote_servers import RemoteServer

# If two files name the same server, the earlier one's entry is used.
SERVER_FILES = ("mcp.json", ".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", "claude_desktop_config.json")

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")

_WORKSPACE_FOLDER = re.compile(r"\$\{(?:workspaceFolder(?::[^}]*)?|workspaceRoot|CLAUDE_PROJECT_DIR(?::-[^}]*)?)\}")
_ASKED_OF_THE_EDITOR = re.compile(r"\$\{(input|config|command):([^}]*)\}")
_CELL_HOME = "/tmp"
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts")


class ServerEntry(BaseModel):
    """Holds one server as it is written. Fields that only another client knows are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = ""
    args: list[str] | None = None
    cwd: str | None = None
    env: dict[str, str | bool | None] | None = None
    later_tools: list[str] = Field(default=[], alias="laterTools")
    env_file: str | None = Field(default=None, alias="envFile")
    protocol_version: str | None = Field(default=None, alias="protocolVersion")
    url: str = Field(default="", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] | None = None
    type: Any = Field(default=None, validation_alias=AliasChoices("type", "transport"))
    parallel: bool = False
    disabled: bool = False
    enabled: bool = True


class _ServerFile(BaseModel):
    servers: dict[str, ServerEntry] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


def read_entries(path: Path) -> dict[str, ServerEntry]:
    """Return a file's entries by name. It may have comments and trailing commas. Raises `UsageError` if damaged."""
    text = read_text(path)
    for extra in (_COMMENT, _TRAILING_COMMA):
        text = extra.sub(_blank_unless_string, text)
    try:
        return _ServerFile.model_validate_json(text).servers
    except ValidationError as error:
        raise UsageError(f'{path} is not a file with an "mcpServers" object: {first_problem(error)}.') from None


def _blank_unless_string(found: re.Match[str]) -> str:
    """Put spaces in place of what was found, so that an error still names the right line and column."""
    return found[1] or re.sub(r"[^\n]", " ", found[0])


@dataclass(frozen=True)
class Server:
    """Holds one entry. A file may have some that no cell can start, which matters only when a task names one.

    The run's own `${VARIABLES}` are still in it, since their values are secrets. `Apps` fills them in.
    """

    app: AppSpec | None
    problem: str = ""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    packages: tuple[str, ...] = ()  # what the installer would have fetched
    installer: Installer = "uvx"
    env_file: Mapping[str, str] = field(default_factory=dict, repr=False)  # what its `envFile` sets
    remote: RemoteServer | None = None


def read_servers(folder: Path) -> dict[str, Server]:
    """Return the servers that the folder lists, by name. Raises `UsageError` for a file that cannot be read."""
    servers: dict[str, Server] = {}
    for file_name in reversed(SERVER_FILES):
        path = folder / file_name
        if not path.exists():
            continue
        for name, entry in read_entries(require_own_file(folder, file_name)).items():
            try:
                servers[name] = _server(name, entry, folder)
            except (ValueError, UsageError) as error:
                servers[name] = Server(None, f"{path}, server {name!r}: {error}")
    return servers


def _server(name: str, entry: ServerEntry, folder: Path) -> Server:
    if entry.disabled or not entry.enabled:
        raise ValueError("it is disabled. Enable it, or take it out of the task's apps.")
    if entry.command.strip():
        return _local_server(entry, folder)
    if entry.url.strip():
        return _remote_server(name, entry, folder)
    raise ValueError('it has neither a "command" nor a "url". Give it one.')


def _remote_server(name: str, entry: ServerEntry, folder: Path) -> Server:
    headers = {header.strip(): with_editor_variables(value, folder) for header, value in (entry.headers or {}).items()}
    sse = str(entry.type).strip().lower() == "sse"
    app = remote_app(name)
    app.protocol_version, app.later_tools = entry.protocol_version, entry.later_tools
    return Server(
        app, remote=RemoteServer(with_editor_variables(entry.url, folder), headers, sse, parallel=entry.parallel)
    )


def _local_server(entry: ServerEntry, folder: Path) -> Server:
    command, args = entry.command.strip(), entry.args or []
    program = re.split(r"[\\/]", command)[-1].lower().removesuffix(".exe").removesuffix(".cmd")
    _require_startable(command, program)

    packages: tuple[str, ...] = ()
    installer: Installer = "uvx" if program == "uvx" else "npx"
    if program in ("uvx", "npx", "bunx", "pnpx"):
        launch = uvx_launch(args) if installer == "uvx" else npx_launch(args)
        packages, command, args = launch.packages, launch.command, launch.args
        if any("${" in package for package in packages):
            raise ValueError("a package is installed when the image is built, so its name cannot hold a variable.")
    elif re.fullmatch(r"python[0-9.]*", program) and not command.startswith("/opt/venv/"):
        command = "python"  # not the interpreter of the computer that the entry came from
    elif program == "node" and not re.match(r"/opt/(?!homebrew)", command):
        command = "node"

    app = AppSpec(
        command=_in_the_cell(command, folder),
        args=[_in_the_cell(arg, folder) for arg in args],
        cwd=entry.cwd and _in_the_cell(entry.cwd, folder),
        protocol_version=entry.protocol_version,
        later_tools=entry.later_tools,
    )
    env = {}
    for name, value in (entry.env or {}).items():
        if value is not None:  # VS Code's way to leave a variable unset
            env[name] = with_editor_variables(value, folder) if isinstance(value, str) else str(value).lower()
    return Server(app, env=env, packages=packages, installer=installer, env_file=_read_env_file(entry, folder))


def _require_startable(command: str, program: str) -> None:
    if re.match(r"[\w.-]+\s", command):
        raise ValueError('its command has several words. Keep the first, and put the others in "args".')
    if program == "cmd":
        raise ValueError("a cell is Linux. Leave out cmd /c, and name the command that follows it.")
    if program in ("docker", "podman", "uv", "pipx"):
        raise ValueError(
            f"a cell has no {program}. Put the server in fixtures/ and its libraries in image/requirements.txt, "
            "then start it with python; or use uvx for a published package."
        )


def with_editor_variables(text: str, folder: Path, workspace_folder: str = CODE) -> str:
    """Fill in the variables that VS Code and Cursor define. Raises `ValueError` for one that they ask a person for."""
    asked = _ASKED_OF_THE_EDITOR.search(text)
    if asked:
        name = re.sub(r"\W", "_", asked[2]).upper()
        raise ValueError(
            f"{asked[0]} is filled in by an editor, and a run has none. Write ${{env:{name}}} in its place, "
            f"and set {name} in the environment or in the file after --env-file."
        )
    values = {"workspaceFolderBasename": folder.resolve().name, "userHome": _CELL_HOME, "pathSeparator": "/", "/": "/"}
    for variable, value in values.items():
        text = text.replace(f"${{{variable}}}", value)
    if _WORKSPACE_FOLDER.match(text):
        text = text.replace("\\", "/")  # a path that was written on Windows
    return _WORKSPACE_FOLDER.sub(lambda _: workspace_folder, text)


def _read_env_file(entry: ServerEntry, folder: Path) -> dict[str, str]:
    if not entry.env_file:
        return {}
    path = require_own_file(folder, with_editor_variables(entry.env_file, folder, workspace_folder="."))
    values = dotenv_values(stream=io.StringIO(read_text(path, "its envFile")), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def _in_the_cell(word: str, folder: Path) -> str:
    """Return a command or an argument as the cell needs it: a path into `fixtures/` is the same place in the image."""
    in_the_cell = with_editor_variables(word, folder)
    if not word.isprintable() or len(word) > 255:
        return in_the_cell
    path = folder.absolute() / with_editor_variables(word, folder, workspace_folder=".")
    fixtures = folder.absolute() / "fixtures"
    if path.is_relative_to(fixtures):
        return f"{CODE}/fixtures/{path.relative_to(fixtures).as_posix()}".removesuffix("/.")
    if (path.suffix in _SCRIPT_SUFFIXES or _WORKSPACE_FOLDER.match(word)) and path.is_file():
        raise ValueError(f"{word} is outside fixtures/, the only code that enters the image. Move it there.")
    return in_the_cell
