"""Whole commands on a real cluster. `make test-cluster` runs these, and proofs.py has the long ones."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness.store.layout import load_record
from tests.attempt import test_agents
from tests.attempt.environment import test_terminal_tasks
from tests.sandbox.kubernetes.real import NAMESPACE, Cable, kubectl, wait_until
from tests.support import ROOT, command_environment, conch_eval, files_of, latest, write_suite

HELLO = """
from harness import *
script = lambda random: Script(turns=[Say(text="Hi")], tools=[])
TASK = Task(id="hello", summary="", script=script, check=lambda record: None)
"""


def no_engine(tmp_path):
    return {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}


@pytest.fixture
def held(tmp_path, provider):
    """A model that answers a run's first cell, and holds the others' requests until `release` is set."""
    release = threading.Event()

    def hold(request):
        if len(server.chats) > 1:
            release.wait(600)

    server = provider("deepseek", intercept=hold)
    server.release = release
    suite = write_suite(tmp_path / "suite", tasks={"hello": HELLO})
    server.run = ["run", "--suite", suite, "--models", "deepseek:fake", "--trials", 3]
    yield server
    release.set()


def causes(run):
    return sorted([attempt.cause for attempt in cell.attempts] for cell in run.cells)


def test_the_guides_example_works_and_its_cell_is_reproduced_on_docker(cluster, tmp_path):
    example = re.search(r"```sh\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)[1]
    script = example.replace("registry.example.com/evals", cluster.registry)
    env = command_environment(cluster.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "An init container deletes each pod's network." in done.stdout
    assert "No departure from the record." in done.stdout and "not the recorded one" not in done.stdout
    run = latest(tmp_path)
    assert [(cell.status, cell.image) for cell in run.cells] == [("pass", cluster.image)]
    assert re.fullmatch(rf"{cluster.registry}/conch-eval@sha256:[0-9a-f]{{64}}", run.pushed_image)


def test_a_cell_from_docker_is_reproduced_on_the_cluster_with_no_engine(cluster, tmp_path):
    suite = write_suite(tmp_path / "suite", tasks={"hello": HELLO})
    conch_eval("run", "--suite", suite, "--models", "idle", cwd=tmp_path)
    pushed = conch_eval("build", "--run", "latest", "--registry", cluster.registry, cwd=tmp_path)
    again = conch_eval("build", "--run", "latest", "--registry", cluster.registry, cwd=tmp_path)
    assert (again.stdout, "Pushing" in again.said) == (pushed.stdout, False)
    assert latest(tmp_path).cluster is None

    done = cluster.conch_eval("repro", "idle.hello.1", cwd=tmp_path, env=no_engine(tmp_path))
    assert (done.returncode, "No departure from the record." in done.stdout) == (0, True), done.said


def test_a_killed_controllers_pods_end_and_its_run_is_resumed_with_no_engine(cluster, tmp_path, held):
    with cluster.started(*held.run, cwd=tmp_path, env=held.env) as controller:
        wait_until(lambda: len(held.chats) == 3 and len(cluster.pods()) == 2)
        wait_until(lambda: any("passed" in path.read_text() for path in tmp_path.glob(".evals/runs/*/*.jsonl")))
        pods = cluster.pods()
        assert held.key not in json.dumps(pods) and not any("env" in one for one in pods[0]["spec"]["containers"])
        assert "Leftover pods removed: 0" in cluster.conch_eval("clean", cwd=tmp_path).stdout
        controller.kill()
    wait_until(lambda: [pod["status"]["phase"] for pod in cluster.pods()] == ["Succeeded"] * 2)
    assert kubectl("logs", "-n", NAMESPACE, pods[0]["metadata"]["name"], "--all-containers") == ""

    held.release.set()
    done = conch_eval("run", "--resume", cwd=tmp_path, env=held.env | cluster.env | no_engine(tmp_path))
    assert done.returncode == 0, done.said
    assert causes(latest(tmp_path)) == [["interrupted", "passed"], ["interrupted", "passed"], ["passed"]]


def test_a_run_whose_pods_are_deleted_or_evicted_measures_every_cell_once(cluster, tmp_path, held):
    with cluster.started(*held.run, cwd=tmp_path, env=held.env) as controller:
        wait_until(lambda: len(held.chats) == 3 and len(cluster.pods()) == 2)
        deleted, evicted = (pod["metadata"]["name"] for pod in cluster.pods())
        cluster.delete(deleted)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}}
        kubectl("create", "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{evicted}/eviction", "-f", "-", given=eviction)
        wait_until(lambda: len(held.chats) == 5)
        held.release.set()
        assert controller.wait(600) == 0
    assert causes(latest(tmp_path)) == [["passed"], ["pod-lost", "passed"], ["pod-lost", "passed"]]


def test_a_run_outlasts_an_api_server_that_drops_every_connection(cluster, tmp_path, held):
    with (
        contextlib.closing(Cable(cluster.server)) as cable,
        cluster.started(*held.run[:-1], 2, cwd=tmp_path, env=held.env | cluster.env_for(cable.server)) as controller,
    ):
        wait_until(lambda: len(held.chats) == 2 and len(cluster.pods()) == 1)
        cable.unplug(refusals=3)
        wait_until(lambda: len(held.chats) == 3)
        held.release.set()
        assert (controller.wait(600), cable.refusals_left) == (0, 0)
    assert causes(latest(tmp_path)) == [["passed"], ["stream-dropped", "passed"]]


def test_with_the_network_left_on_no_model_is_called(cluster, tmp_path, held):
    ordinary = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "ordinary"}}
    kubectl("apply", "-f", "-", given=ordinary | {"handler": "runc"})
    with cluster.namespace("conch-eval-restricted", "restricted") as namespace:
        run = [*held.run, "--namespace", namespace]
        refused = cluster.conch_eval(*run, cwd=tmp_path, env=held.env)
        assert (refused.returncode, list(tmp_path.glob(".evals/runs/*"))) == (3, [])
        assert "PodSecurity" in refused.stderr and "Ask the cluster's administrator" in refused.stderr

        # This class is admitted, and leaves the pod its network.
        stopped = cluster.conch_eval(*run, "--runtime", "ordinary", cwd=tmp_path, env=held.env)
    assert (stopped.returncode, held.chats) == (3, [])
    assert "has a network (eth0), so nothing was run in it. Ask the cluster's administrator" in latest(tmp_path).partial
    assert [cell.cause for cell in latest(tmp_path).cells] == ["network-on", "run-stopped", "run-stopped"]


def test_an_agent_shares_only_the_loopback_and_the_workspace(cluster, tmp_path):
    code = test_agents.PRELUDE + test_agents.NOSY.replace(
        "answer(seen)", "answer(seen | {'owner': os.stat('/workspace').st_uid})"
    )
    row = f'Model("a", "openai", ["m"], agent=Agent("{cluster.image}", ["python", "-c", {code!r}]))'
    task = test_agents.TASK.format(site=["python", "-m", "fixtures.site.form"])
    suite = write_suite(tmp_path / "suite", row, {"two": task})
    done = cluster.conch_eval("run", "--suite", suite, "--models", "idle@a", cwd=tmp_path)
    seen = json.loads(load_record(files_of(tmp_path, latest(tmp_path).cells[0])).answer or done.said)
    del seen["history"], seen["link"]
    assert seen == {
        **{"shared": "shared", "records": [], "drivers": [], "interfaces": ["lo"], "site": 403, "fetched": "HTTP 200"},
        **{"status": ["10001", "0000000000000000", "1"], "owner": 10001},
    }


def test_an_environment_behaves_as_on_docker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(test_terminal_tasks, "conch_eval", cluster.conch_eval)
    test_terminal_tasks.test_the_tools_act_in_the_environment(tmp_path)
    assert latest(tmp_path).cells[0].environment_image in latest(tmp_path).pushed_images
