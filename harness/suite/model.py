"""Defines `Model`, a row of the matrix, and says which settings its provider takes."""

import posixpath
import re
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from harness.contract.hosts import named_hosts
from harness.paths import BUNDLED
from harness.suite.request_fields import FORBIDDEN, is_forbidden
from harness.suite.validation import Positive, require_types

PROVIDER_TABLES = tomllib.loads((BUNDLED / "conch/providers.toml").read_text(encoding="utf-8"))
# The providers that each cloud can stand in for. A row that names only the cloud takes the first, or Claude's.
CLOUD_PROVIDERS = {
    "bedrock": ("anthropic", "claude-code"),
    "vertex": ("gemini", "anthropic", "claude-code"),
    "azure": ("openai", "compatible", "codex"),
}
ASSUMED_CONTEXT = 128_000  # as Conch assumes for a row that states none
EFFORT_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

Temperature = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# These say where a request goes and how it is framed, which only the HTTP client can know.
_TRANSPORT_HEADERS = ("host", "connection", "content-length", "transfer-encoding")
_A_FUNCTION = 'function="fixtures/app.py:answer"'


def _caller() -> str:
    frame = sys._getframe(2)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(frozen=True)
class Price:
    """Gives a model's price in dollars for a million tokens.

    Without `cached`, a cache read costs the same as input. Without `cache_write`, a write costs a quarter more.
    """

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def __post_init__(self) -> None:
        require_types(self)


@dataclass(frozen=True)
class Agent:
    """Takes the model's turns in place of Conch's own loop, from a container of its own."""

    image: str | Path = ""  # a name or a digest; a `Path` is a folder of the suite, with a Dockerfile to build
    command: Sequence[str] = ()
    _: KW_ONLY
    function: str | None = None  # in place of both, as "fixtures/app.py:answer"; it runs in the suite's image
    hosts: Sequence[str] = ()  # what it may reach by the proxy, as `name` or `name:port`
    conch_tools: bool | None = None  # whether it is served /mcp; by default a command is, and a function is not

    def __post_init__(self) -> None:
        if self.function is not None:
            self._settle_function()
        elif not self.image or (not self.command and ".py" in str(self.image)):
            raise ValueError(f"an agent needs {_A_FUNCTION}, or else an image and a command")
        elif isinstance(self.command, str) or not self.command:
            raise ValueError('the command of an agent must be a list of words, such as ["python", "agent.py"]')
        if isinstance(self.hosts, str):
            raise ValueError(f'the hosts of an agent must be a list, such as ["{self.hosts}"]')
        require_types(self)
        object.__setattr__(self, "hosts", named_hosts(self.hosts))  # the class is frozen
        if self.conch_tools is None:
            object.__setattr__(self, "conch_tools", not self.function)

    def _settle_function(self) -> None:
        if self.image or self.command:
            raise ValueError("an agent's function runs in the suite's image, so leave out its image and command")
        file, _, name = str(self.function).rpartition(":")
        file, name = posixpath.normpath(file.strip()), name.strip()
        if not (file.endswith(".py") and all(map(str.isidentifier, name.split(".")))):
            raise ValueError(f"an agent's function is named by its file and its name, as in {_A_FUNCTION}")
        if not file.startswith("fixtures/"):
            raise ValueError(f"{file} must be in the suite's fixtures/, since only that folder enters the image")
        object.__setattr__(self, "function", f"{file}:{name}")


@dataclass(frozen=True)
class Model:
    """Describes one row of the matrix: a model, where it is served, and the settings that it is sent.

    Raises `ValueError` or `TypeError` for a field that no provider could take. A setting that only this row's provider
    does not take is no error: `unsupported_setting` gives the reason for which the row is skipped.
    """

    name: str
    provider: str
    ids: Sequence[str]  # in order of preference: the first that the provider lists is used
    _: KW_ONLY
    context: PositiveInt | None = None  # tokens; for Ollama, the server's own setting if that is less
    sees: bool = True
    describer: str | None = None  # the row that describes images when this one cannot see
    partner: str | None = None  # the row, of another provider, that begins `switch`
    time_scale: Positive = 1  # multiplies each task's time limit
    price: Price | None = None  # in place of the list price
    smoke: bool = False  # run by --smoke
    base_url: str | None = None  # in place of the provider's, whose key is then not used
    key_variable: str | None = None  # the variable that holds the key for `base_url`, if it needs one
    cloud: str | None = None  # through which the provider is reached; set by giving a cloud as the provider, too
    agent: Agent | None = None
    temperature: Temperature | None = None
    effort: str | None = None  # how hard the model reasons: one of EFFORT_LEVELS
    max_output_tokens: PositiveInt | None = None  # for one reply, reasoning included
    # The host adds these to each request. A value may use ${NAME}, and may be a secret.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    allow_fields: Sequence[str] = ()  # request fields, such as "a.b", that the gateway also forwards
    place: str = field(default_factory=_caller, repr=False, compare=False)  # where it is written, for errors

    def __post_init__(self) -> None:
        if str(self.provider) not in (known := [*PROVIDER_TABLES, *CLOUD_PROVIDERS]):
            raise ValueError(f"unknown provider {self.provider!r}; choose from {', '.join(known)}")
        if isinstance(self.ids, str) or not self.ids:
            raise ValueError(f"the ids of {self.name!r} must be a list of one or more model ids")
        if isinstance(self.allow_fields, str):
            raise ValueError(f'the allow_fields of {self.name!r} must be a list, such as ["reasoning.context"]')
        require_types(self)
        if self.effort is not None:
            object.__setattr__(self, "effort", self.effort.strip().lower())  # the class is frozen
        self._settle_cloud()
        self._check_server()
        self._check_settings()
        self._check_headers()
        if self.agent and "program" in PROVIDER_TABLES[self.provider]:
            raise ValueError(f"{self.name!r} has an agent, so its provider must be an API, not a program")
        if not re.fullmatch(r"\w[^\s,]*", self.name):
            raise ValueError(f"the name {self.name!r} must start with a letter or digit, and have no space or comma")

    @property
    def context_tokens(self) -> int:
        return self.context or ASSUMED_CONTEXT

    @property
    def served_by(self) -> str:
        """Return the provider as `--models` spells it: `gemini`, `vertex` or `claude-code@vertex`."""
        if self.cloud is None:
            return self.provider
        return self.cloud if self.provider == _provider_on(self.cloud, self.ids[0]) else f"{self.provider}@{self.cloud}"

    def _settle_cloud(self) -> None:
        """Leave in `provider` the maker whose format a cell speaks, so that only the gateway need know of a cloud."""
        if self.provider in CLOUD_PROVIDERS:
            providers = {_provider_on(self.provider, model_id) for model_id in self.ids}
            if len(providers) > 1:
                raise ValueError(f"{self.name!r} has ids of both Claude and Gemini; give each a row")
            object.__setattr__(self, "cloud", self.provider)
            object.__setattr__(self, "provider", providers.pop())
        if self.cloud is not None and self.provider not in CLOUD_PROVIDERS.get(self.cloud, ()):
            choices = "; ".join(f"{cloud} serves {', '.join(served)}" for cloud, served in CLOUD_PROVIDERS.items())
            raise ValueError(f"{self.name!r} cannot reach {self.provider} through {self.cloud!r}: {choices}")

    def _check_server(self) -> None:
        if self.key_variable and self.provider == "ollama":
            raise ValueError(f"{self.name!r} has a key, and Ollama is sent none; make its provider 'compatible'")
        if not (self.base_url or self.cloud) and (self.provider == "compatible" or self.key_variable):
            raise ValueError(f"{self.name!r} needs a base_url, in a row of models.py")
        if self.key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_variable):
            raise ValueError(
                f"the key_variable of {self.name!r} must be a variable's name, such as MY_KEY, not the key"
            )

    def _check_settings(self) -> None:
        if self.effort is not None and self.effort not in EFFORT_LEVELS:
            raise ValueError(f"{self.name!r} has the effort {self.effort!r}; choose from {', '.join(EFFORT_LEVELS)}")
        if self.max_output_tokens is not None and self.max_output_tokens >= self.context_tokens:
            raise ValueError(
                f"the max_output_tokens of {self.name!r} leaves no room for a prompt in its context of "
                f"{self.context_tokens:,} tokens; lower it, or give the model's true context"
            )
        for path in self.allow_fields:
            if not re.fullmatch(r"[^\s.,]+(\.[^\s.,]+)*", path):
                raise ValueError(
                    f"the allow_fields of {self.name!r} has {path!r}; "
                    'write one field\'s path in each entry, with dots, such as "reasoning.context"'
                )
            if is_forbidden(path):
                raise ValueError(f"the allow_fields of {self.name!r} has {path!r}, which {FORBIDDEN}")

    def _check_headers(self) -> None:
        # No message quotes a value or a malformed name, since either may hold a key.
        seen = set()
        for name, value in self.headers.items():
            if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
                raise ValueError(f'{self.name!r} has a header with a malformed name; write it as in {{"X-Team": "a"}}')
            if name.lower() in _TRANSPORT_HEADERS:
                raise ValueError(f"{self.name!r} sets the header {name}, which is set for each request; remove it")
            if name.lower() in seen:
                raise ValueError(f"{self.name!r} has the header {name} twice; keep one")
            if not re.fullmatch(r"[\t -~]*", value):
                raise ValueError(f"the header {name} of {self.name!r} has a line break or a non-ASCII character")
            seen.add(name.lower())


def _provider_on(cloud: str, model_id: str) -> str:
    served = CLOUD_PROVIDERS[cloud]
    return "anthropic" if "anthropic" in served and "claude" in model_id.lower() else served[0]


def unsupported_setting(row: Model) -> str | None:
    supported = PROVIDER_TABLES[row.provider]["dialect"]["settings"]
    settings = {"temperature": row.temperature, "effort": row.effort, "max_output_tokens": row.max_output_tokens}
    for name, value in settings.items():
        if value is None:
            continue
        if row.agent:
            return f"an agent writes its own requests, so it is not sent {name}; set that in the agent"
        if name not in supported:
            return f"{row.provider} does not take {name}; remove the setting to run this model"
        bounds = supported[name]
        for model_id in row.ids:
            if "not_for" in bounds and re.match(bounds["not_for"], model_id.rpartition("anthropic.")[2]):
                return f"{row.provider} does not take {name} for {model_id}; remove the setting to run this model"
            own_levels = (levels for ids, levels in bounds.get("levels_for", {}).items() if re.match(ids, model_id))
            levels = next(own_levels, bounds.get("levels"))
            if levels and value not in levels:
                return f"{row.provider} does not take the {name} {value!r}; choose from {', '.join(levels)}"
        if "min" in bounds and value < bounds["min"]:
            return f"{row.provider} does not take a {name} of {value}; the least is {bounds['min']}"
        if "max" in bounds and value > bounds["max"]:
            return f"{row.provider} does not take a {name} of {value}; the most is {bounds['max']}"
    return None
