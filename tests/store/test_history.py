"""Each suite's history in the output folder, through whole runs."""

import errno
import os
import shutil
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

from harness.analysis.regressions.history import KEPT_HEALTHY
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.errors import NothingToRun, SetupError, UsageError
from harness.store.baseline import store_run
from harness.store.layout import Output
from harness.store.prune import prune
from tests.in_process import at_start, engine_lost
from tests.released.stored import command
from tests.run.reusing import ROW, Loop, history
from tests.runs import kinds, make_run
from tests.support import ROOT


@pytest.fixture
def loop(tmp_path, provider):
    """Its model answers rightly until `loop.broken` is set, with no edit to the suite."""
    loop = Loop(tmp_path, provider, lambda chat: "blue" if loop.broken else "red")
    loop.broken, loop.cases = False, {"a": loop.cases["a"]}
    return loop


def regress(loop, **flags):
    good = loop.run(trials=8, **flags)
    loop.broken = True
    assert kinds(loop.run(confirm=True, **flags)) == ["regression"]
    return good


def another_suite(loop, tmp_path, provider, place):
    other = Loop(tmp_path / place, provider, lambda chat: "blue")
    other.out, other.cases = loop.out, {"a": other.cases["a"] | {"prompt": "Another question."}}
    return other


def test_merging_shards_that_knew_no_history_keeps_the_folders(loop, tmp_path):
    regress(loop)
    shards = [tmp_path / name for name in "12"]
    for number, out in enumerate(shards, 1):
        loop.run(shard=(number, 2), out=out)
    for _ in range(2):
        command("merge", *(out / "latest.json" for out in shards), "--out", loop.out, "--suite", loop.suite, status=1)
    after = loop.run()
    assert (kinds(after), len(history(after)["a"])) == (["regression"], 4)


def test_an_older_baseline_is_compared_with_and_drops_nothing(loop):
    first, *_ = [loop.run() for _ in range(3)]
    run = loop.run(baseline=Output(loop.out).run_file(first.id))
    assert (run.review.baseline, history(run)["a"], history(loop.run())["a"]) == (first.id, ["P"] * 4, ["P"] * 5)


def test_a_resumed_run_confirms_a_regression_that_outlives_another_suites_run(loop, tmp_path, provider):
    loop.run(trials=12)
    assert loop.run(backend=at_start({1}, engine_lost)).partial
    loop.run()
    loop.broken = True
    assert kinds(loop.run(resume=True, confirm=True)) == ["regression"]
    another_suite(loop, tmp_path, provider, "other").run()
    assert kinds(loop.run()) == ["regression"]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_run_that_is_resumed_after_many_later_runs_counts_once(tmp_path, rebuilt):
    output, reviewer = Output(tmp_path), partial(review, rules=Rules())

    def store(run):
        run.finished = datetime.now(UTC)
        store_run(output, run, None, reviewer)
        return run

    stopped = store(make_run({"m": {"a": "PFI", "b": "PPP"}}, partial="Stopped."))
    for _ in range(KEPT_HEALTHY + 2):
        store(make_run({"m": {"a": "P", "b": "P"}}))
    store(make_run({"m": {"a": "PFP", "b": "PPP"}}, id=stopped.id))
    if rebuilt:
        shutil.rmtree(tmp_path / "history")
    tracks = store(make_run({"m": {"a": "P", "b": "P"}})).review.tracks
    marks = [sorted([entry.marks for entry in track.history] + track.older.split()) for track in tracks]
    assert marks == [["P"] * (KEPT_HEALTHY + 3) + [resumed] for resumed in ("PFP", "PPP")]


def test_passes_from_before_a_regression_do_not_end_it(loop):
    assert loop.run(trials=2, jobs=1, backend=at_start({2}, engine_lost)).partial
    regress(loop)
    loop.broken = False
    resumed = loop.run(resume=True)
    assert kinds(resumed) == ["open"] and "after this one began" in resumed.review.findings[0].detail
    assert kinds(loop.run()) == ["fixed"]


@pytest.mark.parametrize("full_at", ["history", "latest.json", "runs"])
def test_a_disk_that_fills_at_any_file_loses_nothing(loop, monkeypatch, full_at):
    regress(loop)
    replace = Path.replace

    def replace_or_fail(draft, path):
        if full_at in (path.name, path.parent.name) and path.is_relative_to(loop.out):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(draft, path)

    with monkeypatch.context() as patch, pytest.raises(SetupError, match="--resume"):
        patch.setattr(Path, "replace", replace_or_fail)
        loop.run()
    run = loop.run(resume=True)
    assert (kinds(run), len(history(run)["a"]), loop.calls) == (["regression"], 3, 0)
    assert Output(loop.out).load().id == run.id


def test_failed_forgets_no_miss_to_cleaning_or_to_a_run_that_was_all_skipped(loop):
    loop.cases |= dict.fromkeys("bc", loop.cases["a"])
    loop.broken = True
    loop.run(seed=7)
    loop.broken = False
    for task in "ab":
        loop.run(failed=True, tasks=(task,))
    prune(Output(loop.out), 1, pytest.fail)
    assert {cell.status for cell in loop.run(max_usd=0).cells} == {"skipped"}
    last = loop.run(failed=True)
    assert ([cell.id for cell in last.cells], last.seed) == (["m.c.1"], 7)
    with pytest.raises(NothingToRun):
        loop.run(failed=True)


def test_cleaning_keeps_a_shard_until_it_is_merged(loop):
    output = Output(loop.out)
    first, _ = loop.run(shard=(1, 2)), loop.run()
    assert first.id in prune(output, 1, pytest.fail).kept
    files = [output.run_file(run.id) for run in (first, loop.run(shard=(2, 2)))]
    command("merge", *files, "--out", loop.out, "--suite", loop.suite)
    assert first.id in prune(output, 1, pytest.fail).removed


def test_resume_takes_the_run_of_the_suite_that_is_named(loop, tmp_path, provider):
    other = another_suite(loop, tmp_path, provider, "other")
    runs = [one.run(backend=at_start({1}, engine_lost)) for one in (loop, other)]
    assert loop.run(resume=True).id == runs[0].id
    with pytest.raises(UsageError):
        loop.run(resume=True)
    assert other.run(resume=True).id == runs[1].id


@pytest.mark.parametrize("migrated", [False, True])
def test_two_suites_of_one_name_are_kept_apart(loop, tmp_path, provider, migrated):
    loop.run(trials=8)
    if migrated:
        shutil.rmtree(loop.out / "history")
    other = another_suite(loop, tmp_path, provider, "other")
    run = other.run(confirm=True)
    assert (run.review.baseline, kinds(run), "starts a history of its own" in other.said) == (None, [], True)
    if migrated:
        shutil.rmtree(loop.out / "history")
    assert (history(loop.run())["a"], history(other.run())["a"]) == (["P" * 8, "P"], ["F", "F"])


@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_suite_does_not_inherit_from_a_namesake_that_was_deleted(loop, tmp_path, provider, rebuilt):
    loop.run(trials=8)
    shutil.rmtree(loop.suite)
    other = another_suite(loop, tmp_path, provider, "other")
    run = other.run(confirm=True)
    assert (run.review.baseline, kinds(run), "starts a history of its own" in other.said) == (None, [], True)
    if rebuilt:
        shutil.rmtree(loop.out / "history")
    assert history(other.run())["a"] == ["F", "F"]


def test_a_fresh_checkout_in_another_place_keeps_the_history_of_an_edited_task(loop, tmp_path):
    loop.cases |= dict.fromkeys("bc", loop.cases["a"])
    loop.run()
    old, loop.suite = loop.suite, shutil.copytree(loop.suite, tmp_path / "new/suite")
    shutil.rmtree(old)
    loop.cases["a"] = loop.cases["a"] | {"prompt": "Read it."}
    assert (history(loop.run())["a"], len(list((loop.out / "history").iterdir()))) == (["P", "P"], 1)


def test_a_suite_that_shares_one_task_with_another_of_its_name_takes_only_that_history(loop, tmp_path, provider):
    loop.cases["shared"] = loop.cases["a"]
    loop.run()
    other = another_suite(loop, tmp_path, provider, "other")
    other.cases["shared"] = loop.cases["shared"]
    other.run(tasks=("shared",))
    assert history(other.run()) == {"shared": ["P", "F", "F"], "a": ["F"]}
    assert history(loop.run()) == {"shared": ["P", "P"], "a": ["P", "P"]}


@pytest.mark.parametrize(
    ("how", "to", "edited"),
    [(shutil.move, "new/suite", True), (shutil.move, "renamed", False), (shutil.copytree, "new/suite", False)],
)
def test_a_suite_that_is_moved_or_cloned_keeps_its_history(loop, tmp_path, how, to, edited):
    regress(loop)
    (tmp_path / "new").mkdir()
    loop.suite = Path(how(loop.suite, tmp_path / to))
    if edited:
        loop.cases["a"]["prompt"] = "Read it."
    assert [kinds(loop.run()) for _ in range(2)] == [["regression"]] * 2


def test_a_clone_with_the_output_folder_inside_keeps_its_history_under_any_name(loop, tmp_path):
    loop.out = loop.suite / ".evals"
    regress(loop)
    loop.suite = shutil.copytree(loop.suite, tmp_path / "clone")
    loop.out, loop.cases["a"]["prompt"] = loop.suite / ".evals", "Read it."
    assert kinds(loop.run()) == ["regression"]


def test_one_run_file_is_history_enough(loop, tmp_path):
    regress(loop)
    (tmp_path / "ci").mkdir()
    shutil.copy(loop.out / "latest.json", tmp_path / "ci")
    assert kinds(loop.run(out=tmp_path / "ci")) == kinds(loop.run(out=tmp_path / "ci")) == ["regression"]


def test_a_damaged_history_says_to_remove_it_and_is_then_read_again(loop):
    regress(loop)
    [path] = (loop.out / "history").iterdir()
    path.write_text("{")
    with pytest.raises(UsageError, match="Remove it, and the history is read again"):
        loop.run()
    path.unlink()
    assert kinds(loop.run()) == ["regression"]


def test_a_row_is_never_served_the_replies_of_another_server(loop, provider):
    servers = [provider("openrouter", lambda chat, word=word: word) for word in ("red", "blue")]

    def row(name, server):
        return ROW.replace('"m"', f'"{name}"').replace("price=", f'base_url="{server.url}", price=')

    loop.models(row("m", servers[0]))
    first = loop.run()
    loop.models(", ".join([row("m", servers[0]), row("tuned", servers[1]), row("renamed", servers[0])]))
    cells = loop.run(reuse="latest").cells
    assert [(cell.status, cell.reused) for cell in cells] == [("pass", True), ("fail", False), ("pass", True)]
    loop.models(row("m", servers[1]))
    assert [(cell.status, cell.reused) for cell in loop.run(reuse=first.id).cells] == [("fail", False)]


def mode(path):
    return path.stat().st_mode & 0o777


def test_the_output_folder_is_private(loop, tmp_path):
    released = shutil.copytree(ROOT / "tests/released/e44d599/runs/nights", tmp_path / "released")
    released.chmod(0o755)
    for out in (loop.out, released):
        loop.run(out=out)
        assert mode(out) == 0o700


def test_in_a_folder_with_other_files_only_ours_are_private(loop):
    loop.suite.chmod(0o755)
    loop.run(out=loop.suite)
    ours = [mode(loop.suite / name) for name in ("runs", "history", "latest.json", "report.html", "report.md")]
    assert (mode(loop.suite), ours) == (0o755, [0o700, 0o700, 0o600, 0o600, 0o600])


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_killed_run_counts_once_whether_or_not_it_is_resumed(loop, monkeypatch, earlier):
    for _ in range(earlier):
        loop.run()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("harness.run.runner._publish", lambda *_: 1 / 0)
        loop.run(trials=8)
    loop.broken = True
    after = loop.run(confirm=True)
    assert (kinds(after), len(history(after)["a"])) == (["regression"], earlier + 2)
    assert loop.run(resume=True).id < after.id
    last = loop.run()
    assert (kinds(last), len(history(last)["a"])) == (["regression"], earlier + 3)
