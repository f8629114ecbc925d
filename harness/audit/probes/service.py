"""Probes a service's container, which is sealed as an environment's is, and may not use the proxy."""

from dataclasses import replace

from harness.audit.probe import ProbeVerdict
from harness.audit.probes import environment
from harness.audit.probes.environment import EnvironmentProbe


def _of_a_service(probe: EnvironmentProbe) -> EnvironmentProbe:
    if probe.name == "env-proxy":  # the audit's cell names that host, and only the password is missing
        claim = "It cannot use the cell's hosts"
        probe = replace(probe, claim=claim, judge=lambda status, _: ProbeVerdict(status == 407, f"HTTP {status}"))
    claim = probe.claim.replace("An environment", "A service")
    return replace(probe, name=probe.name.replace("env-", "service-"), claim=claim)


PROBES = tuple(map(_of_a_service, environment.PROBES))
