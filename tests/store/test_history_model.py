"""Any order of runs, overlaps, resumes, merges, cleaning and a full disk keeps each result once, and each regression.

The runs are made from letters, and stored by the product's own functions. The model is a plain record of them.
"""

import errno
import itertools
import shutil
import tempfile
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest import mock

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from harness.analysis.regressions.history import marks_by_pair
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.results import TaskInfo
from harness.store.baseline import find_baseline, find_misses, store_merged, store_run
from harness.store.history import SuiteKey
from harness.store.layout import Output
from harness.store.merge import join_shards
from harness.store.prune import prune
from tests.runs import finish, make_cell, make_run

TASKS = ["a", "b"]
SUITES = ["x/evals", "y/evals"]  # two suites of one name, whose tasks differ
REVIEWER = partial(review, rules=Rules())
suites = st.sampled_from(SUITES)
results = st.fixed_dictionaries({task: st.sampled_from("PPFFEB") for task in TASKS})
picks = st.integers(0, 99)
full_disk = st.sampled_from([None, None, None, 0, 1, 2])  # how many files can still be replaced


def disk_full_after(files):
    if files is None:
        return nullcontext()
    count = itertools.count()

    def fsync(descriptor):
        if next(count) >= files:
            raise OSError(errno.ENOSPC, "No space left on device")

    return mock.patch("os.fsync", fsync)


class Folder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.no_waiting = mock.patch("os.fsync")
        self.no_waiting.start()
        self.root = Path(tempfile.mkdtemp())
        self.output = Output(self.root / "out")
        self.output.create()
        self.clock = itertools.count()
        self.running, self.resumable, self.shards = [], [], []
        self.files = {suite: [] for suite in SUITES}  # copies of run files, as CI keeps them
        self.stored = {suite: {task: {} for task in TASKS} for suite in SUITES}  # the marks of each run
        self.standing = {suite: {} for suite in SUITES}  # when each task's regression was confirmed
        self.missing = {suite: set() for suite in SUITES}
        for suite in SUITES:
            (self.root / suite).mkdir(parents=True)
            self.end(suite, self.new_run(suite, dict.fromkeys(TASKS, "P" * 30)))

    def teardown(self):
        self.no_waiting.stop()
        shutil.rmtree(self.root)

    def now(self):
        return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self.clock))

    def new_run(self, suite, letters, **fields):
        tasks = [TaskInfo(id=task, digest=suite) for task in TASKS]
        return make_run({"m": letters}, suite_name="evals", own_suite=True, tasks=tasks, started=self.now(), **fields)

    def baseline(self, suite, run, path=None):
        return find_baseline(self.output, path, run, self.root / suite)

    def end(self, suite, run, named=None, room=None):
        """Stores a run. On a full disk it is at once stored again, as `--resume` would."""
        run.finished = self.now()
        try:
            with disk_full_after(room):
                store_run(self.output, run, self.root / suite, REVIEWER, named)
        except OSError:
            assert not self.output.run_file(run.id).exists() or self.output.load(run.id).finished < run.finished
            store_run(self.output, run, self.root / suite, REVIEWER, named)
        if not run.shard:
            self.note(suite, run)

    def note(self, suite, run):
        for (_, task), marks in marks_by_pair(run).items():
            self.stored[suite][task][run.id] = marks
            if "P" in marks.upper() and run.started > self.standing[suite].get(task, run.started):
                del self.standing[suite][task]  # it may end the regression, as no other run may
        for finding in run.review.findings:
            if finding.kind == "regression":
                self.standing[suite].setdefault(finding.task, run.finished)
        for cell in run.cells:
            if cell.status in ("fail", "error"):
                self.missing[suite].add(cell.task)
            elif cell.status == "pass":
                self.missing[suite].discard(cell.task)
        self.missing[suite] &= set(TASKS) if run.failed_in else {cell.task for cell in run.cells}
        self.files[suite].append(shutil.copy(self.output.run_file(run.id), self.root / f"{next(self.clock)}.json"))

    @rule(suite=suites, letters=results, kind=st.sampled_from(["plain", "plain", "reuse", "baseline"]), pick=picks)
    def begin(self, suite, letters, kind, pick):
        run = self.new_run(suite, letters, cell={"reused_replies": int(kind == "reuse")})
        path = self.files[suite][pick % len(self.files[suite])] if kind == "baseline" else None
        self.running.append((suite, run, self.baseline(suite, run, path), path))

    @precondition(lambda self: self.running)
    @rule(pick=picks, interrupted=st.booleans(), room=full_disk)
    def finish_one(self, pick, interrupted, room):
        suite, run, baseline, path = self.running.pop(pick % len(self.running))
        if interrupted:
            run.partial = "Stopped."
        elif not run.reruns:
            finish(run, baseline, "F" * 6 if any(cell.status == "fail" for cell in run.cells) else "")
        self.end(suite, run, baseline if path else None, room)
        if interrupted or any(cell.status == "skipped" for cell in run.cells):
            self.resumable.append((suite, run))

    @precondition(lambda self: self.resumable)
    @rule(pick=picks, letter=st.sampled_from("PF"))
    def resume(self, pick, letter):
        suite, run = self.resumable.pop(pick % len(self.resumable))
        cells = [cell if cell.attempts else make_cell("m", cell.task, 1, letter) for cell in run.cells]
        run = run.model_copy(update={"cells": cells, "partial": None, "review": None})
        self.running.append((suite, run, self.baseline(suite, run), None))

    @rule(suite=suites, task=st.sampled_from(TASKS), letter=st.sampled_from("PFB"))
    def failed(self, suite, task, letter):
        self.end(suite, self.new_run(suite, {task: letter}, cell={"after_miss": True}, failed_in="earlier"))

    @rule(suite=suites, letters=results, here=st.booleans(), pick=picks)
    def run_shards(self, suite, letters, here, pick):
        """Each task is a shard, made in this folder or else on another machine, with or without a baseline."""
        shards = []
        for number, task in enumerate(TASKS, 1):
            shard = self.new_run(suite, {task: letters[task]}, shard=(number, 2))
            if here:
                self.end(suite, shard)
            else:
                path = self.files[suite][pick % len(self.files[suite])] if pick % 3 else None
                finish(shard, find_baseline(Output(self.root / "elsewhere"), path, shard)).finished = self.now()
            shards.append((self.output.run_file(shard.id), shard))
        self.shards.append((suite, shards, here, set()))

    @precondition(lambda self: self.shards)
    @rule(pick=picks, again=st.sampled_from([None, None, "P", "F"]))
    def merge(self, pick, again):
        """Merges a set of shards, perhaps once more, and perhaps after its second shard was run again."""
        suite, shards, _, merged_as = self.shards[pick % len(self.shards)]
        if again:
            shard = finish(self.new_run(suite, {"b": again}, shard=(2, 2), finished=self.now()))
            shards[1] = (self.root / "again.json", shard)
        run = join_shards(shards)
        for earlier in merged_as:  # the first shard is the same one
            self.stored[suite]["a"].pop(earlier, None)
        merged_as.add(run.id)
        store_merged(self.output, run, shards, self.root / suite, REVIEWER)
        run.finished = self.now()  # a regression stands from the merge on
        self.note(suite, run)

    @rule(keep=st.integers(0, 2))
    def clean(self, keep):
        self.output.latest.unlink(missing_ok=True)
        unmerged = [path for _, shards, here, merged in self.shards if here and not merged for path, _ in shards]
        prune(self.output, keep, print)
        assert all(path.exists() for path in unmerged)

    @invariant()
    def every_result_counts_once_and_every_regression_stands(self):
        for suite in SUITES:
            tracks = self.baseline(suite, self.new_run(suite, {"a": "P"})).review.tracks
            for track in tracks:
                marks = [entry.marks for entry in track.history] + track.older.split()
                assert sorted(marks) == sorted(self.stored[suite][track.task].values())
            assert len(tracks) == len(TASKS)
            assert set(self.standing[suite]) <= {track.task for track in tracks if track.since}

    @invariant()
    def no_miss_is_forgotten(self):
        for suite in SUITES:
            key = SuiteKey("tasks", "evals", True, (self.root / suite).resolve())
            misses = find_misses(self.output, key, for_shard=True)
            assert self.missing[suite] <= {task for _, task in misses.by_pair}


TestFolder = Folder.TestCase
# Shrinking a failure takes many minutes, so it is left out.
TestFolder.settings = settings(
    max_examples=20,
    stateful_step_count=25,
    phases=[Phase.generate],
    report_multiple_bugs=False,
)
