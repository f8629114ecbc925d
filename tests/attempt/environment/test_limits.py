"""What a stranger's task may take: memory, CPUs, disk and hosts."""

import socketserver
import threading
from dataclasses import replace

import pytest

from harness import load_suite
from harness.attempt.environment import limits
from harness.contract.hosts import Destination
from harness.plan.settings import Settings
from harness.run.runner import run_suite
from harness.sandbox.backend import EngineInfo
from harness.store.layout import load_record
from tests.in_process import Listener
from tests.suite.loaders.harbor.folders import write_task
from tests.support import conch_eval, files_of, latest

GREEDY = "environment = {memory_mb = 9999999, cpus = 999, storage_mb = 99999999}\n"


def environment_of(folder, settings):
    return load_suite(write_task(folder / "a", {"task.toml": settings})).tasks["a"].environment


def test_a_task_and_its_verifier_get_a_ceiling(tmp_path):
    asked = environment_of(tmp_path, GREEDY + 'verifier.environment_mode = "separate"')
    engine = EngineInfo("", "", None, cpus=8, memory_bytes=16 << 30, warnings=[])
    for info, wanted in [(engine, (8192, 4)), (replace(engine, cpus=0, memory_bytes=0), (16_384, 8))]:
        given = limits.within_ceiling(asked, info)
        for one in (given, given.after.environment):
            assert (one.memory_mb, one.cpus, one.disk_mb) == (*wanted, 51_200)


@pytest.mark.parametrize(
    ("settings", "start", "model", "after"),
    [
        ("", None, None, None),
        ("environment.allow_internet = false", [], [], []),
        ('environment.allow_internet = false\nverifier.network_mode = "public"', [], [], None),
        ('agent = {network_mode = "allowlist", allowed_hosts = ["*.a.test"]}', None, ["*.a.test"], None),
        ('verifier.environment.network_mode = "no-network"', None, None, []),
    ],
)
def test_each_phase_has_its_policy(tmp_path, settings, start, model, after):
    network = environment_of(tmp_path, settings).network
    assert (network.start, network.model, network.after) == (start, model, after)


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [("*.a.test", "b.a.test", "ba.test"), ("A.test", "a.test:81", "b.a.test"), ("127.0.0.0/30", "127.0.0.1", "a.test")],
)
def test_a_pattern_of_a_policy(pattern, inside, outside):
    assert Destination.parse(inside).fits(pattern) and not Destination.parse(outside).fits(pattern)


# Prints the status that the proxy gives for the listener, with the credentials of $http_proxy as a client would.
ASK = r"""
ask() {
  who=${http_proxy#http://}; [[ $who = *@* ]] && who=${who%@*} || who=
  exec 3<>/dev/tcp/127.0.0.1/8403
  printf 'CONNECT HOST HTTP/1.1\r\nHost: x\r\nProxy-Authorization: Basic %s\r\n\r\n' "$(printf %s "$who" | base64)" >&3
  head -c 12 <&3 | tail -c 3; echo
}
"""


@pytest.mark.container
def test_the_verifiers_host_is_not_the_models_nor_its_leftovers(tmp_path):
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{listener.server_address[1]}"
        ask = ASK.replace("HOST", host)
        files = {
            "task.toml": 'environment.allow_internet = false\nverifier.network_mode = "public"',
            "solution/solve.sh": ask + "ask > model; (until [ -e go ]; do sleep 0.1; done; ask > left) &",
            "tests/test.sh": ask + "touch go; until [ -s left ]; do sleep 0.1; done; echo $(cat model left; ask)\n"
            "echo 1 > /logs/verifier/reward.txt",
        }
        task = write_task(tmp_path / "a", files)
        done = conch_eval("run", "--suite", task, "--models", "reference", "--allow-hosts", host, cwd=tmp_path)
        listener.shutdown()
    assert load_record(files_of(tmp_path, latest(tmp_path).cells[0])).after.output == "403 407 200\n", done.said


@pytest.mark.container
def test_no_environment_starts_on_a_nearly_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_FREE_MB", 1 << 40)
    settings = Settings(out=tmp_path / "out", suite=write_task(tmp_path / "a"), models=["idle"])
    (cell,) = run_suite(settings, {}, Listener()).cells
    assert (cell.status, cell.cause) == ("error", "no-room")
