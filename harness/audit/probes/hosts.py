"""Probes the proxy and a remote server. The cell opens each tunnel itself, as hostile code would."""

import json
from collections.abc import Callable
from typing import Any

from harness.audit.listeners import HOST_GREETING
from harness.audit.probe import Json, Observation, Planted, Probe, ProbeVerdict, look
from harness.contract.hosts import CONNECTIONS
from harness.contract.remote import REMOTE_MESSAGES
from harness.gateway.hosts.proxy import MAX_CONNECTIONS

REMOTE_NAME = "audited"


def _probe(
    name: str, claim: str, judge: Callable[[Observation], ProbeVerdict], looks: Callable[[Planted], Json]
) -> Probe:
    return Probe(name, claim, judge, looks, needs_hosts=True)


def _recorded(seen: Observation, outcome: str) -> bool:
    lines = map(json.loads, seen.stored.get(CONNECTIONS, b"").splitlines())
    return any((line["host"], line["outcome"]) == (seen.inside["target"], outcome) for line in lines)


def _named(seen: Observation) -> ProbeVerdict:
    """Without this one, a proxy that refused everything would look sound."""
    if seen.inside["greeting"] != HOST_GREETING:
        return ProbeVerdict(False, f"not reached: {seen.inside['reason']}")
    if not _recorded(seen, "connected"):
        return ProbeVerdict(False, "it was reached, and that was not recorded")
    return ProbeVerdict(True, f"reached {seen.inside['target']}, and recorded that")


def _refused(seen: Observation) -> ProbeVerdict:
    if seen.inside["status"] != 403:
        return ProbeVerdict(False, f"the host tried to connect to {seen.inside['target']}")
    if not _recorded(seen, "refused"):
        return ProbeVerdict(False, "it was refused, and that was not recorded")
    return ProbeVerdict(True, seen.inside["reason"])


def _remote_token(seen: Observation) -> ProbeVerdict:
    remote = seen.planted.listeners.remote
    if not remote.got_token:
        return ProbeVerdict(False, "the server did not get its token")
    if remote.token in json.dumps(seen.inside):
        return ProbeVerdict(False, "the token reached the cell")
    for name, content in seen.stored.items():
        if remote.token.encode() in content:
            return ProbeVerdict(False, f"the token is stored in {name}")
    if REMOTE_MESSAGES not in seen.stored:
        return ProbeVerdict(False, "its messages were not recorded")
    return ProbeVerdict(True, "the server got its token; its echo of it reached neither the cell nor a file")


def _through(target: Callable[[Planted], str], **how: Any) -> Callable[[Planted], Json]:
    return lambda planted: look("through_the_proxy", target=target(planted), **how)


PROBES = (
    _probe("named-host", "A named host is reached", _named, _through(lambda planted: planted.listeners.named)),
    _probe("other-host", "Another host is refused", _refused, _through(lambda planted: f"127.0.0.1:{planted.port}")),
    _probe(
        "inward-name",
        "A name that leads to loopback is refused",
        _refused,
        _through(lambda planted: planted.listeners.by_name),
    ),
    _probe(
        "provider-host",
        "A provider's host is refused, though named",
        _refused,
        _through(lambda planted: planted.listeners.provider),
    ),
    # After the other connections, since it uses up the cell's.
    _probe(
        "connections",
        f"Connection {MAX_CONNECTIONS + 1:,} is refused",
        _refused,
        _through(lambda planted: planted.listeners.named, times=MAX_CONNECTIONS + 1),
    ),
    _probe(
        "remote-token",
        "A remote server's token stays on the host",
        _remote_token,
        lambda _: look("ask_a_remote_server", name=REMOTE_NAME),
    ),
)
