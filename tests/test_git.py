"""What a run records of git, and that asking git runs nothing that a repository names."""

import os
import subprocess

import pytest

from harness.git import GitError, git, revision_of
from tests.in_process import LOCKER, run_in_process
from tests.support import write_suite


def plain_git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]
    done = subprocess.run(["git", "-C", folder, *who, *arguments], check=True, capture_output=True, text=True)
    return done.stdout.strip()


@pytest.fixture
def suite(tmp_path):
    folder = write_suite(tmp_path / "repository/evals", tasks={"locker": LOCKER})
    (folder.parent / "app.txt").write_text("one")
    plain_git(folder.parent, "init", "-b", "feature/tone")
    plain_git(folder.parent, "add", ".")
    plain_git(folder.parent, "commit", "-m", "First")
    return folder


def test_a_run_records_its_commit_branch_and_label_and_its_own_files_are_no_edit(suite):
    run_in_process(suite / "results", suite=suite, models=["reference"])
    run = run_in_process(suite / "results", suite=suite, models=["reference"], label=" shorter\nprompt ")
    commit = plain_git(suite, "rev-parse", "HEAD")
    assert run.git.model_dump() == {"commit": commit, "branch": "feature/tone", "dirty": False}
    assert run.label == "shorter prompt"


@pytest.mark.parametrize(("path", "dirty"), [("app.txt", True), ("evals/tasks/new.yaml", True), ("notes.txt", False)])
def test_an_edit_or_a_new_file_of_the_suite_makes_it_dirty(suite, path, dirty):
    (suite.parent / path).write_text("two")
    assert revision_of(suite, suite / ".evals", {}).dirty is dirty


def test_a_detached_head_takes_its_branch_from_ci_only_for_that_commit(suite):
    plain_git(suite, "checkout", "--detach")
    ci = {"GITHUB_SHA": plain_git(suite, "rev-parse", "HEAD"), "GITHUB_HEAD_REF": "", "GITHUB_REF_NAME": "main"}
    cases = [{}, ci, ci | {"GITHUB_HEAD_REF": "fix"}, ci | {"GITHUB_SHA": "0" * 40}]
    assert [revision_of(suite, suite / ".evals", one).branch for one in cases] == [None, "main", "fix", None]


def test_a_folder_that_no_commit_holds_has_no_revision(suite, tmp_path):
    installed = write_suite(suite.parent / "venv/suite", tasks={"locker": LOCKER})
    plain_git(tmp_path, "init", "empty")
    assert [revision_of(one, suite / ".evals", {}) for one in (installed, tmp_path, tmp_path / "empty")] == [None] * 3


def test_a_hook_s_variables_do_not_lead_to_another_repository(suite, monkeypatch):
    monkeypatch.setenv("GIT_INDEX_FILE", str(suite / "other-index"))
    assert not revision_of(suite, suite / ".evals", {}).dirty


def test_without_git_a_run_has_no_revision(suite, monkeypatch):
    monkeypatch.setenv("PATH", str(suite))
    assert revision_of(suite, suite / ".evals", {}) is None
    with pytest.raises(GitError, match="Install it"):
        git(suite, "status")


@pytest.mark.parametrize("setting", ["core.fsmonitor", "filter.Odd.name.clean", "filter.Odd.name.process", "hook"])
def test_nothing_that_the_repository_names_is_run(suite, tmp_path, setting):
    ran, program = tmp_path / "ran", suite.parent / ".git/hooks/post-index-change"
    program = program if setting == "hook" else tmp_path / "program"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\ntouch {ran}\n")
    program.chmod(0o755)
    (suite.parent / ".git/info").mkdir(exist_ok=True)
    (suite.parent / ".git/info/attributes").write_text("* filter=Odd.name\n")
    plain_git(suite, "config", "filter.Odd.name.required", str(setting.startswith("filter")))
    if setting != "hook":
        plain_git(suite, "config", setting, str(program))
    os.utime(suite.parent / "app.txt", (1, 1))  # so that git has to read it

    assert not revision_of(suite, suite / ".evals", {}).dirty
    assert not ran.exists()
    subprocess.run(["git", "-C", suite, "status"], capture_output=True, check=False)
    assert ran.exists()  # positive control
