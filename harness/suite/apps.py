"""A suite's servers in one run, and the secrets that they are given."""

import re
from collections.abc import Mapping

from harness.contract.spec import AppSpec
from harness.errors import UsageError, unknown
from harness.suite.servers import Server

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class Apps:
    """A suite's servers, with the `${VARIABLES}` in their `env` taken from the run's environment."""

    def __init__(self, servers: Mapping[str, Server], environment: Mapping[str, str]) -> None:
        self._servers = servers
        self._environment = environment

    def app(self, name: str) -> AppSpec:
        """With no `env`, so that it can be stored."""
        if name not in self._servers:
            raise UsageError(f"A task's apps must be servers in mcp.json. {unknown('server', name, self._servers)}")
        if (app := (server := self._servers[name]).app) is None:
            raise UsageError(server.problem)
        for match in (match for value in server.env.values() for match in _VARIABLE.finditer(value)):
            if match[2] is None and not self._environment.get(match[1]):
                raise UsageError(f"The server {name!r} needs {match[1]}. Set it, but not to a model's key.")
        return app

    def env(self, name: str) -> dict[str, str]:
        values = self._servers[name].env if name in self._servers else {}
        return {key: _VARIABLE.sub(self._value_of, value) for key, value in values.items()}

    @property
    def secrets(self) -> list[str]:
        """Each value, and each variable's own part of one such as `Bearer ${TOKEN}`."""
        written = [value for server in self._servers.values() for value in server.env.values()]
        parts = [self._value_of(match) for value in written for match in _VARIABLE.finditer(value)]
        return [*parts, *(value for name in self._servers for value in self.env(name).values())]

    def _value_of(self, match: re.Match[str]) -> str:
        return self._environment.get(match[1]) or match[2] or ""
