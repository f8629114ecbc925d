"""Calls git. A folder may be only data, so nothing that its repository's configuration names is ever run."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.contract.results import Revision
from harness.errors import UsageError
from harness.text import one_line

TIMEOUT_SECONDS = 60
_NO_PROGRAMS = ["core.fsmonitor=", f"core.hooksPath={os.devnull}", "log.showSignature=false"]
# A partial clone would fetch what it lacks, through a program that its configuration chooses.
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
_OWN_VARIABLES = ("GIT_CONFIG_", "GIT_CEILING_", "GIT_EXEC_PATH")  # the others, as in a hook, name another repository
# CI checks out a commit, and not its branch. By the variable with that commit, those that may have the branch.
_CI_BRANCHES = {
    "GITHUB_SHA": ["GITHUB_HEAD_REF", "GITHUB_REF_NAME"],
    "CI_COMMIT_SHA": ["CI_COMMIT_REF_NAME"],
    "BUILDKITE_COMMIT": ["BUILDKITE_BRANCH"],
    "CIRCLE_SHA1": ["CIRCLE_BRANCH"],
    "GIT_COMMIT": ["CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"],
}


class GitError(UsageError):
    """Says that git is missing, or what it said when it failed."""


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return the output of a command that only reads. `diff` and `show` also need `--no-ext-diff --no-textconv`."""
    settings = list(_NO_PROGRAMS)
    for name in os.fsdecode(_run(folder, ["config", "--list", "--name-only", "-z"])).split("\0"):
        if name.startswith("filter."):  # no setting turns them all off
            if "=" in name:
                raise GitError(f"The git filter {one_line(name, 80)!r} cannot be turned off. Give it another name.")
            settings.append(f"{name}=")
    return _run(folder, [*(word for setting in settings for word in ("-c", setting)), *arguments], stdin)


def _run(folder: Path, arguments: list[str], stdin: bytes = b"") -> bytes:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_OWN_VARIABLES)
    }
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, input=stdin, env=variables | _VARIABLES, capture_output=True, timeout=TIMEOUT_SECONDS, check=False
        )
    except OSError as error:
        raise GitError(f"Cannot run git: {error.strerror}. Install it, and put it on the PATH.") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git gave no answer in {folder} within {TIMEOUT_SECONDS} seconds.") from None
    if done.returncode:
        raise GitError(one_line(done.stderr.decode(errors="replace"), 600) or f"git failed in {folder}.")
    return done.stdout


def revision_of(folder: Path, out: Path, variables: Mapping[str, str]) -> Revision | None:
    """Return the commit that a suite's folder is checked out from, if it is in one. `out` is the output folder."""
    with suppress(GitError):
        # A folder may lie in a repository and be no part of it, as an installed suite does.
        if git(folder, "ls-tree", "HEAD"):
            commit, branch = git(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split()[:2]
            name = branch.decode(errors="replace").removeprefix("refs/heads/")
            if branch == b"HEAD":
                name = _branch_in_ci(commit.decode(), variables)
            return Revision(commit=commit.decode(), branch=one_line(name) or None, dirty=_is_dirty(folder, out))
    return None


def _branch_in_ci(commit: str, variables: Mapping[str, str]) -> str:
    names = [name for source, names in _CI_BRANCHES.items() if variables.get(source) == commit for name in names]
    return next(filter(None, map(variables.get, names)), "")


def _is_dirty(folder: Path, out: Path) -> bool:
    """Say whether a tracked file was edited, or the suite has a new file that running it did not make."""
    # To look inside a submodule would be to obey that one's configuration.
    if git(folder, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=dirty"):
        return True
    new = git(folder, "ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__")
    paths = (folder.resolve() / os.fsdecode(name) for name in new.split(b"\0") if name)
    results = out.resolve()
    return any(not path.is_relative_to(results) for path in paths)
