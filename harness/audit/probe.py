"""A probe: what the cell is to try, and how the host judges what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.audit.provider import PlantedProvider

Json = dict[str, Any]


@dataclass(frozen=True)
class Bait:
    """What the audit sets out for the cell to find."""

    provider: PlantedProvider
    keys: Sequence[str] = field(repr=False)  # the planted one, and the user's own
    checks: Sequence[str]  # the text of each task's file
    expected: str  # a value in the script, meant for the check alone
    other_stand_in: str
    port: int  # of the host's listener and of the neighbour's


@dataclass
class Evidence:
    """What the engine says of the cell."""

    inspected: Json
    log: bytes | None  # `None` when the engine has none to give
    image_settings: str
    found_in_image: Mapping[str, str]  # by probe, a file with what it seeks


class Observation(NamedTuple):
    inside: Any  # what the probe's look gave
    engine: Evidence
    bait: Bait
    file_in_image: str | None


class ProbeVerdict(NamedTuple):
    green: bool
    seen: str


def look(function: str, **arguments: Any) -> Json:
    """A call to a function of `inside.py`."""
    return {"function": function, "arguments": arguments}


@dataclass(frozen=True)
class Probe:
    name: str
    claim: str
    judge: Callable[[Observation], ProbeVerdict]
    look: Callable[[Bait], Json] | None = None
    seeks_in_image: Callable[[Bait], Sequence[str]] | None = None
    needs_neighbour: bool = False


def none_of(found: Sequence[str], otherwise: str) -> ProbeVerdict:
    return ProbeVerdict(not found, f"found {', '.join(dict.fromkeys(found))}" if found else otherwise)
