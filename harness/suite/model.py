"""A row of the matrix."""

import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from pydantic import NonNegativeFloat, PositiveInt

from harness.paths import BUNDLED
from harness.suite.validation import Positive, require_types

PROVIDER_TABLES = tomllib.loads((BUNDLED / "conch/providers.toml").read_text(encoding="utf-8"))


def _caller() -> str:
    frame = sys._getframe(2)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens. Cached input costs as much as other input unless `cached` is given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None

    def __post_init__(self) -> None:
        require_types(self)


@dataclass(frozen=True)
class Agent:
    """Takes the model's turns in place of Conch's own loop, from a container of its own."""

    image: str | Path  # a name or a digest; a `Path` is a folder of the suite, with a Dockerfile to build
    command: Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command:
            raise ValueError('the command of an agent must be a list of words, such as ["python", "agent.py"]')
        require_types(self)


@dataclass(frozen=True)
class Model:
    name: str
    provider: str
    ids: Sequence[str]  # in order of preference: the first that the provider lists is used
    _: KW_ONLY
    context: PositiveInt = 128_000  # tokens; for Ollama, the server's own setting if that is less
    sees: bool = True
    describer: str | None = None  # the row that describes images when this one cannot see
    partner: str | None = None  # the row, of another provider, that begins `switch`
    time_scale: Positive = 1  # multiplies each task's time limit
    price: Price | None = None  # in place of the list price
    smoke: bool = False  # run by --smoke
    base_url: str | None = None  # in place of the provider's, whose key is then not used
    key_variable: str | None = None  # the variable that holds the key for `base_url`, if it needs one
    agent: Agent | None = None
    place: str = field(default_factory=_caller, repr=False, compare=False)  # where it is written, for errors

    def __post_init__(self) -> None:
        if str(self.provider) not in PROVIDER_TABLES:
            raise ValueError(f"unknown provider {self.provider!r}; choose from {', '.join(PROVIDER_TABLES)}")
        if isinstance(self.ids, str) or not self.ids:
            raise ValueError(f"the ids of {self.name!r} must be a list of one or more model ids")
        require_types(self)
        if self.key_variable and self.provider == "ollama":
            raise ValueError(f"{self.name!r} has a key, and Ollama is sent none; make its provider 'compatible'")
        if not self.base_url and (self.provider == "compatible" or self.key_variable):
            raise ValueError(f"{self.name!r} needs a base_url, in a row of models.py")
        if self.key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_variable):
            raise ValueError(
                f"the key_variable of {self.name!r} must be a variable's name, such as MY_KEY, not the key"
            )
        if self.agent and "program" in PROVIDER_TABLES[self.provider]:
            raise ValueError(f"{self.name!r} has an agent, so its provider must be an API, not a program")
        if not re.fullmatch(r"\w[^\s,]*", self.name):
            raise ValueError(f"the name {self.name!r} must start with a letter or digit, and have no space or comma")
