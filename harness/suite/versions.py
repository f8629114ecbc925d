"""Lays out another version of a suite beside the work tree, and keeps the Python of the two apart."""

import contextlib
import filecmp
import io
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from harness.errors import UsageError
from harness.git import GitError, git
from harness.grants.folders import is_data
from harness.paths import inside
from harness.suite.files import MAX_COPY_BYTES
from harness.suite.loaders.python_files import own_imports
from harness.text import one_line

_LINK, _EXECUTABLE, _SUBMODULE = "120000", "100755", "160000"  # git's modes
_TOOLS_FOLDERS = ("__pycache__", "node_modules", "_local")
_LFS_POINTER = b"version https://git-lfs."


@dataclass(frozen=True)
class Version:
    root: Path
    todays_root: Path  # the repository, or the suite's folder, that `root` is a version of
    commit: str | None = None

    def place_of(self, today: Path) -> Path:
        """Return where this version has one of today's paths, or else that path itself."""
        real, installed = today.resolve(), Path(sys.prefix).resolve()
        if real.is_relative_to(installed) and installed.is_relative_to(self.todays_root):
            return real  # a copied folder may hold a copy of the virtual environment, and a process can have only one
        there = self.root / real.relative_to(self.todays_root) if real.is_relative_to(self.todays_root) else real
        return there if there.exists() else real


def version_at(ref: str, suite: Path, out: Path, scratch: Path) -> Version:
    """Find the version that `--against` names. One from git is written in `scratch`. Raises `UsageError`."""
    suite, given = suite.resolve(), Path(ref)
    if os.path.isdir(given):  # noqa: PTH112 (it never raises)
        with contextlib.suppress(GitError):
            if git(suite, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"):
                raise UsageError(
                    f"--against {ref} is both a folder and a revision. Write ./{ref} for the one, or {ref}~0."
                )
        if given.samefile(suite):
            raise UsageError(f"--against {ref} is the suite itself. Give a git revision, or another version's folder.")
        version = Version(given.resolve(), suite)
    else:
        version = _checked_out(ref, suite, out.resolve(), scratch.resolve())
    if is_data(suite) and not is_data(version.place_of(suite)):
        raise UsageError(
            f"The suite had Python at {ref}, and today's is only data, so that Python is not run. "
            "If you trust it, add a models.py to today's suite. Otherwise give --against a later version."
        )
    return version


def _checked_out(ref: str, suite: Path, out: Path, scratch: Path) -> Version:
    try:
        top = Path(os.fsdecode(git(suite, "rev-parse", "--show-toplevel")).removesuffix("\n")).resolve()
    except GitError as error:
        raise UsageError(
            f"--against {one_line(ref, 100)} is not a folder, and no git repository could be read at {suite}. "
            f"Commit the suite, or give the folder of its other version. ({error})"
        ) from None
    commit, place = _commit(ref, top), suite.relative_to(top)
    if not git(suite, "ls-tree", commit):
        raise UsageError(
            f"The suite was not at {place} in {ref}, so there is nothing to compare with. Leave out --against, "
            "or if it has moved, check out the old one with `git worktree add` and give that folder."
        )
    # Python may read any file of its repository. Data has only its own folder.
    source, root = suite if is_data(suite) else top, scratch / top.name
    _write_tree(commit, source, root / source.relative_to(top), suite)
    _copy_ignored(suite, root / place, out)
    return Version(root, top, commit)


def _commit(ref: str, top: Path) -> str:
    with contextlib.suppress(GitError, ValueError):
        return git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    fix = "Give a branch, a tag or a commit, or a folder. One that is only on the server needs `git fetch` first."
    with contextlib.suppress(GitError, ValueError):
        git(top, "rev-parse", "--verify", "--end-of-options", f"origin/{ref}^{{commit}}")
        raise UsageError(f"This clone has no {ref} of its own. Write --against origin/{ref}.")
    if git(top, "rev-parse", "--is-shallow-repository").strip() == b"true":
        fix = (  # such a clone follows one branch, so making it whole brings no other
            "It is a shallow clone: run `git fetch --unshallow` for an earlier commit, or "
            "`git fetch origin BRANCH:BRANCH` for another branch. On GitHub, give actions/checkout `fetch-depth: 0`."
        )
    raise UsageError(f"--against {one_line(ref, 100)!r} is neither a folder nor a revision of {top}. {fix}")


def _write_tree(commit: str, source: Path, target: Path, suite: Path) -> None:
    """Write a folder as it was. What is unchanged is copied, and so keeps what Git LFS or a submodule put there."""
    changed = set(_listed(source, "diff-index", "--name-only", "--relative", "--ignore-submodules=dirty", commit))
    stored = []
    for entry in _listed(source, "ls-tree", "-r", commit):
        about, _, name = entry.partition("\t")
        mode, _, blob = about.split()
        if name not in changed:
            _copy(source / name, _new_path(target, name))
        elif mode != _SUBMODULE:
            stored.append((name, mode, blob))
        elif (source / name).is_relative_to(suite):
            raise _not_in_git(f"The submodule {source / name}")
    contents = io.BytesIO(git(source, "cat-file", "--batch", stdin="".join(f"{b}\n" for *_, b in stored).encode()))
    for name, mode, _ in stored:
        size = contents.readline().split()[-1]
        content = contents.read(int(size) + 1)[:-1] if size.isdigit() else None
        if content is None or (content.startswith(_LFS_POINTER) and (source / name).is_relative_to(suite)):
            raise _not_in_git(f"The file {source / name}")
        path = _new_path(target, name)
        if mode == _LINK:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(0o755 if mode == _EXECUTABLE else 0o644)


def _not_in_git(what: str) -> UsageError:
    return UsageError(
        f"{what} has changed, and this clone does not hold its old content. "
        "Check out that version with `git worktree add`, and give --against the suite's folder there."
    )


def _copy_ignored(suite: Path, target: Path, out: Path) -> None:
    """Give the old version what git keeps no version of, such as a downloaded table."""
    for name in _listed(suite, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        path = suite / name
        if not (out.is_relative_to(path) or os.path.lexists(target / name) or _is_no_input(path)):
            _copy(path, _new_path(target, name))


def _is_no_input(path: Path) -> bool:
    """Say whether a folder is one that some tool made, or is too large for any cell to be given."""
    if not path.is_dir():
        return False
    if path.name.startswith(".") or path.name in _TOOLS_FOLDERS or (path / "pyvenv.cfg").exists():
        return True
    return any(size > MAX_COPY_BYTES for size in accumulate(file.lstat().st_size for file in path.rglob("*")))


def _listed(folder: Path, command: str, *arguments: str) -> list[str]:
    return [name for name in os.fsdecode(git(folder, command, "-z", *arguments)).split("\0") if name]


def _new_path(target: Path, name: str) -> Path:
    path = inside(target, name)
    if path is None:
        raise UsageError(f"The old version's {one_line(name, 200)!r} leads outside its folder. Give another revision.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _copy(source: Path, target: Path) -> None:
    if source.is_symlink() or source.is_file():
        shutil.copy(source, target, follow_symlinks=False)
    elif source.is_dir():  # a sparse checkout may have neither
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)


@contextlib.contextmanager
def inside_version(version: Version) -> Iterator[None]:
    """Make the block's imports and relative paths lead to that version's files, and put today's back afterwards."""
    search_path, modules = list(sys.path), dict(sys.modules)
    with own_imports(), contextlib.chdir(version.place_of(Path.cwd())):
        try:
            for name in _todays_modules(version):
                del sys.modules[name]
            sys.path[:] = [entry and str(version.place_of(Path(entry))) for entry in sys.path]
            yield
            # An editable install may find its package by a hook, which the search path does not govern.
            for path in _todays_modules(version).values():
                if path.is_file() and not filecmp.cmp(path, version.place_of(path), shallow=False):
                    raise UsageError(
                        f"It imports today's {path}, which has changed. Put that package's parent folder on PYTHONPATH."
                    )
        finally:
            sys.path[:] = search_path
            for name, path in _module_files().items():
                if path.is_relative_to(version.root):
                    del sys.modules[name]
            sys.modules.update(modules)


def _todays_modules(version: Version) -> dict[str, Path]:
    """Find the loaded modules that the version has too. The harness is not among them, even in its own checkout."""
    ours = ("harness", "conch", "__main__")
    found = {}
    for name, path in _module_files().items():
        is_todays = path.is_relative_to(version.todays_root) and not path.is_relative_to(version.root)
        if is_todays and name.partition(".")[0] not in ours and version.place_of(path).is_relative_to(version.root):
            found[name] = path
    return found


def _module_files() -> dict[str, Path]:
    """Return the file of each loaded module, or the folder of a package that has none."""
    files = {}
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        with contextlib.suppress(KeyError, TypeError):  # a namespace's path is worked out from its parent's
            if path := names.get("__file__") or next(iter(names.get("__path__") or ()), None):
                files[name] = Path(os.path.realpath(path))
    return files
