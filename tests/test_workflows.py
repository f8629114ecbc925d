"""The evals workflow holds real keys. Its steps are run here in a shell, against stand-in programs."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import yaml

from harness.report.publish import write_reports
from harness.store.layout import Output
from harness.suite.rules import load_rules
from tests.experiments.play import EXPERIMENTS, items_of
from tests.runs import finish, make_run, night

FOLDER = Path(__file__).parents[1] / ".github" / "workflows"
WORKFLOW = yaml.load((FOLDER / "evals.yml").read_text(), yaml.BaseLoader)  # the usual loader reads the key `on` as True
JOBS = list(WORKFLOW["jobs"].values())
STEPS = [step for job in JOBS for step in job["steps"]]
BY_ID = {step["id"]: step for step in STEPS if "id" in step}
STARTER = yaml.load((FOLDER.parents[1] / "starter/.github/workflows/evals.yml").read_text(), yaml.BaseLoader)

needs_jq = pytest.mark.skipif(not shutil.which("jq") and not os.environ.get("CI"), reason="Needs jq on PATH.")


@pytest.mark.parametrize("workflow", [WORKFLOW, STARTER], ids=["ours", "starter"])
def test_keys_come_from_the_environment_and_reach_only_a_step_that_runs_models(workflow):
    """zizmor, in `make lint`, checks the pins, the token's rights and the use of inputs."""
    assert set(workflow["on"]) <= {"schedule", "workflow_dispatch", "push"}
    for job in workflow["jobs"].values():
        assert job["environment"] == "evals"
        assert "secrets." not in json.dumps([workflow.get("env"), job.get("env")])
        for step in job["steps"]:
            if re.search(r"secrets\.\w+ }}", json.dumps(step)):
                assert re.search(r"exec \S*conch-eval (run|experiment) ", step["run"])  # so the signal reaches it
                assert "ANTHROPIC_WORKSPACE_ID" in step["env"]
                # At the job's own limit, nothing would be uploaded.
                assert int(step["timeout-minutes"]) < int(job["timeout-minutes"])


@pytest.fixture
def run_step(tmp_path):
    """Runs a step as the runner does, with programs that only print. Returns its log and its outputs."""
    programs = tmp_path / ".venv" / "bin"
    programs.mkdir(parents=True)
    for name, line in {"conch-eval": 'printf "%s\\n" "$@"', "gh": 'echo "$REPLY"'}.items():
        (programs / name).write_text(f"#!/bin/sh\n{line}\n")
        (programs / name).chmod(0o755)

    def run(step, steps=BY_ID, **variables):
        (tmp_path / "outputs").write_text("")
        files = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
        environment = {"PATH": f"{programs}:{os.environ['PATH']}", **files, **variables}
        log = subprocess.check_output(["bash", "-ec", steps[step]["run"]], cwd=tmp_path, env=environment, text=True)
        return log, dict(line.split("=") for line in (tmp_path / "outputs").read_text().splitlines())

    return run


def test_a_night_runs_every_model_against_the_baseline(run_step, tmp_path):
    Output(tmp_path / "baseline").save(make_run({"a": "P"}))
    log, _ = run_step("evals", GITHUB_EVENT_NAME="schedule", REQUIRE="a,b")
    baseline = f"--baseline={tmp_path}/baseline/latest.json"
    flags = ["--models=all", "--require=a,b", "--seed=0", "--trials=1", "--max-usd=10", baseline]
    assert log.splitlines() == ["run", *flags]


def test_a_push_runs_only_the_smoke_rows(run_step):
    log, _ = run_step("evals", GITHUB_EVENT_NAME="push", REQUIRE="a,b")
    assert log.splitlines() == ["run", "--smoke", "--seed=0", "--trials=1", "--max-usd=10"]


def test_an_input_stays_one_argument(run_step):
    text = 'a --inject-key"; $(echo no) *'
    log, _ = run_step("evals", MODELS=text, TASKS=text, TRIALS=text, BUDGET=text)
    models, *others = (f"--{flag}={text}" for flag in ("models", "trials", "max-usd", "tasks"))
    assert log.splitlines() == ["run", models, "--seed=0", *others]


@needs_jq
def test_the_baseline_is_the_newest_artifact_of_this_repositorys_main(run_step):
    def artifact(day, expired=False, **run):
        run = {"id": day, "head_branch": "main", "repository_id": 1, "head_repository_id": 1, **run}
        return {"created_at": f"2026-01-0{day}T03:00:00Z", "expired": expired, "workflow_run": run}

    unfit = [artifact(3, expired=True), artifact(4, head_branch="other"), artifact(5, head_repository_id=2)]
    pages = [json.dumps({"artifacts": page}) for page in (unfit, [artifact(2), artifact(1)])]
    assert run_step("baseline", REPLY="".join(pages))[1] == {"run": "2"}
    assert run_step("baseline", REPLY=pages[0])[1] == {"run": ""}
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_step("baseline", REPLY=pages[0], GITHUB_EVENT_NAME="schedule")
    assert "has expired" in failure.value.output
    first_night, _ = run_step("baseline", REPLY=json.dumps({"artifacts": unfit[1:]}), GITHUB_EVENT_NAME="schedule")
    assert "::warning::No baseline" in first_night


@needs_jq
@pytest.mark.parametrize(("expired", "found"), [([], ""), ([True], "expired"), ([False, False, True], "1")])
def test_the_starter_tells_a_first_night_from_a_history_that_expired(run_step, expired, found):
    [step] = [step for job in STARTER["jobs"].values() for step in job["steps"] if "baseline" in step.get("name", "")]
    own = {"head_branch": "main", "repository_id": 1, "head_repository_id": 1}
    listed = [{"expired": gone, "workflow_run": own | {"id": number}} for number, gone in enumerate(expired)]
    gh = 'gh() { if [[ $1 == api ]]; then jq -r "$4" <<< "$REPLY"; fi; }\n'
    steps = {"fetch": {"run": f'{gh}{step["run"]}echo "run=$run" >> outputs'}}
    night = partial(run_step, "fetch", steps, REPLY=json.dumps({"artifacts": listed}), GITHUB_REF_NAME="main")
    assert night()[1] == {"run": found}
    with pytest.raises(subprocess.CalledProcessError) if found == "expired" else nullcontext():
        night(GITHUB_EVENT_NAME="schedule")


@needs_jq
@pytest.mark.parametrize(
    ("results", "fields", "full", "baseline", "missed", "warned"),
    [
        ({"a": "P"}, {}, "true", "true", "false", False),
        ({"a": "FE"}, {}, "true", "true", "true", False),
        ({"a": "P"}, {}, "false", "false", "false", False),
        ({"a": "PI"}, {"partial": "interrupted"}, "true", "false", "false", False),
        ({"a": "U", "reference": "P"}, {}, "true", "false", "false", True),
    ],
)
def test_only_a_full_run_that_measured_a_model_is_kept(
    run_step, tmp_path, results, fields, full, baseline, missed, warned
):
    run, output = finish(make_run(results, **fields)), Output(tmp_path / ".evals")
    output.save(run)
    write_reports(run, output)
    log, outputs = run_step("results", FULL=full)
    assert outputs == {"baseline": baseline, "missed": missed}
    assert ("::warning::" in log) == warned
    assert run.id in (tmp_path / "summary").read_text()


@needs_jq
@pytest.mark.parametrize("workflow", [WORKFLOW, STARTER], ids=["ours", "starter"])
def test_images_are_uploaded_only_if_asked_or_for_a_new_regression(run_step, tmp_path, workflow):
    *_, save, _ = workflow["jobs"]["evals"]["steps"]

    def is_saved(run, asked="false"):
        Output(tmp_path / ".evals").save(run)
        log, outputs = run_step("images", {"images": save}, IMAGES=asked)
        assert ("--save" in log) == (outputs["saved"] == "true")
        return "--save" in log

    good = night({"a": "PPPPP"})
    broken = night({"a": "F"}, good, "F" * 20)
    assert not is_saved(good)
    assert is_saved(good, asked="true")
    assert not is_saved(night({"a": "FE"}))  # a weak model misses every night
    assert not is_saved(night({"a": "F"}, good, "P" * 20))  # flaky
    assert is_saved(broken)
    assert not is_saved(night({"a": "F"}, broken, "F" * 20))
    tasks = [f"t{number}" for number in range(10)]
    pooled = night({"a": dict.fromkeys(tasks, "F")}, night({"a": dict.fromkeys(tasks, "PPPPP")}))
    assert is_saved(pooled) and not any(track.since for track in pooled.review.tracks)
    assert not is_saved(night({"a": dict.fromkeys(tasks, "F")}, pooled))
    assert not is_saved(finish(make_run({"a": "U"}, image=None)), asked="true")


MATRIX = WORKFLOW["jobs"]["experiments"]["strategy"]["matrix"]["include"]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_runs_in_both_modes_with_trials_enough_for_each_kind_of_item(run_step, name):
    items = [entry.item for entry in items_of(name).entries.values()]
    modes = [job["mode"] for job in MATRIX if job["name"] == name]
    assert modes == ([""] if all(item.mode for item in items) else ["adaptive", "quick"])
    for mode in modes:
        flags = run_step("experiment", NAME=name, MODE=mode)[0].splitlines()
        assert flags[:-3] == ["experiment", name, *[f"--mode={mode}"] * bool(mode)]
        assert flags[-3:] == ["--models=all", "--trials=7", "--max-usd=10"]
    thresholds = load_rules(FOLDER.parents[1]).thresholds[name]
    needed = {thresholds[rate.name].min_samples for rate in EXPERIMENTS[name].rates}
    kinds = Counter(item.kind for item in items)
    assert needed == {50} and all(7 * kinds[kind] >= 50 for kind in EXPERIMENTS[name].kinds)


@pytest.mark.parametrize(
    ("event", "changed", "has_key", "runs", "warned"),
    [
        ("push", "conch/prompt.py", "true", True, False),
        ("push", "models.py", "true", True, False),
        ("push", "experiments/source_cards.json", "true", True, False),
        ("push", "README.md", "true", False, False),
        ("push", "models.py", "false", False, True),
        ("workflow_dispatch", "README.md", "true", True, False),
        ("workflow_dispatch", "README.md", "false", False, True),
    ],
)
def test_experiments_run_on_demand_or_after_a_change_if_there_is_a_key(
    run_step, tmp_path, event, changed, has_key, runs, warned
):
    assert (FOLDER.parents[1] / changed).exists()
    (tmp_path / changed).parent.mkdir(exist_ok=True)
    (tmp_path / changed).write_text("new")
    commit = "git -c user.name=t -c user.email=t@localhost commit --quiet --allow-empty -m"
    script = f"git init --quiet; {commit} one; git add {changed}; {commit} two"
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True)
    log, outputs = run_step("decide", GITHUB_EVENT_NAME=event, BEFORE="HEAD~1", HAS_KEY=has_key)
    assert (outputs == {"run": "true"}, "::warning::" in log) == (runs, warned)


def test_the_starters_workflow_for_pull_requests_gives_a_fork_no_key():
    text = (FOLDER.parents[1] / "starter/.github/workflows/pull-request.yml").read_text()
    workflow = yaml.load(text, yaml.BaseLoader)
    (job,) = workflow["jobs"].values()
    assert list(workflow["on"]) == ["pull_request"]
    assert "github.event.pull_request.head.repo.full_name == github.repository" in job["if"]
    assert job["environment"] != "evals"  # whose keys are for the default branch alone
    (with_keys,) = [step for step in job["steps"] if "secrets." in json.dumps(step)]
    assert "--against HEAD^1" in with_keys["run"] and job["steps"][0]["with"]["fetch-depth"] == "2"
