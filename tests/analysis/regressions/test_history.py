"""Regressions, noise and history, night after night."""

from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.regressions.evidence import evidence_of_fall
from harness.analysis.regressions.history import KEPT_HEALTHY, KEPT_OLDER, KEPT_REGRESSED
from harness.analysis.regressions.pairs import MAX_RERUNS
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.analysis.stats import Tally, chance_of_fall, interval, pass_hat_k
from harness.contract.results import Run
from harness.report.summary import Summary
from harness.store.migrations import migrate_run
from tests.runs import finish, kinds, make_cell, make_run, night, wanted_reruns

ALWAYS = "F" * 30


@pytest.fixture
def good():
    return night({"a": "PPPPP"})


def test_statistics_match_textbook_values():
    assert interval(Tally(8, 2)) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert interval(Tally(0, 10)) == pytest.approx((0, 0.2775), abs=1e-4)
    assert chance_of_fall(Tally(3, 1), Tally(1, 3)) == pytest.approx(17 / 70)  # the lady tasting tea
    assert pass_hat_k([Tally(3, 1), Tally(4, 0), Tally(1, 0)], 2) == pytest.approx(0.75)


@pytest.mark.parametrize("model", ["a", "reference"])
def test_a_break_is_confirmed_stands_and_is_then_fixed(model):
    broken = night({model: "F"}, night({model: "PPPPP"}), ALWAYS)
    assert kinds(broken) == ["regression"] and broken.review.failed
    still = night({model: "F"}, Run.model_validate_json(broken.model_dump_json()), ALWAYS)
    assert still.review.failed and not still.reruns
    assert broken.id in still.review.findings[0].detail
    mended = night({model: "P"}, still)
    assert kinds(mended) == ["fixed"] and not mended.review.failed
    assert kinds(night({model: "P"}, mended)) == []
    assert kinds(night({model: "F"}, mended, ALWAYS)) == ["regression"]


def test_an_uneven_pair_gets_a_second_look_while_its_regression_stands():
    broken = night({"a": "F"}, night({"a": "P" * 16 + "F" * 4}), ALWAYS)
    still = night({"a": "F"}, broken, ALWAYS)
    assert still.review.failed and len(still.reruns) == 2
    assert kinds(night({"a": "F"}, broken, "P")) == ["fixed"]


def test_one_passing_rerun_makes_it_flaky_and_leaves_the_pass_rate_alone(good):
    run = night({"a": "F"}, good, "FFPPPP")
    assert kinds(run) == ["flaky"] and not run.review.failed and len(run.reruns) == 3
    assert Summary(run).totals["a"].score == "0 of 1"
    assert kinds(night({"a": "P"}, run)) == []


def test_without_reruns_a_flip_is_unconfirmed_until_its_misses_add_up():
    run, seen = night({"a": "P" * 20}), []
    for _ in range(4):
        run = night({"a": "F"}, run)
        seen += kinds(run)
    assert seen == ["unconfirmed"] * 3 + ["regression"]


def test_a_deep_fall_over_many_trials_is_confirmed_though_some_pass():
    assert kinds(night({"a": "PP" + "F" * 18}, night({"a": "P" * 20}))) == ["regression"]


def test_too_little_history_says_how_to_get_it_and_wastes_few_reruns(good):
    first = night({"a": "P"})
    run = night({"a": "F"}, first, ALWAYS)
    assert "--trials 5" in first.review.notes[0] and good.review.notes == []
    assert kinds(run) == ["unconfirmed"] and "--trials 5" in run.review.findings[0].detail
    assert len(run.reruns) == 2 and not run.review.failed


def test_the_two_controls_call_out_nothing():
    first = night({"reference": "P", "idle": "F"})
    second = finish(make_run({"reference": "P", "idle": "F"}, cell={"seconds": 60}), first, ALWAYS)
    for found in (first.review, second.review):
        assert (found.failed, found.findings, found.warnings, found.notes) == (False, [], [], [])
    assert not second.reruns


@pytest.mark.parametrize("letter", "EBU")
def test_a_lost_cell_is_no_regression_but_a_lost_model_is_called_out(good, letter):
    run = night({"a": letter}, good, ALWAYS)
    assert not run.reruns and kinds(run) == []
    assert run.review.warnings == ["Measured before and missing now: a."]


def test_a_run_of_something_else_hides_no_result(good):
    controls = night({"reference": "P"}, good)
    assert "missing from this run's plan: a" in controls.review.warnings[0]
    broken = night({"a": "F"}, night({"a": {"ask": "P"}}, controls), ALWAYS)
    assert kinds(broken) == ["regression"]
    elsewhere = night({"a": {"ask": "P"}}, broken)
    assert kinds(elsewhere) == ["open"] and not elsewhere.review.failed


def test_an_accepted_regression_passes_the_gate_until_it_is_withdrawn(good):
    rules = Rules(accepted={("a", "form"): "the vendor knows"})
    accepted = night({"a": "F"}, good, ALWAYS, rules=rules)
    assert not accepted.review.failed and "the vendor knows" in accepted.review.findings[0].detail
    assert night({"a": "F"}, accepted).review.failed
    assert "remove it from accepted.json" in night({"a": "P"}, accepted, rules=rules).review.notes[0]


def test_the_case_of_a_models_name_splits_no_history(good):
    run = night({"A": "F"}, good, ALWAYS, rules=Rules(accepted={("a", "form"): "known"}), require=["a"])
    assert kinds(run) == ["accepted"] and not run.review.failed
    assert (len(run.review.tracks), run.review.warnings) == (1, [])


def test_history_is_bounded_and_a_long_regression_never_becomes_normal(good):
    run = good
    for letter in "P" * 40 + "F" * 40:
        run = night({"a": letter}, run, ALWAYS)
    assert len(run.review.tracks[0].history) == KEPT_HEALTHY + KEPT_REGRESSED
    assert run.review.failed


def test_sixty_runs_are_compared_with_though_only_the_last_are_stored_whole():
    run = None
    for letters in ["FF"] * 3 + ["P"] * (KEPT_HEALTHY + KEPT_OLDER - 1):
        run = night({"a": letters}, run)
    stored = Run.model_validate_json(run.model_dump_json())
    assert len(stored.review.tracks[0].history) == KEPT_HEALTHY
    assert "against 59 of 61 before" in night({"a": "F"}, stored, ALWAYS).review.findings[0].detail


def test_a_partial_fall_adds_up_over_runs_and_one_pass_does_not_end_it():
    run, seen = night({"a": "P" * 38 + "FF"}), []
    for letters in ("FP" * 8, "PF" * 8, "FP" * 8, "FP" * 8):
        run = night({"a": letters[0]}, run, letters[1:])
        seen += kinds(run)
    assert seen[0] == "flaky" and seen[-1] == "regression"
    assert kinds(night({"a": "P"}, run)) == kinds(night({"a": "P"}, run, "FP" * 8)) == ["regression"]
    mended = night({"a": "P"}, run, "P" * 15)
    assert kinds(mended) == ["fixed"]
    # The runs of the fall are no part of what it is compared with afterwards.
    well = len(mended.all_cells)
    assert f"against {38 + well} of {40 + well} before" in night({"a": "F"}, mended, ALWAYS).review.findings[0].detail


def test_one_miss_after_a_spotless_history_costs_few_reruns():
    run = night({"a": "F"}, night({"a": "P" * 30}), "P" * 15)
    assert len(run.reruns) == 4 and not night({"a": "P"}, run, "P" * 15).reruns


@pytest.mark.parametrize("run_between", [False, True])
def test_a_resumed_run_is_never_its_own_baseline(good, run_between):
    stopped = finish(make_run({"a": {"form": "F", "ask": "I"}}, partial="interrupted"), good)
    assert not stopped.review.failed
    baseline = night({"b": "P"}, stopped) if run_between else stopped
    resumed = finish(make_run({"a": {"form": "F", "ask": "P"}}, id=stopped.id), baseline, ALWAYS)
    assert resumed.review.baseline == (baseline.id if run_between else good.id)
    assert [past.run for past in resumed.review.tracks[0].history] == [good.id, stopped.id]
    assert kinds(resumed) == ["regression"]


def test_a_baseline_with_no_review_still_gives_history():
    assert kinds(night({"a": "F"}, make_run({"a": "PPPPP"}), ALWAYS)) == ["regression"]


@pytest.mark.parametrize(
    ("old", "new", "letter", "found"),
    [
        ((0.04, 8), (0.05, 10), "P", ["costlier", "slower"]),
        ((0.04, 8), (0.049, 9.9), "P", []),
        ((0.001, 1), (0.005, 5), "P", []),
        ((None, 8), (0.05, 8), "P", []),
        ((0.04, 8), (0.4, 80), "F", ["unconfirmed"]),
    ],
)
def test_growth_counts_from_a_quarter_above_the_floors_where_both_passed(old, new, letter, found):
    baseline = finish(make_run({"a": "P"}, cell={"cost_usd": old[0], "seconds": old[1]}))
    assert kinds(finish(make_run({"a": letter}, cell={"cost_usd": new[0], "seconds": new[1]}), baseline)) == found


def test_regressions_come_first_then_growth_then_fixes():
    baseline = night({"a": {"x": "FFFFF", "y": "PPPPP", "z": "PPPPP"}})
    run = finish(make_run({"a": {"x": "P", "y": "P", "z": "F"}}, cell={"seconds": 20}), baseline, ALWAYS)
    assert kinds(run) == ["regression", "slower", "fixed"]


def test_a_changed_model_id_image_or_task_is_noted(good):
    run = make_run({"a": "P"}, image="sha256:" + "b" * 64)
    run.models[0].model_id, run.tasks[0].digest = "a-2", "two"
    assert finish(run, good).review.notes == [
        "The model id of a changed from a-1 to a-2.",
        "The image changed from aaaaaaaaaaaa to bbbbbbbbbbbb.",
        "The task itself changed: form.",
    ]


def test_a_task_that_every_model_fails_is_called_out_whatever_the_controls_did():
    run = night({"a": {"x": "F", "y": "F"}, "b": {"x": "F", "y": "P"}, "reference": {"x": "P", "y": "P"}})
    assert [warning.split(".")[0] for warning in run.review.warnings] == ["Every model failed x"]


def test_a_model_whose_cell_was_an_error_is_not_said_to_have_failed():
    run = night({"a": {"x": "F", "y": "P"}, "b": {"x": "F", "y": "P"}, "c": {"x": "E", "y": "P"}})
    assert [warning.split(".")[0] for warning in run.review.warnings] == ["Every model with a result failed x"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text("PFE", min_size=1, max_size=6), max_size=4), st.text("FFFFPEBI", min_size=12, max_size=12))
def test_reruns_always_end(nights, reruns):
    baseline = None
    for letters in nights:
        baseline = night({"a": letters}, baseline)
    run = night({"a": "F"}, baseline, reruns)
    assert wanted_reruns(run, baseline) == []
    assert len(run.reruns) <= MAX_RERUNS + 1


def night_by_values(passes, baseline=None, trials=1, seed=0):
    """A run whose cells pass or miss by their values alone: `passes` takes the trial that they were drawn for."""
    run = make_run({"a": "".join("P" if passes(trial) else "F" for trial in range(1, trials + 1))}, seed=seed)
    while wanted := wanted_reruns(run, baseline):
        trial, values_trial = len(run.all_cells) + 1, wanted[0].values_trial
        letter = "P" if passes(values_trial or trial) else "F"
        run.reruns.append(make_cell("a", "form", trial, letter, rerun=True, values_trial=values_trial))
    run.review = review(run, baseline, Rules())
    return run


def test_a_break_that_depends_on_the_values_is_confirmed_and_stands(good):
    run = night_by_values(lambda trial: trial != 1, good)
    assert kinds(run) == ["regression"] and {cell.values_trial for cell in run.reruns} == {1}
    assert kinds(night_by_values(lambda trial: trial != 1, run)) == ["regression"]


def test_values_that_were_always_too_hard_are_never_a_regression():
    run = night_by_values(lambda trial: trial != 1, trials=20)
    for _ in range(30):
        run = night_by_values(lambda trial: trial != 1, run)
        assert kinds(run) == ["flaky"] and {cell.values_trial for cell in run.reruns} == {None}


def test_hard_values_that_once_passed_by_luck_are_not_repeated():
    run = None
    for letters in ["FPP"] * 9 + ["PPP"]:
        run = night({"a": letters}, run)
    run = night_by_values(lambda trial: trial != 1, run)
    assert kinds(run) == ["flaky"] and {cell.values_trial for cell in run.reruns} == {None}


def test_values_of_another_seed_have_not_passed_before(good):
    assert kinds(night_by_values(lambda trial: trial != 1, good, seed=1)) == ["flaky"]


def test_reruns_take_turns_among_the_missed_values_that_once_passed():
    run = night({"a": "FFF"}, night({"a": "PFP" + "P" * 9}), ALWAYS)
    assert [cell.values_trial for cell in run.reruns[:3]] == [1, 3, 1]


def test_an_error_does_not_shift_which_values_are_known_to_have_passed():
    assert {cell.values_trial for cell in night({"a": "F"}, night({"a": "EPPPPP"}), ALWAYS).reruns} == {None}


def test_a_history_stored_by_the_first_release_carries_on(good):
    stored = good.model_dump(mode="json")
    for entry in stored["review"]["tracks"][0]["history"]:
        del entry["seed"], entry["passed_trials"]
    run = make_run({"a": "F"})
    run.tasks[0].digest = "3:of another scheme"
    finish(run, migrate_run(Run.model_validate(stored)), ALWAYS)
    assert (kinds(run), run.review.notes, run.reruns[0].values_trial) == (["regression"], [], 1)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(*[st.integers(0, 60)] * 4)
def test_fishers_test_in_logarithms_agrees_with_whole_numbers(old_passes, old_misses, passes, misses):
    passed, missed, drawn = old_passes + passes, old_misses + misses, passes + misses
    ways = sum(comb(passed, few) * comb(missed, drawn - few) for few in range(passes + 1))
    exact = ways / comb(passed + missed, drawn)
    assert chance_of_fall(Tally(old_passes, old_misses), Tally(passes, misses)) == pytest.approx(exact, rel=1e-8)


@pytest.mark.parametrize(("old", "new", "missed"), [(5, 14, 14), (30, 12, 7), (8, 3, 5), (0, 4, 2)])
def test_evidence_averages_one_when_nothing_fell(old, new, missed):
    """This is what bounds the false alarms: luck gives evidence of 3,000 at most once in 3,000 times."""
    mean = 0
    for late in range(max(0, missed - old), min(missed, new) + 1):
        chance = comb(new, late) * comb(old, missed - late) / comb(old + new, missed)
        mean += chance * evidence_of_fall(Tally(old - missed + late, missed - late), Tally(new - late, late))
    assert mean == pytest.approx(1)


def test_evidence_matches_a_sum_by_hand_and_takes_thousands_of_trials():
    assert evidence_of_fall(Tally(1, 0), Tally(0, 1)) == pytest.approx((6 / 4 + 30 / 16 + 4000 / 2001) / 3)
    assert evidence_of_fall(Tally(5000, 0), Tally(0, 5000)) > 1e100 > 1 > evidence_of_fall(*[Tally(5000, 5000)] * 2)


def test_fishers_test_takes_a_hundred_thousand_trials_and_keeps_its_exact_limits():
    assert chance_of_fall(Tally(50_000, 50_000), Tally(50_000, 50_000)) == pytest.approx(0.5, abs=0.01)
    assert chance_of_fall(Tally(19, 0), Tally(0, 1)) == 0.05


def test_an_estimated_cost_is_never_reported_as_a_rise():
    run = make_run({"a": "P"}, cell={"cost_usd": 1, "cost_estimated": True})
    assert kinds(finish(run, night({"a": "P"}))) == []


@pytest.mark.parametrize("healthy_nights", [1, KEPT_HEALTHY + 5])
def test_an_entry_that_is_left_after_the_recovery_accepts_no_later_regression(good, healthy_nights):
    rules = Rules(accepted={("a", "form"): "known"})
    run = night({"a": "F"}, night({"a": "F"}, good, ALWAYS, rules=rules), rules=rules)
    assert kinds(run) == ["accepted"]
    for _ in range(healthy_nights):
        run = night({"a": "P"}, run, rules=rules)
    again = night({"a": "F"}, run, ALWAYS, rules=rules)
    assert again.review.failed and "give a new reason" in again.review.notes[0]
    assert night({"a": "F"}, again, rules=rules).review.failed
    assert kinds(night({"a": "F"}, again, rules=Rules(accepted={("a", "form"): "known again"}))) == ["accepted"]
