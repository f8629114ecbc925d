"""Reads the files and folders of a suite that a script puts in its workspace."""

import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from harness.contract.environment import Environment, Service, Services
from harness.contract.outcomes import Fault
from harness.contract.workspace import FileContent
from harness.paths import inside, is_private

MAX_COPY_BYTES = 256 << 20  # of a task's tests or solution, and of what `after` gets from the model's container
MAX_BYTES = 16 << 20  # as base64, the spec must fit in one frame
MAX_FILES = 5000


@dataclass
class WorkspaceFiles:
    contents: dict[str, FileContent] = field(default_factory=dict)
    executables: list[str] = field(default_factory=list)


def read_files(files: Mapping[str, FileContent], suite_folder: Path, max_bytes: int | None = None) -> WorkspaceFiles:
    """Replace each `Path` by the bytes of its files. Raises `Fault` if one cannot be read, or past the limits."""
    max_bytes = max_bytes or MAX_BYTES
    suite = suite_folder.resolve()
    read = WorkspaceFiles()
    size = count = 0
    for name, content in files.items():
        if not isinstance(content, Path):
            continue
        try:
            for place, path in _files_at(PurePosixPath(name), locate(content, suite), suite):
                status = path.stat()
                size += status.st_size
                count += 1
                _require_limits(size, count, max_bytes)
                read.contents[str(place)] = path.read_bytes()
                if status.st_mode & stat.S_IXUSR:
                    read.executables.append(str(place))
        except OSError as error:
            reason = f"The script's file {error.filename} cannot be read: {error.strerror}."
            raise Fault("task-crash", f"{reason} A Path starts from the suite's folder.") from None

    # Text and bytes come last, so that a script can change one file of a folder.
    for name, content in files.items():
        if isinstance(content, bytes):
            size += len(content)
        if not isinstance(content, Path):
            read.contents[name] = content
    _require_limits(size, count, max_bytes)
    return read


def containers(environment: Environment | None, services: Services) -> list[Environment | Service]:
    """List an environment, then its separate verifier's, and then the services."""
    return [environment, *containers(environment.after.environment, services)] if environment else [*services.values()]


def file_sets(container: Environment | Service) -> list[Mapping[str, FileContent]]:
    """Return the files that it gets at the start, for its tests, and for its solution."""
    if isinstance(container, Service):
        return [container.files]
    return [container.files, container.after.files, container.solution.files if container.solution else {}]


def locate(path: Path, suite: Path) -> Path:
    # `Path(__file__).parent / "data"` starts from the current folder, if that is how the suite was named.
    if not (suite / path).exists() and inside(suite, path.absolute()):
        return path.absolute()
    return suite / path


def _files_at(place: PurePosixPath, path: Path, suite: Path) -> Iterator[tuple[PurePosixPath, Path]]:
    """Yield the place in the workspace, and the path, of a file or of each file below a folder that is not private."""
    real = inside(suite, path)
    if real is None:
        raise Fault("task-crash", f"The script's file {path} leads outside the suite. Copy it into {suite}.")
    if real in (suite, suite / "tasks"):
        raise Fault("task-crash", f"The script's folder {path} would show the model its checks. Use another folder.")
    mode = real.stat().st_mode
    if stat.S_ISREG(mode):
        yield place if place.name else PurePosixPath(path.name), real
    elif stat.S_ISDIR(mode):
        for child in sorted(real.iterdir()):
            # A link does not make a private file public. Only the part of its target that was not named counts.
            target = inside(suite, child) or child
            if any(map(is_private, [child.name, *set(target.parts).difference(real.parts)])):
                continue
            if child.is_symlink() and child.is_dir():  # it could lead back here
                raise Fault("task-crash", f"{child} is a link to a folder. Name that folder in `files` instead.")
            yield from _files_at(place / child.name, child, suite)
    else:
        raise Fault("task-crash", f"The script's file {path} is neither a file nor a folder. Remove it.")


def _require_limits(size: int, count: int, max_bytes: int) -> None:
    if size > max_bytes or count > MAX_FILES:
        limit = f"{max_bytes >> 20} MiB or {MAX_FILES:,} files"
        raise Fault("task-crash", f"The script's files pass the limit of {limit}. Put large data in fixtures/.")
