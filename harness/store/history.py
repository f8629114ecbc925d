"""Keeps each suite's history in one file of `history/`, and tells which file is a suite's.

The file lists the runs that it has taken in. Any other run file in the folder is taken in when the history is opened,
which is how an older release's folder migrates, and how a `latest.json` that CI has restored is found.
"""

import os
import secrets
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from harness.analysis.regressions.history import History, history_after
from harness.analysis.regressions.joining import join
from harness.contract.results import Run, has_changed
from harness.contract.review import Review
from harness.errors import UsageError
from harness.store.files import replacing
from harness.store.journal import stored_plan
from harness.store.layout import LaterFormatError, Output, load_run
from harness.store.misses import Misses, misses_after
from harness.store.run_file import read_head, read_streamed, write_streamed

MAX_INODES = 50
_RUN_BODY = ("models", "tasks", "cells", "reruns", "review")


class SuiteKey(NamedTuple):
    kind: str  # `tasks`, or an experiment's id
    name: str | None  # the first release noted none
    own: bool  # or else it is the default suite, which is the same wherever it is installed
    folder: Path | None


class HistoryFile(BaseModel):
    format: Literal[1] = 1
    kind: str
    name: str | None
    own: bool
    folder: Path | None = None  # where the suite last was. It is only compared, and nothing is read from there.
    relative: str | None = None  # the same from the output folder, for when the two move together
    inodes: list[str] = []  # of what was in that folder, which tell a move from another suite of its name
    runs: dict[str, datetime | None] = {}  # when each ended, which changes if it is resumed
    merged: dict[str, str] = {}  # the run into which each shard was first merged
    digests: dict[str, str] = {}  # of each task, when it was last run
    borrowed: list[str] = []  # tasks whose history came from a suite of this name, and that this one has not yet run
    misses: Misses | None = None
    review: Review = Review()  # with only the history


class RunFile(NamedTuple):
    head: Run  # with no models, tasks or cells
    path: Path


@dataclass
class SuiteHistory:
    """One suite's history. Until `load`, it knows only where the suite is and which runs are its own."""

    output: Output
    stored: HistoryFile
    path: Path | None = None  # once it is saved
    files: list[RunFile] = field(default_factory=list)  # in the order in which they ended
    copied_from: "SuiteHistory | None" = None
    notice: str | None = None

    @property
    def history(self) -> History:
        return History.of(self.stored.review)

    @property
    def unread(self) -> list[RunFile]:
        known = self.stored.runs
        return [file for file in self.files if file.head.id not in known or _is_later(file.head, known[file.head.id])]

    @property
    def is_homeless(self) -> bool:
        return self.stored.folder is None or not os.path.isdir(self.stored.folder)  # noqa: PTH112 (it never raises)

    def runs(self, shards: Container[tuple[int, int] | None] | None = None, *, edits: bool = False) -> Iterator[Run]:
        """Read its runs, from the last that ended. With `shards` only those count, where `None` is a whole run.

        Those with `--against` are of an edit that may never be merged, so they count only with `edits`.
        """
        for head, path in reversed(self.files):
            if (shards is None or head.shard in shards) and (edits or not head.against):
                with suppress(UsageError):
                    yield load_run(path)

    def load(self, *, strict: bool = False) -> None:
        """Read the history, and take in the runs that it lacks. With `strict`, the last of them must be readable."""
        if self.path:
            self.stored = _read_history(self.path, whole=True)
        for file in self.unread:
            try:
                run = load_run(file.path)
            except UsageError as error:
                if strict and file is self.files[-1]:
                    raise _unreadable_baseline(error) from None
                continue
            last = run.id if all(_is_later(run, time) for time in self.stored.runs.values()) else None
            self.add(run, self.history if run.shard else join(self.history, history_after(run), last))

    def add(self, run: Run, history: History) -> None:
        """Note a run, and the history that includes it. A shard counts only once it is merged."""
        stored = self.stored
        stored.runs[run.id] = run.finished
        if run.against:  # it only hands on the history that it found
            stored.review = history.stored_in(Review())
            return
        stored.digests |= {task.id: task.digest for task in run.tasks}
        if run.shard:
            return
        shards = run.shards
        if run.id.endswith("-merged") and not shards:  # release 0.1 did not list them
            shards = [head.id for head, _ in self.files if head.shard and head.id < run.id]
        stored.merged = dict.fromkeys(shards, run.id) | stored.merged
        stored.misses = misses_after(stored.misses, run)
        if not run.by_rates_alone:
            stored.review = history.stored_in(Review())

    def save(self) -> None:
        if self.copied_from and self.copied_from.path is None:  # or its runs would seem to be this one's alone
            self.copied_from.save()
        path = self.path or self.output.root / "history" / f"{secrets.token_hex(6)}.json"
        with replacing(path) as file:
            write_streamed(self.stored, file)
        self.path = path


def all_histories(output: Output) -> tuple[list[SuiteHistory], dict[Path, UsageError]]:
    """Return every suite's history, not yet loaded, and the run files that are in none and cannot be read."""
    paths = sorted(output.root.glob("history/[!.]*.json"))
    histories = [SuiteHistory(output, _read_history(path, whole=False), path) for path in paths]
    files, damaged = _run_files(output)
    for file in files:
        owners = [history for history in histories if file.head.id in history.stored.runs]
        for history in owners or [_owner_of(file, histories, output)]:
            history.files.append(file)
    known = {run_id for history in histories for run_id in history.stored.runs}
    return histories, {path: error for path, error in damaged.items() if path.stem not in known}


def open_history(
    output: Output, key: SuiteKey, digests: Mapping[str, str] | None = None, *, strict: bool = False
) -> SuiteHistory:
    """Load a suite's history, or start one. `digests` are those of the tasks that are to be run, by id.

    With `strict`, raises `UsageError` if a run that cannot be read may be the suite's last, since passing over it
    would silently forget a standing regression.
    """
    key = key._replace(folder=key.folder.resolve() if key.folder and key.own else None)
    histories, damaged = all_histories(output)
    histories = [one for one in histories if (one.stored.kind, one.stored.own) == (key.kind, key.own)]
    relative = os.path.relpath(key.folder, output.root.resolve()) if key.folder else None
    here = [one for one in histories if key.folder and one.stored.folder == key.folder]
    here += [one for one in histories if relative and one.stored.relative == relative]
    if here:
        history = here[0]
        history.load(strict=strict)
    else:
        history = _from_elsewhere(output, key, histories, digests or {}, strict)
    history.stored.name, history.stored.folder = key.name or history.stored.name, key.folder
    history.stored.relative, history.stored.inodes = relative, _inodes(key.folder)
    _return_borrowed(history, digests or {})

    newest = max(history.stored.runs, default="")
    for path, error in damaged.items() if strict else ():
        if isinstance(error, LaterFormatError):
            raise error
        if not newest or (path != output.latest and path.stem > newest):
            raise _unreadable_baseline(error)
    return history


def _from_elsewhere(
    output: Output, key: SuiteKey, histories: list[SuiteHistory], digests: Mapping[str, str], strict: bool
) -> SuiteHistory:
    """Find the history of a suite that is in a new place. One that moved takes its own, and a clone gets a copy."""
    candidates, inodes = [], set(_inodes(key.folder))
    for history in histories:
        has_its_name = _is_same_name(history.stored.name, key.name)
        if has_its_name or (history.stored.folder and history.is_homeless):
            history.load(strict=strict and has_its_name)
            known = history.stored.digests
            alike = sum(known.get(task) == digest for task, digest in digests.items())
            was_moved = history.is_homeless and not inodes.isdisjoint(history.stored.inodes)
            if has_its_name or was_moved or alike > len(digests) / 2:
                newest = max(history.stored.runs, default="")
                candidates.append(((was_moved, alike, history.is_homeless, newest), history))
    new = SuiteHistory(output, HistoryFile(kind=key.kind, name=key.name, own=key.own))
    if not candidates:
        return new
    (was_moved, *_), best = max(candidates, key=lambda candidate: candidate[0])
    known = best.stored.digests
    unedited = [task for task, digest in digests.items() if task in known and not has_changed(known[task], digest)]
    # That its folder is gone shows no move. A fresh checkout has new inodes, but most of the same tasks.
    if was_moved or best.stored.folder is None or (best.is_homeless and len(unedited) > len(known) / 2):
        return best
    if digests and not unedited:
        new.notice = _kept_apart(best.stored.folder, "this one")
        return new
    copy = best.stored.model_copy(deep=True, update={"borrowed": list(known)})
    return SuiteHistory(output, copy, files=list(best.files), copied_from=best)


def _inodes(folder: Path | None) -> list[str]:
    """Identify a folder's entries in a way that survives a move. A freed inode is soon reused, hence the time."""
    found = []
    with suppress(OSError):
        for path in sorted(folder.iterdir())[:MAX_INODES] if folder else ():
            status = path.lstat()
            found.append(f"{status.st_ino}:{status.st_mtime_ns}:{status.st_size}")
    return found


def _return_borrowed(history: SuiteHistory, digests: Mapping[str, str]) -> None:
    """Forget what a copy knows of tasks that turn out to be other tasks, since it may be of another suite."""
    stored = history.stored
    others = {task for task in stored.borrowed if has_changed(stored.digests.get(task), digests.get(task))}
    stored.borrowed = [task for task in stored.borrowed if task not in digests]
    if others:
        kept = [track for track in stored.review.tracks if track.task not in others]
        stored.review = Review(tracks=kept, accepted_since=stored.review.accepted_since)
        source = history.copied_from.stored.folder if history.copied_from else "another folder"
        history.notice = _kept_apart(source, "each task that differs")


def _kept_apart(folder: object, what: str) -> str:
    return (
        f"A suite of the same name in {folder} has other tasks, so {what} starts a history of its own. "
        "If they are one suite, give its last run with --baseline FILE once."
    )


def _owner_of(file: RunFile, histories: list[SuiteHistory], output: Output) -> SuiteHistory:
    """Find the history for a run that none lists, by its suite's name and the folder in its plan. May add one."""
    run = file.head
    plan = stored_plan(output, run.id)
    folder = Path(plan.suite) if plan and plan.suite else None
    new = SuiteHistory(output, HistoryFile(kind=run.suite, name=run.suite_name, own=run.own_suite, folder=folder))
    alike = []
    for history in histories:
        stored = history.stored
        if (stored.kind, stored.own) == (run.suite, run.own_suite) and _is_same_name(stored.name, run.suite_name):
            alike.append(history)
    found = [history for history in alike if folder and history.stored.folder == folder]
    found += [history for history in reversed(alike) if None in (folder, history.stored.folder)]
    if not found and (gone := [history for history in alike if history.is_homeless or new.is_homeless]):
        found = _compared_with(file, gone)
    if not found:
        histories.append(new)
        return new
    stored = found[0].stored
    stored.name = stored.name or run.suite_name
    if found[0].is_homeless:
        stored.folder = folder or stored.folder
    return found[0]


def _compared_with(file: RunFile, histories: list[SuiteHistory]) -> list[SuiteHistory]:
    """Return the histories that hold a run's baseline, which shows that its suite came from their folder."""
    try:
        baseline = (load_run(file.path).review or Review()).baseline
    except UsageError:
        return []
    return [history for history in histories if any(head.id == baseline for head, _ in history.files)]


def _is_same_name(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def _run_files(output: Output) -> tuple[list[RunFile], dict[Path, UsageError]]:
    """Return one file for each run, in the order in which they ended, and those that cannot be read."""
    files: dict[str, RunFile] = {}
    damaged = {}
    latest = [output.latest] if output.latest.exists() else []
    for path in [*map(output.run_file, output.run_ids()), *latest]:
        try:
            head = read_head(path, Run, _RUN_BODY)
            if head is None or "shard" not in head.model_fields_set:  # damaged, or another tool sorted its fields
                head = load_run(path).model_copy(update={"models": [], "tasks": [], "cells": [], "review": None})
        except UsageError as error:
            damaged[path] = error
            continue
        if head.id not in files or path == output.run_file(head.id):
            files[head.id] = RunFile(head, path)
    return sorted(files.values(), key=lambda file: (_seconds(file.head.finished), file.head.id)), damaged


def _is_later(run: Run, time: datetime | None) -> bool:
    return _seconds(run.finished) > _seconds(time)


def _seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0


def _read_history(path: Path, *, whole: bool) -> HistoryFile:
    try:
        head = None if whole else read_head(path, HistoryFile, ["review"])
        return head or read_streamed(path, HistoryFile, "a suite's history")
    except UsageError as error:
        raise UsageError(f"{error} Remove it, and the history is read again from the run files.") from None


def _unreadable_baseline(error: UsageError) -> UsageError:
    return UsageError(f"{error} It would be the baseline: remove it, or pass --baseline FILE.")
