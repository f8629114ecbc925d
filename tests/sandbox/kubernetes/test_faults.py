"""What the back end makes of each thing that a cluster can do to a pod, against a mock of the API server."""

import asyncio
import base64
import json
import socket
import sys
import tempfile

import pytest
import yaml

from harness import backends
from harness.contract.outcomes import Fault
from harness.errors import SetupError, UsageError
from harness.locks import holding
from harness.sandbox.backend import RUN_LABEL, ContainerSpec, EnvironmentContainerSpec, PushedImage
from harness.sandbox.choice import SandboxChoice, choose_sandbox
from harness.sandbox.kubernetes.backend import AUDIT_RIGHTS, RIGHTS, KubernetesBackend
from tests.sandbox.kubernetes.mocks import SEAL_IMAGE
from tests.support import ROOT, conch_eval, latest

IMAGE = PushedImage(f"registry.test/conch-eval@sha256:{'a' * 64}", "sha256:b", "amd64")
OWN_SEAL_IMAGE = f"registry.test/conch-eval@sha256:{'d' * 64}"
UNSEALED = {"containerStatuses": [{"name": "cell", "state": {"running": {}}}]}


def sealing(status, message=""):
    ended = {"exitCode": status, "message": message}
    return {"initContainerStatuses": [{"name": "seal", "state": {"terminated": ended}}]}


RUNNING = UNSEALED | sealing(0)


def connect(runtime=None):
    backend = KubernetesBackend(None, runtime, lambda _: IMAGE, lambda: OWN_SEAL_IMAGE)
    backend.require_sealed_pods()
    return backend


def outcome_of_a_start(tmp_path, spec=None):
    async def start():
        async with backend.start(spec or ContainerSpec("image")):
            pass

    backend = connect()
    with backend.owning("run", tmp_path / "lock"), pytest.raises(Fault) as raised:
        asyncio.run(start())
    return raised.value.outcome


def in_turn(*statuses):
    """Gives a pod each status in turn, and then keeps the last."""
    left = list(statuses)

    def becomes(pod):
        pod["status"] = left.pop(0) if len(left) > 1 else left[0]
        if "PodScheduled" not in str(pod["status"]):
            pod["spec"]["nodeName"] = "node"

    return becomes


def state(**state):
    return {"containerStatuses": [{"name": "cell", "image": "the-image", "state": state}]}


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "Make way."}]}


UNSCHEDULED = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes: Insufficient cpu."}]}
EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}
OVER_DISK = EVICTED | {"message": "Container environment-0 exceeded its local ephemeral storage limit"}
FAULTS = {
    "pending": ([UNSCHEDULED], "no-room", "resume", "0/3 nodes: Insufficient cpu. Make room"),
    "stuck": ([state(waiting={"reason": "ContainerCreating"})], "no-room", "resume", "ContainerCreating"),
    "pull": ([state(waiting={"reason": "ErrImagePull", "message": "denied"})], "no-image", "resume", "image: denied"),
    "no-shell": ([state(terminated={"exitCode": 128, "message": "no sh"})], "docker-fault", "cell", "no sh. An image"),
    "network": ([sealing(70, "eth0\n")], "network-on", "stop-run", "has a network (eth0)"),
    "not-sealed": ([UNSEALED], "network-on", "stop-run", "left out the pod's init container"),
    "processes": ([sealing(71, "4096\n")], "pod-refused", "resume", "over 4096 processes. Ask"),
    "seal-failed": ([sealing(1, "no python")], "docker-fault", "cell", "could not seal the cell's pod: no python"),
    "rejected": ([{"phase": "Failed", "reason": "OutOfcpu"}], "pod-lost", "cell", "(OutOfcpu)"),
    "evicted": ([RUNNING, RUNNING, EVICTED], "pod-lost", "cell", "evicted: The node was low on resource: memory."),
    "preempted": ([RUNNING, disrupted("PreemptionByScheduler")], "pod-lost", "cell", "was preempted: Make way."),
    "drained": ([RUNNING, disrupted("EvictionByEvictionAPI")], "pod-lost", "cell", "was evicted: Make way."),
    "disk": ([RUNNING, OVER_DISK], "broke-limit", "never", "its limit of 1 MiB (`disk_mb`)"),
    "memory": ([RUNNING, state(terminated={"reason": "OOMKilled"})], "out-of-memory", "never", "limit is 1024 MiB"),
    "dropped": ([RUNNING, state(terminated={"exitCode": 0})], "stream-dropped", "cell", "container not found"),
}


@pytest.mark.parametrize(("statuses", "cause", "retry", "said"), FAULTS.values(), ids=FAULTS)
def test_each_fault_is_an_error_with_its_cause(api, tmp_path, statuses, cause, retry, said):
    api.becomes = in_turn(*statuses)
    environment = EnvironmentContainerSpec("image", {}, 64 << 20, 1, 1 << 20)
    outcome = outcome_of_a_start(tmp_path, ContainerSpec("image", environments=[environment]))
    assert (outcome.cause, outcome.rule.status, outcome.rule.retry) == (cause, "error", retry)
    assert said in outcome.reason
    assert (len(api.created), api.pods) == (1, {})


def refusing_creation(*refusals, then=None):
    left = list(refusals)

    def refuses(method, path, query, headers, body):
        if method == "POST" and path.endswith("/pods") and not query:
            return left.pop(0) if left else then
        return None

    return refuses


def test_a_full_quota_is_waited_for_and_at_last_an_error(api, tmp_path, monkeypatch):
    quota = 403, 'pods "x" is forbidden: exceeded quota: small, used: pods=2, limited: pods=2'
    api.refuses = refusing_creation(then=quota)
    outcome = outcome_of_a_start(tmp_path)
    assert (outcome.cause, "exceeded quota: small" in outcome.reason, api.created) == ("no-room", True, [])

    monkeypatch.setenv("CONCH_EVAL_POD_WAIT", "600")
    api.refuses, api.becomes = refusing_creation(quota), in_turn(UNSCHEDULED, EVICTED)
    assert (outcome_of_a_start(tmp_path).cause, len(api.created)) == ("pod-lost", 1)


def test_a_busy_server_is_asked_again_and_a_dead_one_stops_the_run(api, tmp_path, monkeypatch):
    api.refuses, api.becomes = refusing_creation((503, "starting"), (429, "slow down")), in_turn(EVICTED)
    assert (outcome_of_a_start(tmp_path).cause, len(api.created)) == ("pod-lost", 1)

    monkeypatch.setattr("harness.sandbox.kubernetes.api.OUTAGE_SECONDS", 0.1)
    api.refuses = refusing_creation(then=(503, "etcd is gone"))
    outcome = outcome_of_a_start(tmp_path)
    assert (outcome.cause, outcome.rule.retry, "etcd is gone" in outcome.reason) == ("engine-lost", "stop-run", True)


def test_a_pod_that_admission_refuses_says_why(api, tmp_path):
    api.refuses = refusing_creation(then=(403, "maximum memory usage per Container is 512Mi"))
    outcome = outcome_of_a_start(tmp_path)
    assert (outcome.cause, "per Container is 512Mi" in outcome.reason) == ("pod-refused", True)


def test_a_pod_holds_no_command_and_no_variable_of_the_cell(api, tmp_path):
    api.becomes = in_turn(EVICTED)
    environment = EnvironmentContainerSpec("image", {"TOKEN": "hush"}, 64 << 20, 0.05, 1 << 20)
    beside = {"shared_workspace": True, "sidecar_image": "image", "environments": [environment]}
    outcome_of_a_start(tmp_path, ContainerSpec("image", ["hush"], {"KEY": "hush"}, **beside))
    (pod,) = api.created
    assert "hush" not in json.dumps(pod)
    assert [one["name"] for one in pod["spec"]["containers"]] == ["cell", "agent", "environment-0"]
    assert (pod["metadata"]["labels"], pod["spec"]["automountServiceAccountToken"]) == ({RUN_LABEL: "run"}, False)


def test_a_pod_that_is_lost_twice_is_an_error_that_resume_takes_up(api, registry, tmp_path):
    api.becomes = lambda pod: api.pods.clear()
    image = f"{registry.host}/cell@{registry.add_image()[1]}"
    flags = ["--sandbox", " Kubernetes", "--namespace", "Night ", "--image", image]
    done = conch_eval("run", "--models", "idle", "--tasks", "ask", *flags, cwd=tmp_path)
    (cell,) = latest(tmp_path).cells
    assert (done.returncode, cell.reason) == (3, "The cell's pod was deleted while it was in use."), done.said
    assert [pod["spec"]["containers"][0]["image"] for pod in api.created] == [image] * 2

    asked = []
    api.refuses = lambda method, path, *_: asked.append(path)
    conch_eval("run", "--resume", cwd=tmp_path)
    assert [attempt.cause for attempt in latest(tmp_path).cells[0].attempts] == ["pod-lost"] * 3
    assert "/api/v1/namespaces/night/pods" in asked


def refusing_init_containers(method, path, query, headers, body):
    return (403, "violates PodSecurity") if "NET_ADMIN" in json.dumps(body) else None


def test_where_the_init_container_is_refused_only_a_runtime_class_will_do(api, tmp_path):
    api.refuses = refusing_init_containers
    with pytest.raises(SetupError, match=r"violates PodSecurity. Ask the cluster's administrator .* NET_ADMIN"):
        connect()
    backend = connect("no-network")
    with backend.owning("run", tmp_path / "lock"):
        pod = backend.seal.manifest("pod", ContainerSpec("image"))["spec"]
    (check,) = pod["initContainers"]
    assert (pod["runtimeClassName"], check["securityContext"]["runAsNonRoot"], api.created) == ("no-network", True, [])


def seal_step(tmp_path, spec):
    backend = connect()
    with backend.owning("run", tmp_path / "lock"):
        return backend.seal.manifest("pod", spec)["spec"]["initContainers"][0]


def test_the_seals_image_is_the_administrators_or_our_own_and_never_the_suites(api, tmp_path):
    assert seal_step(tmp_path, ContainerSpec("image"))["image"] == SEAL_IMAGE
    api.settings = None
    assert seal_step(tmp_path, ContainerSpec("image"))["image"] == OWN_SEAL_IMAGE
    api.settings = {}
    with pytest.raises(SetupError, match=f"kubectl patch configmap conch-eval -n evals -p .*{OWN_SEAL_IMAGE}"):
        connect()


def test_only_a_pod_that_runs_the_models_commands_needs_a_limit_on_processes(api, tmp_path):
    environment = EnvironmentContainerSpec("image", {}, 64 << 20, 1, 1 << 20)
    for settings in ({}, {"environments": [environment]}, {"shared_workspace": True}):
        steps = seal_step(tmp_path, ContainerSpec("image", **settings))["args"]
        assert ("require-process-limit" in steps) == bool(settings)


def test_doctor_names_the_rights_that_are_missing(api, tmp_path):
    api.denied = {("delete", ""), ("create", "exec")}
    done = conch_eval("doctor", "--sandbox", "k8s", cwd=tmp_path)
    assert done.returncode == 3
    assert "In the namespace evals, this account lacks the right to delete pods, create pods/exec." in done.stdout


def test_the_role_gives_the_rights_that_are_checked_and_no_more():
    (role,) = (one for one in yaml.safe_load_all((ROOT / "deploy/role.yaml").read_text()) if one["kind"] == "Role")
    given = {rule["resources"][0]: tuple(rule["verbs"]) for rule in role["rules"]}
    assert given == RIGHTS | AUDIT_RIGHTS | {"configmaps": ("get",)}


def test_clean_removes_only_what_dead_runs_left(api, tmp_path):
    here, live, dead = socket.gethostname(), tmp_path / "live", tmp_path / "dead"
    for name, host, lock, phase in [
        ("live", here, live, "Running"),
        ("dead", here, dead, "Running"),
        ("another-hosts", "elsewhere", dead, "Running"),
        ("another-hosts-ended", "elsewhere", dead, "Succeeded"),
        ("only-labelled", None, None, "Succeeded"),
    ]:
        owner = {"conch-eval.host": host, "conch-eval.lock": str(lock)} if host else {}
        metadata = {"name": name, "labels": {RUN_LABEL: "run"}, "annotations": owner}
        api.pods[name] = {"metadata": metadata, "status": {"phase": phase}}
    api.pods["stranger"] = {"metadata": {"name": "stranger", "labels": {}}, "status": {"phase": "Failed"}}
    api.refuses = refusing_init_containers  # which must not keep anyone from cleaning up
    with holding(live):
        done = conch_eval("clean", "--sandbox", "kubernetes", cwd=tmp_path)
    assert (done.stdout, list(api.pods)) == (
        "Leftover pods removed: 2\n",
        ["live", "another-hosts", "only-labelled", "stranger"],
    )


def test_an_expired_token_is_replaced(api, tmp_path):
    backend = connect()
    (tmp_path / "kubeconfig").write_text(json.dumps(api.kubeconfig(token="new")))
    api.refuses = lambda method, path, query, headers, body: headers["authorization"] != "Bearer new" and (401, "old")
    assert backend.remove_abandoned() == 0


@pytest.mark.parametrize("text", ["users:\n- token: hush-hush\n  x: [", "{}", ""])
def test_a_damaged_kubeconfig_is_named_and_not_quoted(api, tmp_path, text):
    (tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(SetupError, match=r"No Kubernetes cluster can be used \(the kubeconfig is") as raised:
        connect()
    assert "hush" not in str(raised.value)


def test_a_missing_kubeconfig_is_named(api, tmp_path):
    (tmp_path / "kubeconfig").unlink()
    with pytest.raises(SetupError, match=r"KUBECONFIG names '.*kubeconfig', which does not exist"):
        connect()


def test_no_copy_of_the_clusters_key_is_left_on_disk(api, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "own.crt").write_text("not a certificate")
    user = {"client-key-data": base64.b64encode(b"hush").decode(), "client-certificate": str(tmp_path / "own.crt")}
    (tmp_path / "kubeconfig").write_text(json.dumps(api.kubeconfig(**user)))
    with pytest.raises(SetupError, match="SSLError"):
        connect()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kubeconfig", "own.crt"]


def test_a_server_that_does_not_answer_is_named(api):
    api.close()
    with pytest.raises(SetupError, match=f"answers at http://{api.host}, which the context 'mock' names"):
        connect()


def test_a_missing_client_says_how_to_install_it(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("harness.sandbox.kubernetes", "kr8s"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "kr8s", None)
    with pytest.raises(SetupError, match=r"needs the package kr8s. .* 'conch-evals\[kubernetes\]'"):
        backends.connect(None, SandboxChoice("kubernetes"))


def test_the_flags_are_read_as_people_type_them():
    chosen = choose_sandbox(" K8s", "Evals ", "HTTPS://Registry.Example.com:5000/team/evals/")
    assert chosen == SandboxChoice("kubernetes", "evals", "registry.example.com:5000/team/evals")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("kubernets", None, None), "Did you mean 'kubernetes'"),
        (("kubernetes", "A/b", None), "--namespace takes letters.* not 'A/b'"),
        (("kubernetes", None, "evals"), "--registry takes HOST/PREFIX"),
        (("kubernetes", None, "me:hush@registry.example.com"), "with no login and no tag.$"),
        ((None, "evals", None), "--namespace is for a cluster. Add --sandbox kubernetes"),
    ],
)
def test_a_wrong_flag_is_named(flags, said):
    with pytest.raises(UsageError, match=said):
        backends.connect(None, choose_sandbox(*flags))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--namespace", "evals"], "--namespace is for a cluster"),
        (["--registry", "127.0.0.1:1/evals"], "--registry is for a cluster"),
        (["--sandbox", "kubernetes", "--inject-key"], "would put a real key in a pod"),
    ],
)
def test_a_dry_run_refuses_the_flags_that_a_run_would(tmp_path, flags, said):
    done = conch_eval("run", "--models", "idle", "--tasks", "ask", "--dry-run", *flags, cwd=tmp_path)
    assert (done.returncode, said in done.stderr) == (2, True), done.said


def test_a_real_key_is_never_put_in_a_pod(api, tmp_path):
    done = conch_eval("run", "--models", "idle", "--sandbox", "kubernetes", "--inject-key", cwd=tmp_path)
    assert (done.returncode, "would put a real key in a pod" in done.stderr) == (2, True)
