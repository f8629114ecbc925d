"""Data gets a variable or a host only by a flag, and nothing gets a model's key."""

import json

import pytest

from harness.errors import UsageError
from harness.plan.settings import Settings
from harness.run.runner import planning
from harness.variables import escaped, fill, references
from tests.grants.folders import CASE, HARBOR_TASK, write
from tests.in_process import InProcessBackend, run_in_process
from tests.support import conch_eval, logged

SECRET = "dummy-0123456789abcdefghij"
PYTHON = {"models.py": "MODELS = []"}


def with_server(folder, entry, more=None):
    servers = json.dumps({"mcpServers": {"s": entry}})
    return write(folder, {"mcp.json": servers, "tasks/a.yaml": "apps: [s]\n" + CASE} | (more or {}))


def plan(suite, variables, models=("idle",), **flags):
    """Return why each cell is not run, what the run says, and its servers."""
    settings = Settings(suite=suite, out=suite.parent / "out", models=models, **flags)
    with logged() as said, planning(settings, variables) as ready:
        return [cell.unavailable for cell in ready.plan.cells()], "\n".join(said), ready.plan.resolver.apps


@pytest.mark.parametrize("table", ["environment", "verifier"])
def test_a_harbor_task_gets_a_variable_only_by_the_flag(tmp_path, table):
    toml = f'[{table}]\nenv = {{A = "${{AWS_SECRET_ACCESS_KEY}}", B = "${{REGION:-none}}"}}'
    suite = write(tmp_path / "set", HARBOR_TASK | PYTHON | {"task.toml": toml})
    variables, env = {"AWS_SECRET_ACCESS_KEY": SECRET, "REGION": "north"}, {"B": "${REGION:-none}"}
    (skip,), said, apps = plan(suite, variables)
    assert (skip.cause, apps.fill(env)) == ("not-granted", {"B": "none"})
    assert skip.reason.endswith("add: --allow-env AWS_SECRET_ACCESS_KEY")
    assert "add: --allow-env AWS_SECRET_ACCESS_KEY,REGION" in said
    (skip,), said, apps = plan(suite, variables, allow_env=("AWS_SECRET_ACCESS_KEY",))
    assert (skip, apps.value("AWS_SECRET_ACCESS_KEY"), apps.value("REGION")) == (None, SECRET, "")
    assert "AWS_SECRET_ACCESS_KEY (given), REGION (withheld)" in said


@pytest.mark.parametrize("more", [{}, PYTHON])
@pytest.mark.parametrize("variables", [{}, {"TOKEN": ""}])
def test_a_run_that_lost_a_variable_is_not_green(tmp_path, more, variables):
    task = 'environment: {image: box, env: {A: "${TOKEN}"}}\n' + CASE
    suite = write(tmp_path / "suite", {"tasks/a.yaml": task} | more)
    run = run_in_process(tmp_path / "out", suite=suite, models=("idle",), env=variables, allow_env=("TOKEN",))
    assert [(cell.cause, cell.reason) for cell in run.cells] == [
        ("not-granted", "Its environment needs TOKEN. Set it.")
    ]
    assert [gate.name for gate in run.review.gates if gate.state == "failed"] == ["completionRate"]
    assert plan(suite, {"TOKEN": SECRET}, resume=True)[0] == [None]


def test_only_reference_needs_the_solutions_variables(tmp_path):
    files = HARBOR_TASK | {"task.toml": '[solution]\nenv = {A = "${A}"}', "solution/solve.sh": ""}
    (reference, idle), _, _ = plan(write(tmp_path / "set", files), {"A": "a"}, models=("reference", "idle"))
    assert (reference.cause, idle) == ("not-granted", None)


def test_a_remote_server_of_a_yaml_suite_needs_its_host_and_its_token_granted(tmp_path, provider):
    listener = provider("openai")
    host = listener.url.split("/")[2]
    suite = with_server(tmp_path / "suite", {"url": listener.url, "headers": {"Authorization": "Bearer ${TOKEN}"}})
    (tmp_path / "keys").write_text(f"TOKEN={SECRET}\n")
    done = conch_eval("run", "--suite", suite, "--models", "idle", "--env-file", "keys", "--dry-run", cwd=tmp_path)
    assert (
        f"a: It asks for what was not granted. If you trust it, add: --allow-env TOKEN --allow-hosts {host}"
        in done.said
    )
    for flags in ({}, {"allow_env": ("TOKEN",)}, {"allow_hosts": (host,)}):
        backend = InProcessBackend()
        run = run_in_process(
            tmp_path / "out", suite=suite, models=("idle",), env={"TOKEN": SECRET}, backend=backend, **flags
        )
        assert ([cell.cause for cell in run.cells], backend.started, listener.requests) == (["not-granted"], 0, [])
        assert [gate.name for gate in run.review.gates if gate.state == "failed"] == ["completionRate"]
    (skip,), _, apps = plan(suite, {"TOKEN": SECRET}, allow_env=("TOKEN",), allow_hosts=(host,))
    assert (skip, apps.remote("s").headers) == (None, {"Authorization": f"Bearer {SECRET}"})
    (skip,), said, _ = plan(write(suite, PYTHON), {"TOKEN": SECRET})
    assert (skip, "TOKEN (given)" in said, host in said) == (None, True, True)


@pytest.mark.parametrize(
    "entry",
    [{"args": ["${T}"]}, {"env": {"A": "x${env:T}"}}, {"cwd": "${T}"}, {"command": "sh", "args": ["-c", "${env:T}"]}],
)
def test_each_field_of_a_server_needs_the_grant(tmp_path, entry):
    (skip,), _, apps = plan(with_server(tmp_path / "suite", {"command": "x"} | entry), {"T": SECRET})
    assert skip.reason.endswith("--allow-env T")
    with pytest.raises(UsageError, match="--allow-env T"):
        apps.app("s")


def test_a_variant_that_swaps_a_server_needs_what_that_server_asks_for(tmp_path):
    servers = {"s": {"command": "x"}, "other": {"command": "x", "args": ["${T}"]}}
    suite = with_server(tmp_path / "suite", {}, {"mcp.json": json.dumps({"mcpServers": servers})})
    write(tmp_path, {"rows.py": "from harness import *\nVARIANTS = [Variant('v', apps={'s': 'other'})]"})
    (base, variant), _, _ = plan(suite, {"T": SECRET}, models_file=tmp_path / "rows.py")
    assert (base, variant.cause) == (None, "not-granted")


def test_a_task_that_was_skipped_for_a_host_runs_once_a_resume_grants_it(tmp_path):
    suite = write(tmp_path / "suite", {"tasks/a.yaml": "hosts: [127.0.0.1:1]\n" + CASE})
    first = run_in_process(tmp_path / "out", suite=suite, models=("reference",))
    assert first.cells[0].reason.endswith("--allow-hosts 127.0.0.1:1")
    resumed = run_in_process(tmp_path / "out", resume=True, allow_hosts=("127.0.0.1:1",))
    assert (resumed.id, resumed.cells[0].status) == (first.id, "pass")


@pytest.mark.parametrize("python", [True, False])
@pytest.mark.parametrize("name", ["TEAM", "MY_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ALIAS"])
def test_a_models_key_is_never_given(tmp_path, name, python):
    row = "Model('m', 'openai', ['m'], base_url='http://127.0.0.1:1', key_variable='MY_KEY', headers={'a': '${TEAM}'})"
    write(tmp_path, {"rows.py": f"from harness import *\nMODELS = [{row}]"})
    suite = with_server(tmp_path / "suite", {"command": "x", "env": {"A": f"${{{name}:-none}}"}}, python and PYTHON)
    variables = {name: "short"} if name != "ALIAS" else {"ALIAS": f"Bearer {SECRET}", "ANTHROPIC_AUTH_TOKEN": SECRET}
    _, said, apps = plan(suite, variables, allow_env=(name,), models_file=tmp_path / "rows.py")
    assert apps.env("s") == {"A": "none"}
    assert f"{name} (a model's key, so never given)" in said


@pytest.mark.parametrize("typed", ["*", "AWS_*", f"TOKEN={SECRET}"])
def test_allow_env_takes_whole_names(typed):
    with pytest.raises(UsageError, match="whole names") as refused:
        Settings(allow_env=(typed,))
    assert SECRET not in str(refused.value)


def test_one_grammar():
    text = '${A} ${env:A} ${B:-{"x": 1}} $${A} $A ${1}'
    assert fill(text, {"A": "a"}.get) == 'a a {"x": 1} ${A} $A ${1}'
    assert references(text) == [("A", None), ("A", None), ("B", '{"x": 1}')]
    assert fill(text, {"A": "a"}.get, in_shell=True) == text.replace("${env:A}", "a")
    assert fill(escaped(text), {"A": "a"}.get) == text
