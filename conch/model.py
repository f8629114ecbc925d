"""Describes the model that an engine talks to."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import httpx2

Effort = Literal["default", "low"]  # each dialect says what `low` is to its provider
ASSUMED_CONTEXT = 128_000  # of a row that gives none


@dataclass(frozen=True)
class EngineModel:
    provider: str
    id: str
    server: str  # the root, with no version segment
    key: str = field(repr=False)
    context: int | None = None  # in tokens, if its row states it
    sees: bool = True
    temperature: float | None = None
    effort: str | None = None
    max_output_tokens: int | None = None
    http_client: "httpx2.AsyncClient | None" = field(default=None, repr=False)  # in place of the SDK's own

    @property
    def name(self) -> str:
        """Return `provider:id`, which marks the replies that this model wrote."""
        return f"{self.provider}:{self.id}"

    @property
    def context_tokens(self) -> int:
        return self.context or ASSUMED_CONTEXT

    @property
    def max_output(self) -> int:
        """Return the most tokens that one reply may take: by default an eighth of the context, up to 32,000."""
        return self.max_output_tokens or min(self.context_tokens // 8, 32_000)

    @property
    def settings(self) -> dict[str, float | str]:
        settings = {"temperature": self.temperature, "effort": self.effort, "max_output_tokens": self.max_output_tokens}
        return {name: value for name, value in settings.items() if value is not None}
