import json

import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.sandbox.docker.container import DockerContainer
from tests.support import conch_eval, latest

pytestmark = pytest.mark.container
OTHER = "io.containerd.runc.v2"  # every engine has it, and it is not the default's name


def test_a_run_gives_its_cells_the_runtime(monkeypatch, tmp_path):
    used, collect = set(), DockerContainer.read_volume

    async def watching(container):
        used.add(json.loads((await container.inspect()).settings)["HostConfig"]["Runtime"])
        return await collect(container)

    monkeypatch.setattr(DockerContainer, "read_volume", watching)
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(app, ["run", "--models", "reference", "--tasks", "memory", "--runtime", OTHER])
    run = latest(tmp_path)
    assert (used, run.runtime, run.cells[0].status) == ({OTHER}, OTHER, "pass")


@pytest.mark.parametrize("command", [["audit"], ["run", "--models", "idle", "--tasks", "memory"]])
def test_an_unknown_runtime_is_one_line(tmp_path, command):
    done = conch_eval(*command, "--runtime", "absent", cwd=tmp_path)
    assert done.returncode == 3
    assert done.said.startswith("The engine has no runtime 'absent'.")
    assert done.said.count("\n") == 1
