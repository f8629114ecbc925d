"""`clean --keep N` removes old runs, and nothing that is still needed."""

import pytest

from harness.contract.results import Score
from harness.locks import LOCK, holding
from harness.store.baseline import find_baseline
from harness.store.journal import Journal, StoredPlan
from harness.store.layout import Output
from harness.store.prune import prune
from tests.runs import finish, kinds, make_run, night
from tests.support import conch_eval


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / ".evals")


def begin(output, run, **plan):
    Journal(output, run.id).save_plan(StoredPlan(run=run.model_copy(update={"cells": []}), images={}, **plan))
    return run


def store(output, run=None, local=None, **fields):
    run = run or finish(make_run({"m": "P"}, **fields))
    output.save(begin(output, run, local=local))
    return run


def left(output):
    return sorted({path.stem for path in (output.root / "runs").iterdir()})


def test_the_command_keeps_the_newest_and_needs_no_engine(output, tmp_path):
    runs = [store(output) for _ in range(4)]
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    assert conch_eval("clean", "--keep", "-1", cwd=tmp_path, env=no_engine).returncode == 2
    done = conch_eval("clean", "--keep", "2", cwd=tmp_path, env=no_engine)
    assert (done.returncode, "Old runs removed: 2" in done.stdout) == (0, True)
    assert (left(output), output.load().id) == ([run.id for run in runs[2:]], runs[-1].id)


def test_the_last_full_run_outlives_those_that_repeat_its_misses(output):
    older, full = store(output), store(output)
    misses = [store(output, failed_in=full.id) for _ in range(2)]
    assert prune(output, 1, pytest.fail).removed == [older.id, misses[0].id]


def test_the_history_and_an_open_regression_survive(output):
    runs = [store(output, night({"m": "P" * 20}))]
    for letter in "PPFFF":
        runs.append(store(output, night({"m": letter}, runs[-1], reruns=letter * 12)))
    runs += [store(output, night({"m": {"other": "P"}}, runs[-1])), store(output, suite_name="b", suite="experiment")]
    pruned = prune(output, 0, pytest.fail)
    last_pass, confirmed, last_miss = runs[2], runs[3], runs[5]
    assert left(output) == [run.id for run in (last_pass, confirmed, last_miss, *runs[6:])] == sorted(pruned.kept)
    tonight = make_run({"m": "F"})
    assert kinds(finish(tonight, find_baseline(output, None, tonight), reruns="F" * 12)) == ["regression"]


def test_the_runs_of_a_pooled_fall_survive(output):
    def tasks(passed, trials=1):
        return {"m": {f"t{number}": ("P" if number < passed else "F") * trials for number in range(10)}}

    runs = [store(output, night(tasks(10, trials=20)))]
    for passed in (10, 8, 4, 5, 5):
        runs.append(store(output, night(tasks(passed), runs[-1])))
    runs.append(store(output, night({"other": "P"}, runs[-1])))
    assert runs[-1].review.falls[0].runs == [runs[2].id, runs[3].id]
    assert prune(output, 0, pytest.fail).removed == [runs[0].id, runs[4].id]


def test_runs_that_are_live_unmerged_or_read_by_another_stay(output):
    reused, old_shard, private_shard = store(output), store(output, shard=(1, 2)), store(output, shard=(2, 2))
    scored = store(output, cell={"scores": {"polite": Score(samples=1)}})
    long_dead, live = (begin(output, make_run({"m": "P"})) for _ in range(2))
    merged = store(
        output, cell={"private": True, "shard_run": private_shard.id}, shards=[old_shard.id, private_shard.id]
    )
    store(output, shard=(1, 2))
    store(output, shard=(2, 2))
    begin(output, make_run({"m": "P"}, reuse=reused.id))
    with holding(output.run_folder(live.id) / LOCK):
        pruned = prune(output, 1, pytest.fail)
    assert pruned.removed == [old_shard.id, long_dead.id]
    assert {reused.id, private_shard.id, scored.id, live.id, merged.id} < pruned.kept.keys() <= set(left(output))


def test_private_records_go_too_but_nothing_that_is_not_a_run(output, tmp_path):
    private, linked, damaged = store(output, local=str(tmp_path / "_local")), store(output), store(output)
    kept = [store(output), store(output)]
    records = Output(tmp_path / "_local").run_folder(private.id)
    records.mkdir(parents=True)
    output.run_folder(linked.id).rename(tmp_path / "moved")
    output.run_folder(linked.id).symlink_to(tmp_path / "moved")
    output.run_file(damaged.id).write_text("{")
    output.run_file("zz-my-copy").write_bytes(output.run_file(private.id).read_bytes())
    output.run_folder("notes").mkdir()
    assert prune(output, 2, pytest.fail).kept == {damaged.id: "its file cannot be read"}
    assert left(output) == ["notes", damaged.id, *(run.id for run in kept), "zz-my-copy"]
    assert (records.exists(), records.parent.exists(), (tmp_path / "moved/start.json").exists()) == (False, True, True)
