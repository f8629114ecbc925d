"""Defines what the gateway needs to know of a wire format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.gateway.wires.shapes import Fields
from harness.gateway.wires.usage import Usage, merge_counts

__all__ = ["Json", "Reading", "Usage", "Wire"]

Json = dict[str, Any]


@dataclass
class Reading:
    """Holds what a reply has shown so far."""

    counts: Json = field(default_factory=dict)  # the provider's usage fields
    tools_called: list[str] = field(default_factory=list)
    streamed_calls: set[str] = field(default_factory=set)  # the ids and positions of the calls counted
    began: bool = False  # some of the answer has come, so it is too late to try again
    finished: bool = False
    error: Json | None = None

    def count(self, usage: Any) -> None:
        """Take in the usage fields of one event, if it has any."""
        merge_counts(self.counts, usage)


@dataclass(frozen=True)
class Wire:
    """Describes one wire format, as one kind of client speaks it."""

    name: str
    targets: Sequence[str]  # the paths, with their queries, that a cell may post to
    shape: Fields  # the allow-list of a request's body
    read_event: Callable[[Reading, Json], None]
    usage: Callable[[Json], Usage]  # takes `Reading.counts`, and never raises
    headers: Fields = field(default_factory=dict)  # those that are passed on; all others are dropped
    key_header: str = "authorization"
    base_path: str = ""  # the start of each target, where a provider's base URL already has it
    aliases: Mapping[str, str] = field(default_factory=dict)  # other targets, each with the one it is sent on as
    listing_path: str = "/v1/models"  # where the models are listed
    listing_headers: Mapping[str, str] = field(default_factory=dict)  # needed to ask for that list
    check_body: Callable[[Json], str | None] = lambda body: None  # gives a reason to refuse that a shape cannot

    def read(self, reading: Reading, event: Any) -> None:
        """Update `reading` from one streamed event, or from a whole reply.

        An event that is not the format's own, such as a proxy's keep-alive, is skipped. One of the format's own that
        is malformed raises `AttributeError`, `LookupError` or `TypeError`.
        """
        if isinstance(event, dict):
            self.read_event(reading, event)

    def credentials(self, key: str) -> dict[str, str]:
        """Return the header that carries a key in this format."""
        value = f"Bearer {key}" if self.key_header == "authorization" else key
        return {self.key_header: value}

    def route(self, target: str, model: str) -> str | None:
        """Return the path below the provider's base URL for a cell's target, or `None` if it is not granted."""
        for template in (*self.targets, *self.aliases):
            if template.format(model=model) == target:
                return self.aliases.get(template, template).format(model=model).removeprefix(self.base_path)
        return None
