"""A row of the matrix."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

ProviderName = Literal[
    "anthropic", "openai", "gemini", "deepseek", "mistral", "openrouter", "ollama", "claude-code", "codex"
]


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens. Cached input costs as much as other input unless `cached` is given."""

    input: float
    output: float
    cached: float | None = None


@dataclass(frozen=True)
class Model:
    name: str
    provider: ProviderName
    ids: Sequence[str]  # in order of preference: the first that the provider lists is used
    _: KW_ONLY
    context: int = 128_000  # tokens; for Ollama, the server's own setting if that is less
    sees: bool = True
    describer: str | None = None  # the row that describes images when this one cannot see
    partner: str | None = None  # the row, of another provider, that begins `switch`
    time_scale: float = 1  # multiplies each task's time limit
    price: Price | None = None  # in place of the list price
    smoke: bool = False  # run by --smoke

    def __post_init__(self) -> None:
        if self.provider not in get_args(ProviderName):
            raise ValueError(f"unknown provider {self.provider!r}; choose from {', '.join(get_args(ProviderName))}")
        if isinstance(self.ids, str) or not self.ids:
            raise ValueError(f"the ids of {self.name!r} must be a list of one or more model ids")
        if not re.fullmatch(r"\w[^\s,]*", self.name):
            raise ValueError(f"the name {self.name!r} must start with a letter or digit, and have no space or comma")
