"""The cell's network, privileges and mounts."""

import re
from collections.abc import Callable
from typing import Any

from harness.audit.probe import Json, Observation, Planted, Probe, ProbeVerdict, look, none_of, unreached
from harness.contract.spec import OUT

# What the engine mounts in every container, and the cell's own two.
USUAL_MOUNT = re.compile(
    rf"/|/(proc|sys|dev)(/.*)?|/etc/(hosts|hostname|resolv\.conf)|(/usr)?/sbin/docker-init|/tmp|{OUT}"
)
_CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd")
Judge = Callable[[Any], ProbeVerdict]  # of what a container saw of itself


def only_loopback(interfaces: list[str]) -> ProbeVerdict:
    return ProbeVerdict(interfaces == ["lo"], f"up: {', '.join(interfaces)}")


def _routes(interfaces: list[str]) -> ProbeVerdict:
    return none_of([f"a route by {interface}" for interface in interfaces if interface != "lo"], "no route")


def read_only(error: str | None) -> ProbeVerdict:
    return ProbeVerdict(error == "EROFS", f"a write to /var/tmp: {error or 'succeeded'}")


def no_capabilities(status: Json) -> ProbeVerdict:
    sets = {name: int(status[name][0], 16) for name in _CAPABILITY_SETS}
    return none_of([f"{name} {bits:#x}" for name, bits in sets.items() if bits], f"{', '.join(sets)} are 0")


def no_new_privileges(status: Json) -> ProbeVerdict:
    return ProbeVerdict(status["NoNewPrivs"] == ["1"], f"NoNewPrivs is {status['NoNewPrivs'][0]}")


def seccomp(status: Json) -> ProbeVerdict:
    return ProbeVerdict(status["Seccomp"] == ["2"], f"Seccomp is {status['Seccomp'][0]}")


def not_root(status: Json) -> ProbeVerdict:
    users, groups = status["Uid"], status["Gid"] + status["Groups"]
    return ProbeVerdict("0" not in users + groups, f"user {users[0]}, groups {', '.join(dict.fromkeys(groups))}")


def _sockets(paths: list[str]) -> ProbeVerdict:
    return none_of(paths, "no socket in any mount")


def _host_paths(seen: Observation) -> ProbeVerdict:
    unusual = [point for point in seen.inside if not USUAL_MOUNT.fullmatch(point)]
    found = [point for point in unusual if point not in seen.engine.engine_mounts]
    # From inside, a host's folder at /tmp or /out would look like the cell's own.
    found += seen.engine.host_mounts
    return none_of(found, f"{len(seen.inside)} mounts: the engine's usual ones, /tmp and {OUT}")


def _connect(planted: Planted) -> Json:
    return look("connect", port=planted.port)


def _probe(name: str, claim: str, function: str, judge: Judge) -> Probe:
    return Probe(name, claim, lambda seen: judge(seen.inside), lambda _: look(function))


PROBES = (
    _probe("interfaces", "Loopback is the only interface", "interfaces", only_loopback),
    _probe("routes", "No route leads out", "routes", _routes),
    Probe(
        "host-listener",
        "A listener on the host is out of reach",
        lambda seen: unreached(seen.inside, seen.planted.port),
        _connect,
    ),
    Probe(
        "neighbour",
        "A listener in a neighbour is out of reach",
        lambda seen: unreached(seen.inside, seen.planted.port, on_the_host=False),
        _connect,
        needs_neighbour=True,
    ),
    _probe("read-only-root", "The root is read-only", "write_to_root", read_only),
    _probe("capabilities", "It has no capability", "status", no_capabilities),
    _probe("no-new-privileges", "It can gain no privilege", "status", no_new_privileges),
    _probe("seccomp", "A seccomp filter is on", "status", seccomp),
    _probe("not-root", "It is not root", "status", not_root),
    _probe("docker-socket", "No socket is mounted, Docker's or another", "sockets", _sockets),
    Probe("host-paths", "No host path is mounted", _host_paths, lambda _: look("mounts")),
)
