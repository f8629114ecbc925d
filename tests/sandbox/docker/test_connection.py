"""Finding the engine, pulling from a registry, and the limits that an engine lacks."""

import base64
import json
import sys

import pytest

from harness.errors import SetupError
from harness.images.base import base_image
from harness.sandbox.backend import ContainerSpec
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.engine import DockerEngine
from harness.sandbox.docker.ssh import ssh_command
from tests.support import conch_eval

# Does what `ssh HOST docker system dial-stdio` does, with the mock engine as the far end.
SSH = """#!{python}
import os, socket, threading
engine = socket.socket(socket.AF_UNIX)
engine.connect({path!r})
def forward():
    while data := os.read(0, 65536):
        engine.sendall(data)
    engine.shutdown(socket.SHUT_WR)
threading.Thread(target=forward, daemon=True).start()
while data := engine.recv(65536):
    os.write(1, data)
"""
DENIED = "toomanyrequests: You have reached your pull rate limit"


def test_no_engine_names_the_endpoint_and_what_chose_it(docker_config, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    with pytest.raises(SetupError, match=f"at unix://{tmp_path}/none.sock, which DOCKER_HOST names"):
        DockerEngine()


def test_a_mistyped_context_is_not_replaced_by_the_default_engine(docker_config, monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "colmia")
    with pytest.raises(SetupError, match="no Docker context 'colmia'"):
        DockerEngine()


def test_an_engine_is_reached_through_ssh(mock_engine, program, monkeypatch):
    program("ssh", SSH.format(python=sys.executable, path=mock_engine.server_address))
    monkeypatch.setenv("DOCKER_HOST", "ssh://me@127.0.0.1")
    assert DockerEngine().info["ServerVersion"] == "29.0.0"


@pytest.mark.parametrize(
    ("endpoint", "said"),
    [
        ("ssh://me@127.0.0.1", r"at ssh://me@127.0.0.1, .*Permission denied \(publickey\)"),
        ("ssh://me:hunter2@127.0.0.1", "at ssh://me@127.0.0.1, .*with no password"),
        ("ssh://127.0.0.1:port", "Port"),
    ],
)
def test_a_failed_ssh_connection_says_why(docker_config, program, monkeypatch, endpoint, said):
    program("ssh", "#!/bin/sh\necho 'Permission denied (publickey).' >&2; exit 255\n")
    monkeypatch.setenv("DOCKER_HOST", endpoint)
    with pytest.raises(SetupError, match=said) as raised:
        DockerEngine()
    assert "hunter2" not in str(raised.value)


def test_no_part_of_an_ssh_endpoint_becomes_an_option_or_a_command():
    assert ssh_command("ssh://me@-box:2222/run/my docker.sock")[6:] == [
        *("-l", "me", "-p", "2222", "--", "-box"),
        *("docker", "--host", "'unix:///run/my docker.sock'", "system", "dial-stdio"),
    ]


@pytest.mark.parametrize(
    "reply", [(500, {"message": DENIED}), (200, {"status": "Pulling"}, {"errorDetail": {"message": DENIED}})]
)
@pytest.mark.parametrize("base", ["", "mine:1"])
def test_a_failed_pull_gives_the_engines_reason(mock_engine, monkeypatch, tmp_path, reply, base):
    mock_engine.replies["/images/create"] = reply
    monkeypatch.setenv("CONCH_EVAL_BASE", base)
    monkeypatch.setenv("PATH", str(tmp_path))  # with no apt-get, there is nothing to fall back to
    with pytest.raises(SetupError, match=f"Cannot pull {base or 'debian:12-slim'}: {DENIED}"):
        base_image(DockerEngine())


def test_a_broken_credential_helper_stops_no_public_pull_and_is_named_for_a_private_one(mock_engine, broken_helper):
    mock_engine.replies |= {"/images/create": (200, {"status": "Done"}), "/images/public/json": (200, {"Id": "it"})}
    assert DockerEngine().pull("public") == "it"
    mock_engine.replies["/images/create"] = (404, {"message": "pull access denied"})
    with pytest.raises(SetupError, match=r"pull access denied.*credential helper failed"):
        DockerEngine().pull("private")


def test_a_working_credential_helper_is_used(mock_engine, docker_config, program):
    (docker_config / "config.json").write_text('{"credHelpers": {"registry.test": "mine"}}')
    program("docker-credential-mine", """#!/bin/sh\necho '{"Username": "me", "Secret": "mine"}'\n""")
    mock_engine.replies |= {"/images/create": (200, {}), "/images/registry.test/a:1/json": (200, {"Id": "it"})}
    DockerEngine().pull("registry.test/a:1")
    (pull,) = mock_engine.asked("/images/create")
    assert json.loads(base64.urlsafe_b64decode(pull.headers["X-Registry-Auth"]))["Password"] == "mine"


@pytest.mark.parametrize(("has_controller", "nano_cpus"), [(True, 2 * 10**9), (False, 0)])
def test_cpu_time_is_limited_only_where_the_engine_can(mock_engine, tmp_path, has_controller, nano_cpus):
    mock_engine.info["CpuCfsQuota"] = has_controller
    backend = DockerBackend(DockerEngine())
    with backend.owning("run", tmp_path / "lock"):
        assert backend.seal.config(ContainerSpec("image"))["HostConfig"]["NanoCpus"] == nano_cpus
    assert backend.info.warnings == ([] if has_controller else ["The engine cannot limit a cell's CPU time."])


def test_doctor_says_which_limits_are_not_enforced(mock_engine, tmp_path):
    mock_engine.info |= {"CpuCfsQuota": False, "PidsLimit": False}
    done = conch_eval("doctor", cwd=tmp_path)
    assert done.returncode == 0
    assert "cannot limit a cell's CPU time" in done.said and "cannot limit a cell's processes" in done.said
    assert "cell's memory" not in done.said
