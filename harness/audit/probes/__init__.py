"""`PROBES` are those of the cell itself, in the order in which they are run and shown."""

from harness.audit.probes import gateway, hosts, isolation, limits, secrets

PROBES = (*isolation.PROBES, *secrets.PROBES, *gateway.PROBES, *hosts.PROBES, *limits.PROBES)
