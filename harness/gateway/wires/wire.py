"""What the gateway needs to know of a wire format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.gateway.wires.shapes import Shape

Json = dict[str, Any]


class Usage(NamedTuple):
    input: int  # cached and cache-written tokens included
    output: int  # reasoning included
    cached: int = 0
    cache_written: int = 0
    cost_usd: float | None = None  # the provider's own figure


@dataclass
class Reading:
    """What a reply has shown so far."""

    counts: Json = field(default_factory=dict)  # the provider's usage fields
    tools_called: list[str] = field(default_factory=list)
    began: bool = False  # some of the answer has come, so it is too late to try again
    finished: bool = False
    error: Json | None = None

    def count(self, usage: Json | None) -> None:
        """Streamed counts are totals, so the last of each holds."""
        self.counts |= {name: value for name, value in (usage or {}).items() if value is not None}


@dataclass(frozen=True)
class Wire:
    name: str
    targets: Sequence[str]  # what the cell may ask for
    shape: Shape
    read: Callable[[Reading, Json], None]  # takes one streamed event, or a whole reply
    usage: Callable[[Json], Usage]
    headers: Mapping[str, Shape] = field(default_factory=dict)  # passed on; all others are dropped
    key_header: str = "authorization"
    base_path: str = ""  # the start of each target, where a provider's base URL already has it
    aliases: Mapping[str, str] = field(default_factory=dict)  # other targets, each with the one it is sent on as
    listing_path: str = "/v1/models"  # where the models are listed
    listing_headers: Mapping[str, str] = field(default_factory=dict)  # needed to ask for the list of models
    objection: Callable[[Json], str | None] = lambda body: None  # to what a shape cannot say

    def credentials(self, key: str) -> dict[str, str]:
        return {self.key_header: f"Bearer {key}" if self.key_header == "authorization" else key}
