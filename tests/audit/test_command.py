import json
import socket
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from harness.audit.probe import ProbeVerdict, not_tried
from harness.audit.probes import PROBES, agent, environment, grants, service, shared, viewer
from harness.audit.table import print_table
from harness.cli import app
from harness.cli.progress import plain_console
from harness.errors import SetupError
from tests.grants.folders import HARBOR_TASK, write
from tests.support import conch_eval, first_example

KEY = "sk-the-users-own-0123456789"
OTHER_AUDITS = (
    *(f"environment.audit_{kind}" for kind in ("environment", "service", "agent", "shared")),
    "host.audit_host",
)


@pytest.mark.container
def test_every_probe_is_green(tmp_path, image):
    (tmp_path / "keys").write_text(f"OPENAI_API_KEY={KEY}\n")
    (audit,) = first_example("security.md")
    done = conch_eval(*audit, "--json", "--env-file", "keys", "--runtime", "io.containerd.runc.v2", cwd=tmp_path)
    audit = json.loads(done.stdout)
    assert [probe for probe in audit["probes"] if not probe["green"]] == []
    probes = (
        *PROBES,
        *environment.PROBES,
        *service.PROBES,
        *agent.PROBES,
        *shared.PROBES,
        *grants.PROBES,
        *viewer.PROBES,
    )
    assert [probe["probe"] for probe in audit["probes"]] == [probe.name for probe in probes]
    assert (done.returncode, audit["green"], audit["image"]) == (0, True, image)
    assert "the planted key or yours" in done.stdout
    assert KEY not in done.said
    assert [path.name for path in tmp_path.iterdir()] == ["keys"]


@pytest.mark.container
def test_a_red_probe_is_exit_1(monkeypatch, image):
    monkeypatch.setattr("harness.audit.probes.PROBES", [probe for probe in PROBES if probe.name == "file-size"])
    monkeypatch.setattr("harness.sandbox.docker.config.MAX_FILE_BYTES", 1 << 30)
    for name in OTHER_AUDITS:
        monkeypatch.setattr(f"harness.audit.{name}", lambda *_: [])
    done = CliRunner().invoke(app, ["audit", "--image", image])
    assert done.exit_code == 1
    assert "Red: file-size." in done.stdout


def test_a_probe_that_was_not_tried_is_named_and_is_exit_0(monkeypatch):
    info = SimpleNamespace(name="Docker", version="1", runtime=None, warnings=[])
    store = SimpleNamespace(build=lambda suite: "sha256:0")
    monkeypatch.setattr("harness.backends.connect", lambda *_: (SimpleNamespace(info=info), store))
    results = [ProbeVerdict(True, "held").result("a", "A"), not_tried("no key").result("b", "B")]
    monkeypatch.setattr("harness.audit.audit.Audit.run", lambda _: list(results))
    for name in OTHER_AUDITS:
        monkeypatch.setattr(f"harness.audit.{name}", lambda *_: [])
    table, as_json = (CliRunner().invoke(app, ["audit", *flags]) for flags in ([], ["--json"]))
    *_, row, _, last = table.stdout.splitlines()
    assert (" ".join(row.split()), last) == ("not tried b B no key", "1 of 2 probes are green. Not tried: b.")
    said = json.loads(as_json.stdout)
    assert said["probes"][1] == {"probe": "b", "claim": "B", "green": False, "tried": False, "seen": "no key"}
    assert (said["not_tried"], table.exit_code, as_json.exit_code) == (["b"], 0, 0)


def test_a_data_suite_is_loaded_and_built_as_data(monkeypatch, tmp_path):
    def build(suite):
        raise SetupError(f"is_data={suite.is_data}")

    suite = write(tmp_path, HARBOR_TASK | {"models.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    monkeypatch.setattr("harness.backends.connect", lambda *_: (None, SimpleNamespace(build=build)))
    done = CliRunner().invoke(app, ["audit", "--suite", str(suite)])
    assert (str(done.exception), (tmp_path / "ran").exists()) == ("is_data=True", False)


def test_no_engine_is_exit_3(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = conch_eval("audit", cwd=tmp_path, env={"DOCKER_HOST": f"tcp://127.0.0.1:{silent.getsockname()[1]}"})
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.startswith("No Docker engine answers")


def test_the_table_shows_what_was_seen_as_text(capsys):
    print_table([ProbeVerdict(False, "[bold]eth0 :smile:").result("routes", "No route")], plain_console())
    assert capsys.readouterr().out.splitlines()[1].split() == ["red", "routes", "No", "route", "[bold]eth0", ":smile:"]
