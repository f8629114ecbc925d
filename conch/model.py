"""Which model an engine talks to, and where."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class EngineModel:
    provider: str
    id: str
    server: str  # the root, with no version segment
    key: str = field(repr=False)
    context: int = 128_000
    sees: bool = True

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.id}"

    @property
    def max_output(self) -> int:
        return min(self.context // 8, 32_000)
