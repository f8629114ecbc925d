"""`--failed` runs only what missed or erred last time, and counts none of it as evidence."""

import pytest

from harness.errors import NothingToRun, UsageError
from harness.store.merge import join_shards
from tests.in_process import at_start, engine_lost
from tests.run.reusing import ROW, Loop, history
from tests.support import conch_eval


@pytest.fixture
def loop(tmp_path, provider):
    loop = Loop(tmp_path, provider)
    loop.cases["b"]["note"] = loop.cases["c"]["note"] = "blue"
    return loop


def ids(run):
    return [cell.id for cell in run.cells]


def test_the_loop_narrows_to_nothing_and_forgets_no_miss(loop):
    with pytest.raises(UsageError, match="No run of this suite"):
        loop.run(failed=True)
    (loop.suite / "thresholds.json").write_text('{"tasks": {"passRate": {"direction": "min", "value": 0.3}}}')
    first = loop.run(seed=3)
    still = loop.run(failed=True, confirm=True)
    assert (ids(still), still.seed, still.failed_in, loop.calls) == (["m.b.1", "m.c.1"], 3, first.id, 4)
    assert (history(still), still.review.failed, still.review.warnings) == (history(first), False, [])

    loop.cases["b"]["note"] = loop.cases["c"]["note"] = "red"
    assert ids(loop.run(failed=True, tasks=("a", "b"))) == ["m.b.1"]
    last = loop.run(failed=True)
    assert (ids(last), last.cells[0].status, history(last)) == (["m.c.1"], "pass", history(first))
    done = conch_eval("run", "--failed", "--suite", loop.suite, "--out", loop.out, cwd=loop.suite)
    assert (done.returncode, f"No cell missed or erred in run {last.id}" in done.said) == (0, True)
    whole = loop.run()
    assert (history(whole)["b"], whole.review.warnings) == (["F", "P"], [])


def test_it_takes_the_very_trials_that_erred_and_more_if_asked(loop):
    kill_second = at_start({2, 3}, lambda container: container.kill())
    first = loop.run(models=("reference",), tasks=("a",), trials=3, jobs=1, backend=kill_second)
    assert [cell.status for cell in first.cells] == ["pass", "error", "pass"]
    assert ids(loop.run(failed=True, trials=4)) == ["reference.a.2", "reference.a.4"]


def test_it_keeps_to_the_columns_that_are_asked_for_and_names_those_that_are_gone(loop):
    loop.models(f"{ROW}, " + ROW.replace('"m"', '"n"'), 'Variant("v", system="Be brief.")')
    loop.run(tasks=("b", "c"))
    assert ids(loop.run(failed=True, models=("N",), variants=("v",), tasks=("b",))) == ["N+v.b.1"]
    loop.models(ROW, 'Variant("v", system="Be brief.")')
    del loop.cases["c"]
    run = loop.run(failed=True)
    assert (ids(run), run.review.variants) == (["m.b.1", "m+v.b.1"], [])
    assert "No longer in the suite, so not run again: c, n, n+v." in loop.said
    with pytest.raises(NothingToRun, match="of those that were asked for"):
        loop.run(failed=True, tasks=("a",))


def test_it_is_resumed_sharded_and_joined_with_reuse(loop):
    first = loop.run()
    shards = [(loop.out, loop.run(failed=True, shard=(part, 2))) for part in (1, 2)]
    assert ids(join_shards(shards)) == ["m.b.1", "m.c.1"]
    with pytest.raises(UsageError, match=r"differ in plan \(--failed\)"):
        join_shards([shards[0], (loop.out, loop.run(shard=(2, 2)))])

    loop.run()
    assert loop.run(failed=True, reuse=first.id, jobs=1, backend=at_start({2}, engine_lost)).partial
    resumed = loop.run(resume=True)
    assert (ids(resumed), loop.calls) == (["m.b.1", "m.c.1"], 0)
    assert all(cell.after_miss and cell.reused for cell in resumed.cells)
