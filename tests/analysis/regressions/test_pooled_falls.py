"""Falls that are spread over a model, a task or the whole run."""

import json
from dataclasses import replace

import pytest

from harness.analysis.regressions.pools import MANY_TASKS, MAX_ROUNDS
from harness.analysis.regressions.reruns import RerunChooser
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.results import Run
from harness.errors import UsageError
from harness.export.junit import render_junit
from harness.report.summary import Summary
from harness.store.baseline import find_baseline
from harness.store.merge import join_shards, shared_baseline
from harness.suite.rules import load_rules
from scripts import simulate_nights, slipping_model
from tests.in_process import run_in_process
from tests.runs import every_report, finish, kinds, make_cell, make_run, night, wanted_reruns

TASKS = [f"t{number}" for number in range(10)]
OF_A = ("regression", "a", "every task")


def results(*rates, trials=1, models="abcd"):
    """Each model passes the last so many tenths of the tasks. Those that are given no rate pass them all."""
    tenths = [*rates, *[10] * len(models)]
    return {
        model: {task: ("P" if number >= 10 - passed else "F") * trials for number, task in enumerate(TASKS)}
        for model, passed in zip(models, tenths, strict=False)
    }


def play(run, baseline, rules=None):
    """Reruns and reviews. A model's misses move on by some tasks in each round, so no task is broken outright."""
    letters = {(cell.model, cell.task): "P" if cell.status == "pass" else "F" for cell in run.cells}
    chooser, trials = RerunChooser(run, baseline), dict.fromkeys(letters, run.trials)
    while wanted := chooser.wanted(run):
        for model, task, values_trial in wanted:
            trials[model, task] += 1
            trial = trials[model, task]
            letter = letters.get((model, TASKS[(TASKS.index(task) + 3 * (trial - 1)) % 10]), "P")
            run.reruns.append(make_cell(model, task, trial, letter, rerun=True, values_trial=values_trial))
    run.review = review(run, baseline, rules or Rules())
    return Run.model_validate_json(run.model_dump_json())


def tonight(baseline, *rates, rules=None, **fields):
    return play(make_run(results(*rates), **fields), baseline, rules)


def found(run):
    return [(finding.kind, finding.model, finding.task) for finding in run.review.findings]


@pytest.fixture(scope="module")
def good():
    return night(results(trials=20))


@pytest.fixture(scope="module")
def fallen(good):
    return tonight(good, 6)


def test_a_models_fall_is_one_finding_that_stands_until_it_recovers(good, fallen):
    assert found(fallen) == [OF_A] and fallen.review.failed
    assert f"from 100% to 60% over 10 tasks, since run {fallen.id} (passed 24 of 40" in fallen.review.findings[0].detail
    assert {cell.model for cell in fallen.reruns} == {"a"} and len(fallen.reruns) == 10 * MAX_ROUNDS
    still = tonight(fallen, 7)
    assert found(still) == [OF_A] and f"stood since run {fallen.id}" in still.review.findings[0].detail
    mended = tonight(still, 10)
    assert found(mended) == [("fixed", "a", "every task")] and not mended.review.failed
    after = tonight(mended, 10)
    assert (found(after), after.reruns, after.review.falls) == ([], [], [])
    assert "from 100% to 60%" in tonight(after, 6).review.findings[0].detail


def test_a_long_fall_never_becomes_normal_and_its_history_is_bounded():
    run = night(results(trials=20, models="a"))
    for _ in range(45):
        run = finish(make_run(results(4, models="a")), run)
    assert found(run) == [OF_A] and len(run.review.tracks[0].history) == 21


def test_a_task_that_breaks_for_every_model_is_one_finding_and_a_control_keeps_its_own():
    models = [*"abcde", "reference"]
    baseline = night({model: {"x": "P" * 20, "y": "P" * 20} for model in models})
    run = night({model: {"x": "F", "y": "P"} for model in models}, baseline, "F" * 15)
    assert found(run) == [("regression", "every model", "x"), ("regression", "reference", "x")]
    assert "over 5 models" in run.review.findings[0].detail


def test_the_kind_of_pool_that_explains_most_takes_the_misses(good):
    assert found(tonight(good, 7, 7, 7, 7)) == [("regression", "every model", "every task")]
    assert found(tonight(good, 4, 10, 4)) == [OF_A, ("regression", "c", "every task")]


def test_a_few_tasks_that_break_outright_are_not_their_models_fall(good):
    run = make_run(results(7))
    while wanted := wanted_reruns(run, good):
        for model, task, _ in wanted:
            letter = "F" if model == "a" and task in TASKS[:3] else "P"
            run.reruns.append(make_cell(model, task, 2 + len(run.reruns), letter, rerun=True))
    assert {cell.model for cell in run.reruns} == {"a"}
    assert found(finish(run, good)) == [("regression", "a", task) for task in TASKS[:3]]


def test_a_fall_that_is_confirmed_later_names_the_run_and_the_changes_where_it_began(good):
    def changed(passed):
        run = make_run(results(passed), image="sha256:" + "b" * 64)
        run.models[0].model_id, run.models[1].model_id, run.tasks[4].digest = "a-2", "b-2", "two"
        return run

    first = finish(changed(8), night(results(), good))
    assert not first.review.failed
    second = finish(changed(5), Run.model_validate_json(first.model_dump_json()))
    [finding] = second.review.findings
    assert f"from 100% to 65% over 10 tasks, since run {first.id}" in finding.detail
    assert finding.detail.endswith(
        "At that time: the model id of a changed from a-1 to a-2; "
        "the image changed from aaaaaaaaaaaa to bbbbbbbbbbbb; the task t4 changed."
    )


def test_an_edited_variant_is_named():
    def with_digest(letters, digest):
        run = make_run({"a+v": dict.fromkeys(TASKS, letters)})
        run.models[0].variant_digest = digest
        return run

    run = finish(with_digest("F", "two"), finish(with_digest("PPPPP", "one")))
    assert run.review.findings[0].detail.endswith("the variant of a+v changed.")


def test_a_pairs_regression_joins_a_fall_of_the_same_time_and_outlives_it(good):
    first = night(results(9), good, "F" * 15)
    assert found(first) == [("regression", "a", "t0")]
    run = make_run(results(4))
    second = finish(run, first)
    assert found(second) == [OF_A, ("regression", "a", "t0")]  # the rest began to fall a run later
    together = finish(make_run({"a": {**dict.fromkeys(TASKS, "PFPF"), "t0": "FFFF"}}), good)
    assert found(together) == [OF_A] and "Also confirmed alone: a on t0." in together.review.findings[0].detail
    mended = finish(make_run({"a": {**dict.fromkeys(TASKS, "PPPP"), "t0": "FFFF"}}), together)
    assert found(mended) == [("regression", "a", "t0"), ("fixed", "a", "every task")]


def test_a_run_that_measures_little_of_it_neither_ends_it_nor_forgets_it(fallen):
    for little, kind in (
        ({"b": {"t0": "P"}}, "open"),
        ({"a": {"t0": "P" * 20}}, "open"),
        ({"A": {"t0": "F"}}, OF_A[0]),
    ):
        run = night(little, fallen)
        assert found(run) == [(kind, "a", "every task")]
        assert found(tonight(run, 6)) == [OF_A]


def accepting(folder, *entries):
    (folder / "accepted.json").write_text(json.dumps(entries))
    return load_rules(folder)


def test_the_entry_that_the_report_gives_accepts_that_fall_until_it_is_withdrawn(tmp_path, good, fallen):
    [note] = fallen.review.notes
    rules = accepting(tmp_path, json.loads(note[note.index("{") :]))
    accepted = tonight(fallen, 6, rules=rules)
    assert found(accepted) == [("accepted", "a", "every task")] and not accepted.review.failed
    assert accepted.review.findings[0].detail.endswith("Accepted: WHY")
    assert found(tonight(accepted, 6)) == [OF_A]
    assert found(tonight(good, 6, rules=rules)) == [OF_A]  # another fall, which another run confirmed


def test_an_accepted_fall_hides_no_further_one(tmp_path, good):
    rules = accepting(tmp_path, {"model": "A", "task": "*", "reason": "known"})
    run = tonight(good, 6, rules=rules)
    for _ in range(3):
        run = tonight(run, 6, rules=rules)
    assert kinds(run) == ["accepted"]
    worse = finish(make_run(results(0, trials=4)), run, rules=rules)
    assert found(worse) == [OF_A, ("accepted", "a", "every task")]
    mended = tonight(worse, 10, rules=rules)
    assert kinds(mended) == ["fixed", "fixed"] and "remove it from accepted.json" in mended.review.notes[0]
    assert found(tonight(tonight(mended, 10, rules=rules), 3, rules=rules)) == [OF_A]  # the entry was left there


def test_only_a_pooled_fall_is_accepted_by_its_run(tmp_path):
    with pytest.raises(UsageError, match=r'"confirmed" is for a pooled fall.*a on form'):
        accepting(tmp_path, {"model": "a", "task": "form", "confirmed": "run-1", "reason": "known"})


def test_it_is_in_every_report(fallen, output):
    summary = Summary(fallen)
    for text in (*every_report(fallen, output), render_junit(summary, output)):
        assert "on every task" in text and "fell from 100% to 60%" in text
    assert "pass rate fell" in summary.headline and "1 confirmed regression" in " ".join(summary.lead)
    assert summary.changes == {("a", task): ["regression"] for task in TASKS[:4]}


def test_a_resumed_run_is_judged_again_from_the_start(good, fallen):
    again = tonight(fallen, 10, id=fallen.id)
    assert (found(again), again.review.falls) == ([], [])
    mended = tonight(fallen, 10)
    assert found(tonight(mended, 6, id=mended.id)) == [OF_A]


def shards_merged(baseline, *rates):
    whole, shards = make_run(results(*rates, trials=2)), []
    for number in (1, 2, 3, 4, 5):
        part = whole.model_copy(update={"shard": (number, 5)})
        part.cells = [cell for cell in whole.cells if TASKS.index(cell.task) % 5 == number - 1]
        shards.append((f"part{number}", finish(part, baseline)))
    return finish(join_shards(shards), shared_baseline(shards))


def test_merged_shards_find_a_fall_that_no_shard_can_and_hand_one_on(good, fallen):
    assert found(shards_merged(good, 5)) == [OF_A]
    assert [fall.confirmed for fall in shards_merged(fallen, 5).review.falls] == [fallen.id]


def test_an_older_baseline_keeps_a_fall_that_stands_in_the_folder(output, good, fallen):
    output.save(good)
    output.save(fallen)
    run = make_run(results(7))
    finish(run, find_baseline(output, output.run_file(good.id), run))
    assert found(run) == [OF_A] and run.review.falls == fallen.review.falls


@pytest.mark.parametrize("mark", [{"reused_replies": 1}, {"after_miss": True}])
def test_a_cell_that_is_no_evidence_neither_makes_a_fall_nor_ends_one(good, fallen, mark):
    run = play(make_run(results(0), cell=mark), good)
    assert (found(run), run.reruns, run.review.tracks) == ([], [], good.review.tracks)
    assert kinds(play(make_run(results(trials=9), cell=mark), fallen)) == ["open"]
    run = make_run(results(9))
    for trial in range(2, 9):  # reruns that add nothing are not asked for without end
        run.reruns += [make_cell(*pair, trial, "F", rerun=True, **mark) for *pair, _ in wanted_reruns(run, good)]
    assert len(run.reruns) == 2


def test_extra_rounds_repeat_the_values_of_a_fixed_seed(good, fallen):
    assert {cell.values_trial for cell in fallen.reruns} == {1}
    assert {cell.values_trial for cell in tonight(good, 6, seed=1).reruns} == {None}


def test_a_fall_over_many_tasks_needs_no_extra_rounds():
    tasks = [f"t{number}" for number in range(MANY_TASKS)]
    run = night({"a": dict.fromkeys(tasks, "F")}, night({"a": dict.fromkeys(tasks, "PPPPP")}), "F" * 15)
    assert (found(run), run.reruns) == ([OF_A], [])


def test_a_run_with_no_fall_stores_no_new_field(good):
    stored = night(results(), good).review.model_dump_json()
    assert [name for name in ("falls", "changes", "fall", "older", "variant_digest") if f'"{name}"' in stored] == []


@pytest.mark.slow
def test_a_slipping_model_fails_the_gate_and_a_steady_one_does_not(tmp_path, capsys):
    def in_process(suite, variables):
        run = run_in_process(tmp_path / "out", suite=suite, models=[slipping_model.MODEL], env=variables)
        return run, run.review.failed

    assert slipping_model.play(tmp_path, in_process) == []
    assert "the model id of slipping changed from steady to slipped" in capsys.readouterr().out


@pytest.mark.slow
def test_a_short_simulation_is_quiet_cheap_and_catches_falls():
    world = simulate_nights.evenly(0.9, 0.9)
    histories = [simulate_nights.with_history(world, "test")]
    nights = simulate_nights.quiet_nights(world, histories, 15)
    assert sum(night.new_misses for night in nights) > 8 * len(nights)
    assert sum(len(night.alarms) for night in nights) <= 2
    assert sum(night.extra for night in nights) <= 0.4 * len(nights)
    assert simulate_nights.caught(world, histories, 4, simulate_nights.one_pair, 0, 1) == 1
    assert simulate_nights.caught(world, histories, 4, simulate_nights.one_model, 0.6, 3) == 1
    assert simulate_nights.caught(world, histories, 2, simulate_nights.every_pair, 0.75, 1) == 1


def test_the_simulations_inputs_stay_hard_only_under_a_fixed_seed():
    def new_misses(world):
        nightly = simulate_nights.with_history(world, "test", nights=1)
        return nightly.night(world).new_misses

    world = replace(simulate_nights.evenly(0.5, 0.5), hard_for="one model")
    assert new_misses(world) < 12 < new_misses(replace(world, changing_seed=True))
