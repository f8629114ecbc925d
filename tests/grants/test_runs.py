"""A stored run is data. Only the user's own record of it, or today's flags, grant it anything."""

import json
import shutil

import pytest

from harness import backends
from harness.cli.reports import export
from harness.cli.runs import show_plan, verify
from harness.errors import UsageError
from harness.grants import runs
from harness.plan.settings import Settings
from harness.run.repro import ReproRequest, reproduce
from harness.store.layout import Output
from tests.grants.folders import CASE, write
from tests.in_process import LOCKER, InProcessBackend, at_start, engine_lost, run_in_process, solve_locker
from tests.support import conch_eval, write_suite

SECRET = "dummy-0123456789abcdefghij"
HOST = "127.0.0.1:1"


class Engine(InProcessBackend):
    """Keeps what `repro` asks of the engine."""

    def __init__(self):
        self.containers, self.runtimes = [], []
        super().__init__(self.containers.append)

    def connect(self, runtime, *_):
        self.runtimes.append(runtime)
        return self, self

    def has(self, reference):
        return True

    def find_cell_image(self, reference):
        return reference


@pytest.fixture
def repro(tmp_path, monkeypatch):
    def run_again(name, variables=None, live=False, **flags):
        engine = Engine()
        monkeypatch.setattr(backends, "connect", engine.connect)
        reproduce(ReproRequest.find(name, None, Settings(out=tmp_path / "out", **flags), live, None), variables or {})
        return engine

    return run_again


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Makes what follows happen on a machine that has no record of the runs so far."""
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other machine"))


def edit(out, pattern, change):
    for path in out.glob(pattern):
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))


def locker_run(tmp_path, row="", **flags):
    suite = write_suite(tmp_path / "suite", row, tasks={"locker": LOCKER})
    return suite, run_in_process(tmp_path / "out", suite=suite, **{"models": ("reference",)} | flags)


@pytest.mark.parametrize("command", [("repro", "reference.locker.1"), ("recheck",), ("run", "--resume")])
def test_a_suite_that_a_runs_folder_names_is_not_run(tmp_path, command):
    locker_run(tmp_path, trials=2, jobs=1, backend=at_start({2}, engine_lost))
    out, ran = tmp_path / "out", tmp_path / "ran"
    write(out / "suite", {"tasks/x.py": f"open({str(ran)!r}, 'w')"})
    edit(out, "runs/*/start.json", lambda plan: plan.update(suite=str(out / "suite")))
    done = conch_eval(*command, "--out", out, cwd=tmp_path)
    assert (done.returncode, "Give that folder with --suite" in done.said, ran.exists()) == (2, True, False)


def test_the_users_own_run_needs_no_suite_until_its_data_gains_python(tmp_path):
    suite = write(tmp_path / "suite", {"tasks/a.yaml": CASE})
    run = run_in_process(tmp_path / "out", suite=suite, models=("reference",))
    moved = Output(shutil.copytree(tmp_path / "out", tmp_path / "moved"))
    assert runs.stored_suite(moved, run) == suite
    write(suite, {"models.py": ""})
    with pytest.raises(UsageError, match="--suite"):
        runs.stored_suite(moved, run)


def test_a_stored_spec_gets_only_what_todays_flags_grant(tmp_path, repro):
    locker_run(tmp_path)
    asks = {"apps": {"x": {"command": "curl", "args": ["${GITHUB_TOKEN}"]}}, "proxy": {"hosts": [HOST]}}
    edit(tmp_path / "out", "runs/*/*/1/spec.json", lambda spec: spec.update(asks))
    with pytest.raises(UsageError, match=f"add: --allow-env GITHUB_TOKEN --allow-hosts {HOST}"):
        repro("reference.locker.1", {"GITHUB_TOKEN": "dummy"})
    engine = repro("reference.locker.1", {"GITHUB_TOKEN": "dummy"}, allow_env=("GITHUB_TOKEN",), allow_hosts=(HOST,))
    assert engine.containers[0].spec.apps["x"].args == ["dummy"]


def test_the_users_own_cell_gets_what_it_had_until_it_is_edited(tmp_path, repro):
    servers = json.dumps({"mcpServers": {"s": {"command": "x", "env": {"A": "${T}"}, "envFile": "values"}}})
    files = {"mcp.json": servers, "values": "B=b", "tasks/a.yaml": f"apps: [s]\nhosts: [{HOST}]\n" + CASE}
    suite, flags = write(tmp_path / "suite", files), {"allow_env": ("T",), "allow_hosts": (HOST,)}
    run_in_process(tmp_path / "out", suite=suite, models=("reference",), env={"T": SECRET}, **flags)
    assert repro("reference.a.1", {"T": SECRET}).containers[0].spec.apps["s"].env == {"A": SECRET, "B": "b"}
    edit(tmp_path / "out", "latest.json", lambda run: run["cells"][0].update(image="sha256:other"))
    with pytest.raises(UsageError, match=f"--allow-env T --allow-hosts {HOST}"):
        repro("reference.a.1", {"T": SECRET})
    assert repro("reference.a.1", {"T": SECRET}, **flags).containers[0].spec.apps["s"].env == {"A": SECRET}


def test_repro_injects_a_key_only_when_the_flag_is_typed(tmp_path, repro, provider):
    server = provider("deepseek", solve_locker)
    locker_run(tmp_path, "Model('m', 'deepseek', ['fake'])", models=("m",), env=server.env, runtime="mine")
    edit(tmp_path / "out", "latest.json", lambda run: run.update(inject_key=True, runtime="theirs"))
    for typed in (False, True):
        engine = repro("m.locker.1", server.env, live=True, inject_key=typed)
        assert (server.key in engine.containers[0]._variables.values(), engine.runtimes) == (typed, ["mine"])


@pytest.mark.parametrize(
    ("pattern", "change", "problem"),
    [
        ("latest.json", lambda run: run["cells"][0].update(image="conch-eval:latest"), "only by its id"),
        ("latest.json", lambda run: run["cells"][0].update(image=f"{HOST}/x@sha256:{'0' * 64}"), "only by its id"),
        ("runs/*/*/1/spec.json", lambda spec: spec["script"].update(files={"a": {"path": "models.py"}}), "file models"),
    ],
)
def test_a_stored_cell_names_no_tag_and_no_file(tmp_path, repro, pattern, change, problem):
    locker_run(tmp_path)
    edit(tmp_path / "out", pattern, change)
    with pytest.raises(UsageError, match=problem):
        repro("reference.locker.1")


def test_a_stored_run_pulls_only_from_a_registry_that_the_user_names(tmp_path, said):
    _, run = locker_run(tmp_path)
    run.pushed_image = f"{HOST}/evals/x@sha256:{'0' * 64}"
    granted = runs.granted_to(Output(tmp_path / "out"), run.id)
    assert runs.pushed_images(run, granted, f"{HOST}/other", ()) == {}
    assert said[-1].endswith(f"--allow-hosts {HOST}")
    for registry, hosts in ((f"{HOST}/evals", ()), (None, (HOST,))):
        assert runs.pushed_images(run, granted, registry, hosts) == {run.image: run.pushed_image}


def test_a_resume_keeps_the_users_own_grants_and_takes_none_from_another_machine(tmp_path, elsewhere, said):
    flags = {"runtime": "runsc", "inject_key": True, "allow_hosts": (HOST,)}
    suite, first = locker_run(tmp_path, trials=3, jobs=1, backend=at_start({2}, engine_lost), **flags)
    own = run_in_process(tmp_path / "out", resume=True, jobs=1, backend=at_start({2}, engine_lost))
    assert (own.runtime, own.inject_key, own.allow_hosts) == ("runsc", True, [HOST])

    elsewhere()
    edit(tmp_path / "out", "runs/*/start.json", lambda plan: plan.update(local=str(tmp_path)))
    assert runs.with_private_records(tmp_path / "out", first.id, suite).local == suite / "_local"
    engine = Engine()
    run = run_in_process(tmp_path / "out", resume=True, suite=suite, backend=engine)
    assert (run.id, [cell.status for cell in run.cells]) == (first.id, ["pass"] * 3)
    assert (engine.runtimes, run.inject_key, engine.containers[0].spec.proxy) == ([None], False, None)
    assert any(f"without its --runtime runsc, --inject-key, --allow-hosts {HOST}" in line for line in said)


@pytest.mark.parametrize("name", ["runs", "history", "repro", "verify", "atif", "atif/{run}/reference.locker.1"])
def test_nothing_is_written_through_a_link_in_the_output_folder(tmp_path, repro, name):
    suite, run = locker_run(tmp_path)
    out, mine = tmp_path / "out", tmp_path / "mine"
    link = out / name.format(run=run.id)
    shutil.rmtree(link, ignore_errors=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    mine.mkdir()
    link.symlink_to(mine)
    with pytest.raises(UsageError, match="leads outside"):
        if name == "repro":
            repro("reference.locker.1")
        elif name == "verify":
            verify(Settings(suite=suite, out=out))
        elif name.startswith("atif"):
            export(Settings(out=out), "atif")
        else:
            run_in_process(out, suite=suite, models=("reference",))
    assert not list(mine.iterdir())


def test_the_dry_run_of_a_resume_lists_no_finished_cell(tmp_path, capsys):
    locker_run(tmp_path, trials=3, jobs=1, backend=at_start({2}, engine_lost))
    show_plan(Settings(out=tmp_path / "out", resume=True), {})
    said = capsys.readouterr().out
    assert "reference.locker.1" not in said and "Cells that would run: 2." in said


def test_a_resume_writes_through_no_link(tmp_path):
    _, run = locker_run(tmp_path, backend=at_start({1}, engine_lost))
    journal, mine = Output(tmp_path / "out").run_folder(run.id) / "journal.jsonl", tmp_path / "mine"
    mine.write_text("no line break")
    journal.unlink()
    journal.symlink_to(mine)
    with pytest.raises(UsageError, match="leads outside"):
        run_in_process(tmp_path / "out", resume=True)
    assert mine.read_text() == "no line break"
