import json
import socket

import pytest
from typer.testing import CliRunner

from harness.audit.audit import ProbeResult
from harness.audit.probes import PROBES
from harness.audit.probes.environment import PROBES as ENVIRONMENT_PROBES
from harness.audit.table import print_table
from harness.cli import app
from harness.cli.progress import plain_console
from tests.support import conch_eval, first_example

KEY = "sk-the-users-own-0123456789"


@pytest.mark.container
def test_every_probe_is_green(tmp_path, image):
    (tmp_path / "keys").write_text(f"OPENAI_API_KEY={KEY}\n")
    (audit,) = first_example("security.md")
    done = conch_eval(*audit, "--json", "--env-file", "keys", "--runtime", "io.containerd.runc.v2", cwd=tmp_path)
    audit = json.loads(done.stdout)
    assert [probe for probe in audit["probes"] if not probe["green"]] == []
    assert [probe["probe"] for probe in audit["probes"]] == [probe.name for probe in (*PROBES, *ENVIRONMENT_PROBES)]
    assert (done.returncode, audit["green"], audit["image"]) == (0, True, image)
    assert "the planted key or yours" in done.stdout
    assert KEY not in done.said
    assert [path.name for path in tmp_path.iterdir()] == ["keys"]


@pytest.mark.container
def test_a_red_probe_is_exit_1(monkeypatch, image):
    monkeypatch.setattr("harness.audit.probes.PROBES", [probe for probe in PROBES if probe.name == "file-size"])
    monkeypatch.setattr("harness.sandbox.docker.config.MAX_FILE_BYTES", 1 << 30)
    done = CliRunner().invoke(app, ["audit", "--image", image])
    assert done.exit_code == 1
    assert "Red: file-size." in done.stdout


def test_no_engine_is_exit_3(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = conch_eval("audit", cwd=tmp_path, env={"DOCKER_HOST": f"tcp://127.0.0.1:{silent.getsockname()[1]}"})
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.startswith("No Docker engine answers")


def test_the_table_shows_what_was_seen_as_text(capsys):
    print_table(
        [ProbeResult(probe="routes", claim="No route", green=False, seen="[bold]eth0 :smile:")], plain_console()
    )
    assert capsys.readouterr().out.splitlines()[1].split() == ["red", "routes", "No", "route", "[bold]eth0", ":smile:"]
