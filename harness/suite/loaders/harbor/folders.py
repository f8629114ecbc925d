"""Finds a Harbor set's task folders and reads their files. A task may be a stranger's, so no link may lead out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from harness.errors import UsageError
from harness.paths import inside
from harness.store.files import read_text
from harness.suite.files import MAX_FILES

_SIGNS = ("task.toml", "instruction.md", "tests/test.sh")

IGNORE_FILE = ".harborignore"
MAX_TEXT_BYTES = 1 << 20

_Rules = Sequence[tuple[Path, GitIgnoreSpec]]  # each ignore file's folder and patterns, the outermost first


def task_folders(suite: Path) -> list[Path]:
    """List the suite's own folder if it is a task, or else the tasks that are in it, or else those in its `tasks/`.

    A folder that has a task's other files is listed even with no task.toml, so that the loader can say what it lacks.
    """
    try:
        if (suite / "task.toml").exists():
            return [suite]
        for parent in (suite, suite / "tasks"):
            if folders := [folder for folder in sorted(parent.glob("[!.]*/")) if _looks_like_a_task(folder)]:
                return folders
        return [suite] if _looks_like_a_task(suite) else []
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Make it readable, or move it.") from None


def _looks_like_a_task(folder: Path) -> bool:
    return any((folder / name).exists() for name in _SIGNS)


@dataclass(frozen=True)
class TaskFolder:
    path: Path
    suite: Path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def require(self, name: str, fix: str) -> Path:
        """Return the path of a file that the task must have. Raises `UsageError`, which ends with `fix`."""
        path = self.path / name
        if not self._inside(path).is_file():
            raise UsageError(f"{path} is missing. {fix}")
        return path

    def text(self, name: str, fix: str) -> str:
        """Read a text file that the task must have, without a byte order mark or carriage returns."""
        path = self.require(name, fix)
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UsageError(f"{path} is over {MAX_TEXT_BYTES >> 20} MiB. Move its data to environment/.")
        return read_text(path)

    def build_folder(self, name: str) -> Path:
        """Return a folder that has a Dockerfile, by its path from the suite's."""
        self._inside(self.path / name)
        self.require(f"{name}/Dockerfile", "Add it, or set docker_image in task.toml.")
        return (self.path / name).relative_to(self.suite)

    def files(self, name: str, *, filtered: bool = True) -> dict[str, Path]:
        """List a folder's files by their paths within it, each with its path from the suite's folder.

        If `filtered`, each .harborignore in the folder applies to what is beside and below it.
        """
        top = self.path / name
        found: dict[str, Path] = {}
        for path in self._walk(top, [], filtered) if top.is_dir() else ():
            found[path.relative_to(top).as_posix()] = path.relative_to(self.suite)
            if len(found) > MAX_FILES:
                raise UsageError(f"{top} has over {MAX_FILES:,} files. Pack them in an archive, or in the image.")
        return found

    def _walk(self, folder: Path, rules: _Rules, filtered: bool) -> Iterator[Path]:
        real = self._inside(folder)
        if any(real == parent.resolve() for parent in folder.parents if parent.is_relative_to(self.path)):
            raise UsageError(f"{folder} is a link to a folder that holds it. Remove the link.")
        if filtered and self._inside(folder / IGNORE_FILE).is_file():
            rules = [*rules, (folder, _ignore_patterns(folder / IGNORE_FILE))]
        for path in sorted(folder.iterdir()):
            if filtered and (path.name == IGNORE_FILE or _is_ignored(path, rules)):
                continue
            if path.is_dir():
                yield from self._walk(path, rules, filtered)
            elif self._inside(path).is_file():
                yield path

    def _inside(self, path: Path) -> Path:
        if (real := inside(self.path, path.absolute())) is None:
            raise UsageError(f"{path} is a link that leads out of its task's folder. Put a copy in its place.")
        return real


def _ignore_patterns(path: Path) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(read_text(path).splitlines())
    except ValueError as error:
        raise UsageError(f"{path}: {error}. Write it as in a .gitignore.") from None


def _is_ignored(path: Path, rules: _Rules) -> bool:
    """Let the nearest ignore file that has a matching pattern decide, as git does."""
    for folder, patterns in reversed(rules):
        name = path.relative_to(folder).as_posix() + ("/" if path.is_dir() else "")
        ignored = patterns.check_file(name).include
        if ignored is not None:
            return ignored
    return False
