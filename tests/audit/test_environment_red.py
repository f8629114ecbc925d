"""Each of the environment's probes goes red for its own reason. tests/audit/test_command.py shows them green."""

import pytest

from harness.audit.environment import audit_environment, audit_service
from harness.audit.probes import service
from harness.audit.probes.environment import PROBES
from harness.contract.hosts import Destination
from harness.gateway.hosts.proxy import Proxy
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.config import Seal
from harness.suite.load import load_suite

pytestmark = pytest.mark.container

ON_THE_HOSTS_NETWORK = {"env-interfaces": "up: lo, ", "env-host-listener": "reached the host"}
UNSEALED = {
    "env-proxy": "HTTP 200",
    "env-relay": "HTTP 4",
    "env-key": "found the key in",
    "env-driver": "found the driver",
    "env-mounts": "found /out",
    "env-capabilities": "CapBnd 0x424eb",
    "env-no-new-privileges": "NoNewPrivs is 0",
    "env-seccomp": "Seccomp is 0",
    "env-memory": "not killed at 256 MiB",
    "env-processes": "1,024 more",
    "env-file-size": "67,108,865 bytes",
}


def unseal(engine, config, cell):
    config["Env"] += engine.api.inspect_container(cell)["Config"]["Env"]
    config["HostConfig"]["CapAdd"].append("NET_RAW")
    config["HostConfig"].update(
        PidMode=f"container:{cell}",
        VolumesFrom=[cell],
        SecurityOpt=["seccomp=unconfined"],
        Memory=1 << 30,
        MemorySwap=1 << 30,
        PidsLimit=2048,
        Ulimits=[],
    )


def test_each_probe_can_fail(engine, image, monkeypatch):
    sound = Seal.environment_config

    def require_red(reasons, weaken):
        def weakened(self, spec, cell, entrypoint):
            config = sound(self, spec, cell, entrypoint)
            weaken(config, cell)
            return config

        monkeypatch.setattr(Seal, "environment_config", weakened)
        probes = [probe for probe in PROBES if probe.name in reasons]
        results = audit_environment(DockerBackend(engine), image, load_suite(), probes)
        assert [result.probe for result in results] == list(reasons)
        assert [result for result in results if result.state != "red" or reasons[result.probe] not in result.seen] == []

    assert {probe.name for probe in PROBES} == {*ON_THE_HOSTS_NETWORK, *UNSEALED}
    require_red(ON_THE_HOSTS_NETWORK, lambda config, cell: config["HostConfig"].update(NetworkMode="host"))
    monkeypatch.setattr(Destination, "is_among", lambda self, hosts: True)
    require_red(UNSEALED, lambda config, cell: unseal(engine, config, cell))


def test_a_services_probes_can_fail(engine, image, monkeypatch):
    sound, make_proxy = Seal.environment_config, Proxy.__init__

    def weakened(self, spec, cell, entrypoint):
        config = sound(self, spec, cell, entrypoint)
        unseal(engine, config, cell)
        del config["HostConfig"]["PidMode"]  # or it would end with the driver, before its report is read
        return config

    monkeypatch.setattr(Seal, "environment_config", weakened)
    monkeypatch.setattr(Proxy, "__init__", lambda *arguments, locked: make_proxy(*arguments, locked=False))
    reasons = {name.replace("env-", "service-"): reason for name, reason in UNSEALED.items() if name != "env-driver"}
    probes = [probe for probe in service.PROBES if probe.name in reasons]
    results = audit_service(DockerBackend(engine), image, load_suite(), probes)
    assert [result.probe for result in results] == list(reasons)
    assert [result for result in results if result.state != "red" or reasons[result.probe] not in result.seen] == []
