"""The mocks, and the real cluster, which is used only on request and so never a developer's own by accident."""

import contextlib
import json
import os
import shutil

import pytest

from harness.sandbox.kubernetes import pod as pod_module
from tests.sandbox.kubernetes.mocks import ApiServer, Registry
from tests.sandbox.kubernetes.real import REGISTRY_VARIABLE, Cluster


@pytest.fixture(scope="session")
def whole_cluster(request, tmp_path_factory):
    registry = os.environ.get(REGISTRY_VARIABLE)
    if not registry:
        pytest.skip("There is no Kubernetes cluster for the tests. docs/kubernetes.md says how to give them one.")
    assert shutil.which("kubectl"), "The tests on a cluster need kubectl."
    return Cluster(registry, request.getfixturevalue("image"), tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(whole_cluster):
    """Gives the cluster, and fails a test that leaves a pod there."""
    yield whole_cluster
    left = [pod["metadata"]["name"] for pod in whole_cluster.pods()]
    if left:
        whole_cluster.delete(*left)
    assert left == []


@pytest.fixture
def api(tmp_path, monkeypatch):
    with contextlib.closing(ApiServer()) as server:
        (tmp_path / "kubeconfig").write_text(json.dumps(server.kubeconfig()))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        monkeypatch.setenv("CONCH_EVAL_POD_WAIT", "0.3")
        monkeypatch.setattr(pod_module, "NEWS_SECONDS", 0.5)
        yield server


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Gives a registry, on a machine with no Docker engine and no `docker login`."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    with contextlib.closing(Registry()) as server:
        yield server
