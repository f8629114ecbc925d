"""Holds a suite's servers in one run, and the secrets that they are given."""

import re
from collections.abc import Iterable, Iterator, Mapping

from harness.contract.spec import AppSpec
from harness.errors import UsageError, unknown
from harness.suite.servers import Server

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class Apps:
    """Holds a suite's servers, and takes the `${VARIABLES}` in their `env` from the run's environment."""

    def __init__(self, servers: Mapping[str, Server], environment: Mapping[str, str]) -> None:
        self._servers = servers
        self._environment = environment

    def app(self, name: str) -> AppSpec:
        """Return a server without its `env`, so that it can be stored. Raises `UsageError` if it cannot start."""
        if name not in self._servers:
            raise UsageError(f"A task's apps must be servers in mcp.json. {unknown('server', name, self._servers)}")
        server = self._servers[name]
        if server.app is None:
            raise UsageError(server.problem)
        for variable in self._variables(name):
            if variable[2] is None and not self._environment.get(variable[1]):
                raise UsageError(f"The server {name!r} needs {variable[1]}. Set it, but not to a model's key.")
        return server.app

    def env(self, name: str) -> dict[str, str]:
        """Return a server's `env`, with its variables filled in."""
        return {key: _VARIABLE.sub(self._value_of, value) for key, value in self._written_env(name).items()}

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
            values += map(self._value_of, self._variables(name))
        return values

    def _written_env(self, name: str) -> Mapping[str, str]:
        return self._servers[name].env if name in self._servers else {}

    def _variables(self, name: str) -> Iterator[re.Match[str]]:
        for value in self._written_env(name).values():
            yield from _VARIABLE.finditer(value)

    def _value_of(self, variable: re.Match[str]) -> str:
        return self._environment.get(variable[1]) or variable[2] or ""
