"""Proves each folder of examples/ in real cells. `make test-examples` runs this file."""

import pytest

from tests.suite.loaders.harbor.folders import write_task
from tests.support import ROOT, conch_eval, latest

pytestmark = pytest.mark.example

# Each of these reaches a server that must be started first, which tests/gateway/hosts/test_examples.py does.
NEED_A_SERVER = ("fetch-server", "remote-server")
EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/tasks") if path.parent.name not in NEED_A_SERVER)


@pytest.mark.container
@pytest.mark.parametrize("name", [*EXAMPLES, "terminal"])
def test_an_example_passes_verify(name, tmp_path):
    done = conch_eval("verify", "--suite", ROOT / "examples" / name, cwd=tmp_path)
    assert done.returncode == 0 and "Verified." in done.stdout, done.said


INSTALLERS = {
    "apt": "rm /etc/apt/sources.list.d/*; echo 'deb http://apt.invalid/ a b' > /etc/apt/sources.list; apt-get update",
    "curl": "curl --silent --show-error --location https://curl.invalid/install.sh | sh",
    "pip": "pip download --retries 0 --index-url https://pip.invalid/simple pytest",
}


@pytest.mark.container
def test_a_verifier_that_cannot_install_its_packages_gives_an_error(tmp_path):
    dockerfile = (
        "ARG BASE\nFROM ${BASE}\nRUN apt-get update && apt-get install --yes --no-install-recommends curl python3-pip\n"
    )
    for name, command in INSTALLERS.items():
        test = f"{command}\necho 0 > /logs/verifier/reward.txt"
        write_task(tmp_path / "set" / name, {"environment/Dockerfile": dockerfile, "tests/test.sh": test})
    done = conch_eval("run", "--suite", tmp_path / "set", "--models", "idle", cwd=tmp_path)
    assert [cell.task for cell in latest(tmp_path).cells] == list(INSTALLERS)
    for cell in latest(tmp_path).cells:
        assert cell.status == "error" and f"--allow-hosts {cell.task}.invalid " in cell.reason, done.said
