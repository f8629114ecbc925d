"""A kubelet with cgroup v2 has a whole container killed when one of its processes passes the memory limit."""

import pytest

from harness.attempt.after import run_after
from harness.audit import environment
from harness.audit.audit import Audit
from harness.audit.probe import KILLED_WHOLE
from harness.audit.probes import PROBES
from harness.audit.probes.environment import PROBES as ENVIRONMENT_PROBES
from harness.contract.outcomes import Fault
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.container import DockerContainer
from harness.suite.load import load_suite

pytestmark = pytest.mark.container


def test_the_cells_other_probes_get_a_second_cell(engine, image, monkeypatch):
    stop = DockerContainer.stop

    async def stop_as_a_pod(container, *, ended):
        ending = await stop(container, ended=ended)
        if ending.out_of_memory:
            raise Fault("out-of-memory", "It is gone.")
        return ending

    monkeypatch.setattr(DockerContainer, "stop", stop_as_a_pod)
    probes = [probe for probe in PROBES if probe.name in ("interfaces", "memory")]
    results = Audit(DockerBackend(engine), image, load_suite(), probes, {}).run()
    assert [(result.green, result.seen) for result in results] == [(True, "up: lo"), (True, KILLED_WHOLE)]


def test_the_environments_other_probes_do_too(engine, image, monkeypatch):
    async def run_after_as_in_a_pod(shell, *how):
        result = await run_after(shell, *how)
        if (await shell.run("grep -q '\"status\": -9' /audit/seen.json", 60)).status == 0:
            raise Fault("out-of-memory", "It is gone.")
        return result

    monkeypatch.setattr("harness.attempt.environment.verifier.run_after", run_after_as_in_a_pod)
    probes = [probe for probe in ENVIRONMENT_PROBES if probe.name in ("env-interfaces", "env-memory")]
    results = environment.audit_environment(DockerBackend(engine), image, load_suite(), probes)
    assert [(result.green, result.seen) for result in results] == [(True, "up: lo"), (True, KILLED_WHOLE)]
