"""Decides which of the host's variables, which hosts and which build network a suite or a stored run is given."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.contract.hosts import Destination
from harness.errors import UsageError
from harness.variables import Reference

# A provider's credential also goes by names that we do not read ourselves, such as ANTHROPIC_AUTH_TOKEN.
PROVIDERS_SECRET = re.compile(
    r"(ANTHROPIC|CLAUDE|(AZURE_)?OPENAI|CODEX|GEMINI|DEEPSEEK|MISTRAL|OPENROUTER|OLLAMA)_(\w+_)?(KEY|TOKEN|HEADERS)"
    r"|GOOGLE_((GEN\w*AI|AI|GEMINI)_)?API_KEY|AWS_BEARER_TOKEN_BEDROCK",
    re.IGNORECASE,
)
MIN_KEY_LENGTH = 8  # a shorter one is a placeholder, which any value might happen to hold

BUILD_NETWORK = "CONCH_EVAL_BUILD_NETWORK"


@dataclass(frozen=True)
class Request:
    """What a task or a stored cell asks of the host."""

    variables: Sequence[Reference] = ()
    hosts: Sequence[str] = ()  # as `named_hosts` spells them


@dataclass(frozen=True)
class Grants:
    """What the user lets a suite or a stored run have. A `trusted` one is Python that they chose, and may have any."""

    variables: Collection[str] = ()
    hosts: Collection[str] = ()
    trusted: bool = False

    def allows_variable(self, name: str) -> bool:
        return self.trusted or name in self.variables

    def allows_host(self, host: str) -> bool:
        return self.trusted or Destination.parse(host).is_among(self.hosts)


@dataclass(frozen=True)
class Access:
    """The host's variables and hosts, as far as they are granted. A model's key goes to the gateway alone."""

    variables: Mapping[str, str] = field(repr=False)
    model_keys: Collection[str] = field(repr=False)
    key_variables: Collection[str]  # that rows name, for a key or in a header
    grants: Grants

    def value(self, name: str) -> str:
        return self.variables.get(name, "") if self.grants.allows_variable(name) and not self.is_key(name) else ""

    def is_key(self, name: str) -> bool:
        names_a_key = name in self.key_variables or bool(PROVIDERS_SECRET.fullmatch(name))
        return names_a_key or self.holds_a_key(self.variables.get(name, ""))

    def holds_a_key(self, value: str) -> bool:
        return any(key == value.strip() or (len(key) >= MIN_KEY_LENGTH and key in value) for key in self.model_keys)

    def refusal(self, request: Request) -> str | None:
        """Say what a request needs and is not granted, and how to grant it. A variable with a default is not needed."""
        if self.grants.trusted:
            return None
        needed = [variable for variable in request.variables if variable.default is None]
        if key := next((variable.name for variable in needed if self.is_key(variable.name)), None):
            return f"It needs {key}, which is a model's key, and no task gets one. Write ${{{key}:-none}} instead."
        flags = self._missing_flags(Request(needed, request.hosts))
        return f"It asks for what was not granted. If you trust it, add: {flags}" if flags else None

    def notices(self, request: Request) -> list[str]:
        states = [f"{name} ({self._state(name)})" for name in sorted({one.name for one in request.variables})]
        lines = [f"The tasks ask for these variables of this computer: {', '.join(states)}."] if states else []
        if flags := self._missing_flags(request):
            lines.append(f"Data gets only what you grant. To give what is withheld, add: {flags}")
        return lines

    def _state(self, name: str) -> str:
        if self.is_key(name):
            return "a model's key, so never given"
        if not self.grants.allows_variable(name):
            return "withheld"
        return "given" if self.value(name) else "not set"

    def _missing_flags(self, request: Request) -> str:
        names = {variable.name for variable in request.variables}
        missing: dict[str, Iterable[str]] = {
            "--allow-env": [name for name in names if not (self.grants.allows_variable(name) or self.is_key(name))],
            "--allow-hosts": {host for host in request.hosts if not self.grants.allows_host(host)},
        }
        return " ".join(f"{flag} {','.join(sorted(values))}" for flag, values in missing.items() if values)


def builds_on_host_network(*, is_data: bool) -> bool:
    choice = os.environ.get(BUILD_NETWORK, "").strip()
    if choice.lower() not in ("", "host"):
        raise UsageError(f"{BUILD_NETWORK} can only be `host`, not {choice!r}. Correct it, or unset it.")
    return bool(choice) or not is_data
