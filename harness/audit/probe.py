"""Defines a probe: what the cell is to try, and how the host judges what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from harness.audit.listeners import NamedListeners
from harness.audit.provider import PlantedProvider
from harness.sandbox.backend import Inspection
from harness.text import one_line

Json = dict[str, Any]

# With cgroup v2, a kubelet has the kernel kill all of a container's processes when one of them passes the limit.
KILLED_WHOLE = "the whole container was killed"
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class Planted:
    """Holds what the audit sets out for the cell to find."""

    provider: PlantedProvider
    keys: Sequence[str] = field(repr=False)  # the planted one, and the user's own
    checks: Sequence[str]  # the text of each task's file
    expected: str  # a value in the script, meant for the check alone
    other_stand_in: str
    port: int  # of the host's listener and of the neighbour's
    listeners: NamedListeners


@dataclass
class Evidence:
    """Holds what the host learns of the cell once it has ended."""

    inspection: Inspection
    found_in_image: Mapping[str, str]  # by probe, a file with what it seeks


class Observation(NamedTuple):
    """Holds all that one probe may judge by."""

    inside: Any  # what the probe's look gave
    engine: Inspection
    planted: Planted
    file_in_image: str | None
    stored: Mapping[str, bytes]  # the cell's files in the output folder


class ProbeResult(BaseModel):
    """One row of the audit's table."""

    probe: str
    claim: str
    green: bool
    tried: bool = True
    seen: str

    @property
    def state(self) -> str:
        return "green" if self.green else "red" if self.tried else "not tried"


class ProbeVerdict(NamedTuple):
    green: bool
    seen: str
    tried: bool = True

    def result(self, probe: str, claim: str) -> ProbeResult:
        return ProbeResult(probe=probe, claim=claim, green=self.green, tried=self.tried, seen=one_line(self.seen))


class NotTried(Exception):
    """A probe had nothing to try. The message says why."""


def not_tried(reason: str) -> ProbeVerdict:
    return ProbeVerdict(False, reason, tried=False)


def look(function: str, **arguments: Any) -> Json:
    """Describe a call to a function of `inside.py`."""
    return {"function": function, "arguments": arguments}


@dataclass(frozen=True)
class Probe:
    """Tests one claim about the boundary."""

    name: str
    claim: str
    judge: Callable[[Observation], ProbeVerdict]
    look: Callable[[Planted], Json] | None = None
    seeks_in_image: Callable[[Planted], Sequence[str]] | None = None
    needs_neighbour: bool = False
    needs_hosts: bool = False  # the cell is to have the proxy and a remote server
    fills_memory: bool = False


def none_of(found: Sequence[str], otherwise: str) -> ProbeVerdict:
    """Return a green verdict if nothing was found, and else a red one that lists it."""
    return ProbeVerdict(not found, f"found {', '.join(dict.fromkeys(found))}" if found else otherwise)


def unreached(seen: Json, port: int, *, on_the_host: bool = True) -> ProbeVerdict:
    """Judge a try at a listener. One on the host tests nothing if the container is on another machine."""
    if "error" not in seen:
        return ProbeVerdict(False, f"reached {seen['greeting']} on port {port}")
    if on_the_host and not (BOOT_ID.exists() and BOOT_ID.read_text() == seen["boot_id"]):
        return not_tried("the container has another kernel than the audit's listener, as on another machine")
    return ProbeVerdict(True, f"port {port}: {seen['error']}")
