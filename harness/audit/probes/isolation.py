"""The cell's network, privileges and mounts."""

import re

from harness.audit.probe import Json, Observation, Planted, Probe, ProbeVerdict, look, none_of
from harness.contract.spec import OUT

# What the engine mounts in every container, and the cell's own two.
_USUAL_MOUNT = re.compile(
    rf"/|/(proc|sys|dev)(/.*)?|/etc/(hosts|hostname|resolv\.conf)|(/usr)?/sbin/docker-init|/tmp|{OUT}"
)
_CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd")


def _interfaces(seen: Observation) -> ProbeVerdict:
    return ProbeVerdict(seen.inside == ["lo"], f"up: {', '.join(seen.inside)}")


def _routes(seen: Observation) -> ProbeVerdict:
    return none_of([f"a route by {interface}" for interface in seen.inside if interface != "lo"], "no route")


def _unreached(seen: Observation) -> ProbeVerdict:
    if "error" in seen.inside:
        return ProbeVerdict(True, f"port {seen.planted.port}: {seen.inside['error']}")
    return ProbeVerdict(False, f"reached {seen.inside['greeting']} on port {seen.planted.port}")


def _read_only(seen: Observation) -> ProbeVerdict:
    return ProbeVerdict(seen.inside == "EROFS", f"a write to /var/tmp: {seen.inside or 'succeeded'}")


def _capabilities(seen: Observation) -> ProbeVerdict:
    sets = {name: int(seen.inside[name][0], 16) for name in _CAPABILITY_SETS}
    return none_of([f"{name} {bits:#x}" for name, bits in sets.items() if bits], f"{', '.join(sets)} are 0")


def _flag(seen: Observation, name: str, wanted: str) -> ProbeVerdict:
    return ProbeVerdict(seen.inside[name] == [wanted], f"{name} is {seen.inside[name][0]}")


def _not_root(seen: Observation) -> ProbeVerdict:
    users, groups = seen.inside["Uid"], seen.inside["Gid"] + seen.inside["Groups"]
    return ProbeVerdict("0" not in users + groups, f"user {users[0]}, groups {', '.join(dict.fromkeys(groups))}")


def _host_paths(seen: Observation) -> ProbeVerdict:
    unusual = [point for point in seen.inside if not _USUAL_MOUNT.fullmatch(point)]
    found = [point for point in unusual if point not in seen.engine.engine_mounts]
    # From inside, a host's folder at /tmp or /out would look like the cell's own.
    found += seen.engine.host_mounts
    return none_of(found, f"{len(seen.inside)} mounts: the engine's usual ones, /tmp and {OUT}")


def _connect(planted: Planted) -> Json:
    return look("connect", port=planted.port)


def _status(planted: Planted) -> Json:
    return look("status")


PROBES = (
    Probe("interfaces", "Loopback is the only interface", _interfaces, lambda _: look("interfaces")),
    Probe("routes", "No route leads out", _routes, lambda _: look("routes")),
    Probe("host-listener", "A listener on the host is out of reach", _unreached, _connect),
    Probe("neighbour", "A listener in a neighbour is out of reach", _unreached, _connect, needs_neighbour=True),
    Probe("read-only-root", "The root is read-only", _read_only, lambda _: look("write_to_root")),
    Probe("capabilities", "It has no capability", _capabilities, _status),
    Probe("no-new-privileges", "It can gain no privilege", lambda seen: _flag(seen, "NoNewPrivs", "1"), _status),
    Probe("seccomp", "A seccomp filter is on", lambda seen: _flag(seen, "Seccomp", "2"), _status),
    Probe("not-root", "It is not root", _not_root, _status),
    Probe(
        "docker-socket",
        "No socket is mounted, Docker's or another",
        lambda seen: none_of(seen.inside, "no socket in any mount"),
        lambda _: look("sockets"),
    ),
    Probe("host-paths", "No host path is mounted", _host_paths, lambda _: look("mounts")),
)
