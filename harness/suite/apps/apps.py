"""Holds a suite's servers in one run, and the secrets that they are given."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from harness.contract.environment import Environment
from harness.contract.outcomes import Fault
from harness.contract.spec import AppSpec
from harness.errors import UsageError, unknown
from harness.suite.apps.remote_servers import RemoteServer
from harness.suite.apps.servers import Server

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_ENV_VARIABLE = re.compile(r"\$\{env:(\w+)(?::-([^}]*))?\}")
# In an environment's `env`, `$${` is a plain `${`, and a default may hold a pair of braces.
_ESCAPE_OR_VARIABLE = re.compile(r"\$\$\{|\$\{(?:env:)?(\w+)(?::-((?:[^{}]|\{[^{}]*\})*))?\}")
# A stranger's task may ask for a provider's credential under a name that we do not read ourselves.
_PROVIDERS_SECRET = re.compile(
    r"(ANTHROPIC|CLAUDE|(AZURE_)?OPENAI|CODEX|GEMINI|GOOGLE|DEEPSEEK|MISTRAL|OPENROUTER|OLLAMA)_(\w+_)?(KEY|TOKEN)",
    re.IGNORECASE,
)
_MIN_KEY_LENGTH = 8  # a shorter one is a placeholder, which any value might happen to hold
_SHELLS = ("sh", "bash", "dash")


class Apps:
    """Holds a suite's servers, and takes their `${VARIABLES}` from the run's environment."""

    def __init__(
        self, servers: Mapping[str, Server], environment: Mapping[str, str], model_keys: Collection[str] = ()
    ) -> None:
        """A model's key stays on the host, so no server is given one of `model_keys`, by a variable or an `envFile`."""
        self._servers = servers
        self._model_keys = model_keys
        self._environment = self._without_model_keys(environment)
        self._withheld = {name for name, value in environment.items() if self._holds_a_key(value)}

    def app(self, name: str) -> AppSpec:
        """Return a server without its secrets, so that it can be stored. Raises `UsageError` if it cannot start."""
        if name not in self._servers:
            raise UsageError(f"A task's apps must be servers in mcp.json. {unknown('server', name, self._servers)}")
        server = self._servers[name]
        if server.app is None:
            raise UsageError(server.problem)
        for variable in self._variables(name):
            if variable[2] is None and not self._environment.get(variable[1]):
                raise UsageError(f"The server {name!r} needs {variable[1]}. Set it, but not to a model's key.")
        remote = self.remote(name)
        if remote and (problem := remote.problem()):
            raise UsageError(f"The server {name!r} cannot be reached: {problem}")
        return server.app

    def remote(self, name: str) -> RemoteServer | None:
        """Return a remote server with its variables filled in, or `None` for any other."""
        written = self._servers[name].remote if name in self._servers else None
        if written is None:
            return None
        headers = {header: self._filled_tightly(value) for header, value in written.headers.items()}
        given = [self._environment.get(variable[1], "").strip() for variable in self._variables(name)]
        return RemoteServer(self._filled_tightly(written.url), headers, written.sse, given)

    def with_secrets(self, name: str, app: AppSpec) -> AppSpec:
        """Return a stored server as the cell is sent it: with its `env`, and its variables filled in."""
        filled = {
            "command": self._filled(app.command),
            "args": [_variable_in_args(app).sub(self._value_of, arg) for arg in app.args],
            "cwd": app.cwd and self._filled(app.cwd),
            "env": self.env(name),
        }
        return app.model_copy(update=filled)

    def env(self, name: str) -> dict[str, str]:
        """Return what a server's `envFile` sets, and over it the `env` with its variables filled in."""
        server = self._servers.get(name)
        if server is None:
            return {}
        written = {key: self._filled(value) for key, value in server.env.items()}
        return self._without_model_keys(server.env_file) | written

    @property
    def secrets(self) -> list[str]:
        """List what the run's environment gave to any server. These are secrets in every cell."""
        given = []
        for name in self._servers:
            given += [self._environment.get(variable[1], "") for variable in self._variables(name)]
        return given

    def secrets_of(self, names: Iterable[str]) -> list[str]:
        """List these servers' `env` values, and each variable's part of one such as `Bearer ${TOKEN}`.

        These are secrets only in a cell that starts the server. In any other, "production" is just a word.
        """
        values: list[str] = []
        for name in names:
            values += self.env(name).values()
            remote = self.remote(name)
            values += remote.secrets if remote else map(self._value_of, self._variables(name))
        return values

    def fill(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return an environment's `env` with its variables filled in."""

        def value_of(found: re.Match[str]) -> str:
            return (self._for_a_task(found[1]) or found[2] or "") if found[1] else "${"

        return {name: _ESCAPE_OR_VARIABLE.sub(value_of, value) for name, value in env.items()}

    def secrets_in(self, environment: Environment | None) -> list[str]:
        """List what the run's variables give to a task's environment."""
        return [self._for_a_task(variable[1]) for variable in _variables_in(environment)]

    def require_variables(self, environment: Environment) -> None:
        """Raise `Fault` if an environment uses a variable that is not set and has no default."""
        for variable in _variables_in(environment):
            name = variable[1]
            if variable[2] is None and not self._for_a_task(name):
                fix = f", which is a model's key, and no task gets one. Give it a default, as in ${{{name}:-none}}."
                raise Fault("unavailable", f"Its environment needs {name}{fix if self._is_key(name) else '. Set it.'}")

    def variables_notice(self, environments: Iterable[Environment]) -> str | None:
        """Return the line that says which of the run's variables some environments ask for, if any."""
        states = []
        for name in sorted({variable[1] for one in environments for variable in _variables_in(one)}):
            state = "given" if self._for_a_task(name) else "not set"
            states.append(f"{name} (a model's key, so never given)" if self._is_key(name) else f"{name} ({state})")
        return f"The tasks ask for these variables of this computer: {', '.join(states)}." if states else None

    def _for_a_task(self, name: str) -> str:
        return "" if self._is_key(name) else self._environment.get(name, "")

    def _is_key(self, name: str) -> bool:
        return name in self._withheld or bool(_PROVIDERS_SECRET.fullmatch(name))

    def _holds_a_key(self, value: str) -> bool:
        return any(key == value.strip() or (len(key) >= _MIN_KEY_LENGTH and key in value) for key in self._model_keys)

    def _variables(self, name: str) -> Iterator[re.Match[str]]:
        server = self._servers.get(name)
        if server is None or server.app is None:
            return
        remote = (server.remote.url, *server.remote.headers.values()) if server.remote else ()
        for text in (server.app.command, server.app.cwd or "", *server.env.values(), *remote):
            yield from _VARIABLE.finditer(text)
        for arg in server.app.args:
            yield from _variable_in_args(server.app).finditer(arg)

    def _filled(self, text: str) -> str:
        return _VARIABLE.sub(self._value_of, text)

    def _filled_tightly(self, text: str) -> str:
        """Fill in the variables without the space or line break that often comes with a pasted token."""
        return _VARIABLE.sub(lambda variable: self._value_of(variable).strip(), text).strip()

    def _value_of(self, variable: re.Match[str]) -> str:
        return self._environment.get(variable[1]) or variable[2] or ""

    def _without_model_keys(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in variables.items() if value.strip() not in self._model_keys}


def _variables_in(environment: Environment | None) -> Iterator[re.Match[str]]:
    for env in environment.variables if environment else ():
        for value in env.values():
            yield from (found for found in _ESCAPE_OR_VARIABLE.finditer(value) if found[1])


def _variable_in_args(app: AppSpec) -> re.Pattern[str]:
    """In a shell's script, a plain `${NAME}` is the shell's own, and only `${env:NAME}` is the run's."""
    return _ENV_VARIABLE if PurePosixPath(app.command).name in _SHELLS else _VARIABLE
