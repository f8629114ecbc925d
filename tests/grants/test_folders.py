"""A folder that is data runs no Python on the host, and names no file but its own."""

import json
from types import SimpleNamespace

import pytest

from harness.cli import completion
from harness.errors import UsageError
from harness.images.contents import code_files, requirement_files
from harness.suite.load import load_suite
from harness.suite.rules import load_rules
from tests.grants.folders import CASE, HARBOR_TASK, write


@pytest.mark.parametrize("tasks", [".", "one", "tasks/one"])
@pytest.mark.parametrize("python", ["models.py", "tasks/x.py", "tasks/x.PY", "experiments/x.py"])
def test_a_harbor_set_runs_no_python(tmp_path, tasks, python):
    ran = tmp_path / "ran"
    folder = write(tmp_path / "set", {python: f"open({str(ran)!r}, 'w')", "thresholds.json": '{"x": {}}'})
    write(folder / tasks, HARBOR_TASK)
    suite = load_suite(folder)
    context = SimpleNamespace(params={"suite": str(folder)})
    assert (len(suite.tasks), suite.is_data, suite.experiments) == (1, True, {})
    assert "claude" in completion.models(context, "")
    assert completion.experiments(context, "") == []
    with pytest.raises(UsageError, match="Unknown suite 'x'"):
        load_rules(folder)
    assert not ran.exists()


def test_a_harbor_set_adds_nothing_to_the_drivers_image(tmp_path):
    own = {"fixtures/site.py": "", "image/packages.txt": "git", "mcp.json": '{"mcpServers": {"x": {"command": "x"}}}'}
    write(tmp_path / "one", HARBOR_TASK)
    suite = load_suite(write(tmp_path, own))
    assert (code_files(suite), requirement_files(suite)) == (code_files(load_suite()), {})
    assert "x" not in suite.servers
    assert not (suite.image_folder / "image/fragment.Dockerfile").exists()


ELSEWHERE = {"cases.csv": "id,q\na,b\n", "Dockerfile": "FROM x\n", "a.yaml": CASE, "x.json": "{}", "keys": "A=b\n"}
TABLE = "prompt: '{{ q }}'\nexpect: [contains: x]\ncases: %s\n"


@pytest.mark.parametrize(
    ("files", "links"),
    [
        ({"tasks/b.yaml": TABLE % "../../elsewhere/cases.csv"}, {}),
        ({"tasks/b.yaml": TABLE % "../data/cases.csv"}, {"data": "."}),
        ({"tasks/a.yaml": "environment: {path: ../elsewhere}\n" + CASE}, {}),
        ({"tasks/a.yaml": "environment: {path: box}\n" + CASE}, {"box": "."}),
        ({"tasks/a.yaml": "environment: {path: box}\n" + CASE}, {"box/Dockerfile": "Dockerfile"}),
        ({}, {"fixtures": "."}),
        ({}, {"image": "."}),
        ({}, {"image/requirements.txt": "keys"}),
        ({}, {"tasks/b.yaml": "a.yaml"}),
        ({}, {".vscode/mcp.json": "x.json"}),
        ({}, {"thresholds.json": "x.json"}),
    ],
)
def test_data_names_no_file_outside_its_folder(tmp_path, files, links):
    write(tmp_path / "elsewhere", ELSEWHERE)
    folder = write(tmp_path / "suite", {"tasks/a.yaml": CASE} | files)
    for name, target in links.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(tmp_path / "elsewhere" / target)
    with pytest.raises(UsageError, match=f"{folder}/.* leads outside"):
        load_suite(folder)


def test_only_a_suite_with_python_may_have_an_env_file_elsewhere(tmp_path):
    write(tmp_path / "elsewhere", ELSEWHERE)
    servers = json.dumps({"mcpServers": {"s": {"command": "x", "envFile": "../elsewhere/keys"}}})
    folder = write(tmp_path / "suite", {"tasks/a.yaml": CASE, "mcp.json": servers})
    server = load_suite(folder).servers["s"]
    assert (server.app, server.env_file, "elsewhere/keys leads outside" in server.problem) == (None, {}, True)
    assert load_suite(write(folder, {"models.py": "MODELS = []"})).servers["s"].env_file == {"A": "b"}


def test_a_models_file_gives_rows_and_variants_to_any_suite(tmp_path):
    rows = """from pathlib import Path
from harness import *
MODELS = [Model("mine", "openai", ["x"], partner="claude", agent=Agent(Path("agent"), ["run"]))]
VARIANTS = [Variant("brief", system="Be brief.")]
"""
    write(tmp_path, {"rows.py": rows})
    suite = load_suite(write(tmp_path / "set", HARBOR_TASK), tmp_path / "rows.py")
    assert ([row.name for row in suite.matrix], list(suite.variants), suite.is_data) == (["mine"], ["brief"], True)
    assert ("claude" in suite.models, suite.models["mine"].agent.image) == (True, tmp_path / "agent")
    with pytest.raises(UsageError, match=r"--models-file .* is not a file"):
        load_suite(tmp_path / "set", tmp_path / "none.py")
