"""A run says, before it starts, which tasks' tests would need the network."""

import pytest

from harness.plan.downloads import downloads_warning
from harness.suite.load import load_suite
from tests.grants.folders import HARBOR_TASK, write
from tests.support import ROOT, conch_eval


def warning(folder, allowed=()):
    return downloads_warning(load_suite(folder).tasks.values(), folder, allowed)


def test_a_dry_run_warns_and_names_the_flag(tmp_path):
    write(tmp_path / "set/fetches", HARBOR_TASK | {"tests/test.sh": "curl -Ls https://tools.test/install.sh | sh\n"})
    write(tmp_path / "set/plain", HARBOR_TASK)
    said = conch_eval("run", "--suite", "set", "--models", "idle", "--dry-run", cwd=tmp_path).stderr
    assert "The tests of 1 task install or download something: fetches." in said
    assert "--allow-hosts tools.test" in said
    assert warning(tmp_path / "set", ["tools.test"]) is None


@pytest.mark.parametrize(
    "script",
    [
        "apt-get update && apt-get install -y curl",
        "DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 install jq",
        "python3 -m pip install -q pytest",
        "cd /app; /opt/venv/bin/pip3 \\\n  install pytest",
        "uvx \\\n --with pytest pytest",
        "uv pip install pytest",
        "uv run --python 3.12 --with pytest pytest",
        "if ! command -v jq; then apk add jq; fi",
        "npm ci",
    ],
)
@pytest.mark.parametrize(
    "layout",
    [{}, {"task.toml": 'verifier.environment_mode = "separate"', "tests/Dockerfile": "FROM x"}],
    ids=["shared", "separate"],
)
def test_each_installer_is_noticed(tmp_path, script, layout):
    assert "--allow-hosts" in warning(write(tmp_path, HARBOR_TASK | layout | {"tests/test.sh": script}))


@pytest.mark.parametrize(
    "script",
    [
        "# apt-get install jq\npytest  # after pip install pytest",
        'echo "Run pip install pytest first"',
        "pip install --no-index /wheels/a.whl",
        "curl http://127.0.0.1:8080/ http://localhost/ http://api:8000/",
        "apt" + " -a=b" * 190,
        "pip list; go test ./...; npm test",
    ],
)
def test_what_needs_no_host_is_not_warned_of(tmp_path, script):
    assert warning(write(tmp_path, HARBOR_TASK | {"tests/test.sh": script})) is None


def test_the_examples_need_no_host():
    assert warning(ROOT / "examples/terminal") is None
