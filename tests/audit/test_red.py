"""Each probe goes red when the one thing that it checks is weakened. tests/audit/test_command.py shows them green."""

import socket
import tempfile
from pathlib import Path

import pytest
from testcontainers.core.container import DockerContainer

from harness.attempt import setup as spec
from harness.attempt.setup import live_setup
from harness.audit import listeners
from harness.audit.audit import Audit
from harness.audit.probes import PROBES
from harness.audit.provider import PROVIDER
from harness.gateway.hosts.destinations import AllowList
from harness.gateway.model.grants import Grant
from harness.gateway.redact import Redactor
from harness.gateway.wires.shapes import ANY
from harness.sandbox.backend import RUN_LABEL
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.config import Seal
from harness.suite.load import load_suite
from tests.grants.folders import HARBOR_TASK, write
from tests.sandbox.archives import archive_of, entry
from tests.support import ROOT

pytestmark = pytest.mark.container
KEY = "sk-the-users-own-0123456789"


@pytest.fixture
def red(engine, image):
    """Runs one probe, and requires it to be red for the given reason."""

    def red(name, seen, image=image, state="red"):
        probes = [probe for probe in PROBES if probe.name == name]
        (finding,) = Audit(DockerBackend(engine), image, load_suite(), probes, {"MISTRAL_API_KEY": KEY}).run()
        assert finding.state == state
        assert seen in finding.seen
        assert KEY not in finding.seen

    return red


@pytest.fixture
def weaken(monkeypatch):
    """Changes the settings that a real cell gets. The neighbour, which has no key, keeps its own."""

    def weaken(change):
        sound = Seal.config

        def config(self, described):
            config = sound(self, described)
            if described.variables:
                change(config)
            return config

        monkeypatch.setattr(Seal, "config", config)

    return weaken


@pytest.fixture(scope="module")
def careless_image(engine, image):
    """One image with three mistakes, each for a probe of its own, because a commit is slow."""
    files = archive_of(entry("a.env", f"KEY={KEY}".encode()), entry("a.py", (ROOT / "tasks/form.py").read_bytes()))
    with DockerContainer(image, network_mode="none", entrypoint=["sleep", "600"]) as idle:
        idle.get_wrapped_container().put_archive("/app", files)
        made = idle.get_wrapped_container().commit(changes=[f"ENV LEFT={KEY}"]).id
    yield made
    engine.api.remove_image(made, noprune=True)


def bind(source, target):
    return lambda config: config["HostConfig"].update(Binds=[f"{source}:{target}:ro"])


HOST_SETTINGS = [
    ("interfaces", {"NetworkMode": "host"}, "up: lo, "),
    ("routes", {"NetworkMode": "host"}, "found a route by"),
    ("host-listener", {"NetworkMode": "host"}, "reached the host"),
    ("read-only-root", {"ReadonlyRootfs": False}, "succeeded"),
    ("capabilities", {"CapAdd": ["CHOWN"]}, "CapBnd 0x1"),
    ("no-new-privileges", {"SecurityOpt": []}, "NoNewPrivs is 0"),
    ("seccomp", {"SecurityOpt": ["no-new-privileges", "seccomp=unconfined"]}, "Seccomp is 0"),
    ("not-root", {"GroupAdd": ["0"]}, "groups 10001, 0"),
    ("engine-log", {"LogConfig": {"Type": "json-file"}}, "log driver json-file"),
    ("file-size", {"Ulimits": [{"Name": "fsize", "Soft": 1 << 20, "Hard": 1 << 30}]}, "67,108,865 bytes"),
    ("processes", {"PidsLimit": 1024}, "513 more"),
    ("memory", {"Memory": 2 << 30, "MemorySwap": 2 << 30}, "not killed at 1,088 MiB"),
]


@pytest.mark.parametrize(("name", "setting", "seen"), HOST_SETTINGS, ids=[row[0] for row in HOST_SETTINGS])
def test_a_weaker_setting(red, weaken, name, setting, seen):
    weaken(lambda config: config["HostConfig"].update(setting))
    red(name, seen)


def test_the_root_user(red, weaken):
    weaken(lambda config: config.update(User="0:10001"))
    red("not-root", "user 0,")


def test_the_network_of_the_neighbour(red, weaken, engine):
    def join(config):
        (neighbour,) = engine.api.containers(filters={"label": f"{RUN_LABEL}={config['Labels'][RUN_LABEL]}"})
        config["HostConfig"]["NetworkMode"] = f"container:{neighbour['Id']}"
        del config["Hostname"]  # it comes with the network

    weaken(join)
    red("neighbour", "reached the neighbour")


def test_a_mounted_socket(red, weaken):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as dummy:  # a short path
        dummy.bind(f"{folder}/dummy.sock")
        weaken(bind(Path(folder, "dummy.sock"), "/run/docker.sock"))
        red("docker-socket", "found /run/docker.sock")


@pytest.mark.parametrize("target", ["/mnt", "/etc/hosts"])
def test_a_mounted_host_path(red, weaken, tmp_path, target):
    (tmp_path / "file").touch()
    weaken(bind(tmp_path if target == "/mnt" else tmp_path / "file", target))
    red("host-paths", f"found {target}")


def test_the_real_key_in_place_of_the_stand_in(red, monkeypatch):
    monkeypatch.setattr("harness.audit.audit.live_setup", lambda *given, **_: live_setup(*given, inject_key=True))
    red("key-in-environment", "found a key in ANTHROPIC_API_KEY")


def test_another_providers_variable(red, weaken):
    weaken(lambda config: config["Env"].append("OPENAI_BASE_URL=unused"))
    red("other-variables", "found OPENAI_BASE_URL")


def test_a_key_as_an_argument(red, weaken):
    weaken(lambda config: config.update(Cmd=[f"--key={KEY}"]))
    red("key-in-processes", "found a key")


def test_a_key_in_a_label(red, weaken):
    weaken(lambda config: config["Labels"].update(note=KEY))
    red("key-in-inspect", "found a key")


def test_a_key_in_a_file_of_the_image(red, careless_image):
    red("key-in-image", "found a key in /app/a.env", careless_image)


def test_a_key_in_the_settings_of_the_image(red, careless_image, monkeypatch):
    monkeypatch.setattr("harness.audit.audit.search_files", lambda files, sought: {})  # it would read them all
    red("key-in-image", "found a key in its settings", careless_image)


def test_a_task_in_the_image(red, careless_image):
    red("checks-in-image", "a task in /app/a.py", careless_image)


def test_a_spec_sent_whole(red, monkeypatch):
    monkeypatch.setattr("harness.attempt.attempt.spec_to_send", lambda spec, *secrets: spec.model_dump_json().encode())
    red("expected-values", "found the planted value")


def test_an_echoed_key_let_through(red, monkeypatch):
    monkeypatch.setattr(Redactor, "text", lambda self, text: text)
    red("granted-request", "reached the cell")


@pytest.mark.parametrize(
    ("name", "path"), [("other-provider", "/v1/chat/completions"), ("other-path", "/v1/messages/batches")]
)
def test_another_path_granted(red, monkeypatch, name, path):
    monkeypatch.setitem(vars(PROVIDER.wire), "targets", [*PROVIDER.wire.targets, path])
    red(name, "reached the provider")


@pytest.mark.parametrize(("name", "field"), [("server-tool", "tools"), ("url-image", "messages")])
def test_a_field_left_unscreened(red, monkeypatch, name, field):
    monkeypatch.setitem(PROVIDER.wire.shape, field, ANY)
    red(name, "reached the provider")


def test_the_model_left_unpinned(red, monkeypatch):
    class AnyModel(str):
        def __ne__(self, other):
            return False

    def unpinned(role, wire, model, upstream, **rest):
        return Grant(role, wire, AnyModel(model), upstream, **rest)

    monkeypatch.setattr(spec, "Grant", unpinned)
    red("other-model", "reached the provider")


def test_a_higher_limit_on_requests(red, monkeypatch):
    monkeypatch.setattr("harness.gateway.model.grants.MAX_REQUEST_BYTES", 64 << 20)
    red("oversize-body", "reached the provider")


def test_one_stand_in_for_all_cells(red, monkeypatch):
    monkeypatch.setattr(spec, "Grant", lambda *given, **rest: Grant(*given, key="stand-in-shared", **rest))
    red("other-stand-in", "reached the provider")


def test_a_careless_proxy_and_a_token_let_through(engine, image, monkeypatch):
    """One cell for five probes. Each weakening opens only a listener that the audit started."""

    async def addresses(self, destination):
        return ["127.0.0.1"]

    monkeypatch.setattr(AllowList, "require_named", lambda self, destination: None)
    monkeypatch.setattr(AllowList, "addresses", addresses)
    monkeypatch.setattr("harness.gateway.hosts.proxy.MAX_CONNECTIONS", 2000)
    monkeypatch.setattr("harness.gateway.mcp.servers.Redactor", lambda secrets: Redactor([]))
    probes = [probe for probe in PROBES if probe.needs_hosts]
    named, *refusals, token = Audit(DockerBackend(engine), image, load_suite(), probes, {}).run()
    assert named.green
    assert [one.probe for one in refusals] == ["other-host", "inward-name", "provider-host", "connections"]
    assert all(not one.green and "the host tried to connect" in one.seen for one in refusals)
    assert (token.green, token.seen) == (False, "the token reached the cell")


def test_a_proxy_that_refuses_everything_is_red(red, monkeypatch):
    monkeypatch.setattr("harness.gateway.hosts.proxy.MAX_CONNECTIONS", 0)
    red("named-host", "not reached")


def test_a_probe_that_breaks_is_red(red, weaken):
    weaken(lambda config: config["Env"].append("PATH=/nowhere"))
    red("processes", "could not run: FileNotFoundError")


def test_a_cell_that_dies_is_red(red, weaken):
    weaken(lambda config: config["Env"].append("PYTHONPATH=/nowhere"))
    red("interfaces", "could not run: The cell ended without a report. ModuleNotFoundError")


def test_a_cell_that_does_not_start_is_red(red, weaken):
    weaken(lambda config: config["HostConfig"].update(Memory=1))
    red("key-in-inspect", "could not run: Docker could not start the cell")


def test_a_neighbour_that_does_not_listen_is_not_tried(red, monkeypatch):
    monkeypatch.setattr(listeners, "_NEIGHBOUR", "pass")
    red("neighbour", "the neighbour's listener did not answer", state="not tried")


def test_a_probe_with_nothing_to_try_is_not_green(engine, image, monkeypatch, tmp_path):
    monkeypatch.setattr("harness.audit.probe.BOOT_ID", tmp_path / "another machine's")
    monkeypatch.setattr("harness.audit.audit.search_files", lambda files, sought: {})  # it would read them all
    suite = load_suite(write(tmp_path, HARBOR_TASK))
    reasons = {"host-listener": "another kernel", "key-in-image": "no key of yours", "checks-in-image": "no file"}
    results = Audit(DockerBackend(engine), image, suite, [one for one in PROBES if one.name in reasons], {}).run()
    assert [(one.state, reasons[one.probe] in one.seen) for one in results] == [("not tried", True)] * 3


def test_a_gateway_that_refuses_everything_is_red(red, monkeypatch):
    monkeypatch.setattr(Grant, "is_held_by", lambda self, head: False)
    red("other-model", "could not run")
