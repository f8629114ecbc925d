"""Whether a variant helped: the pairing, the verdict, and what the reports say."""

import pytest

from harness.analysis.rules import Rules, Threshold
from harness.analysis.variants import mean_difference
from harness.report.summary import Summary
from scripts.simulate_variants import Scenario, share_called_different
from tests.runs import every_report, finish, make_run, night


def cases(letters):
    """Each word is one case's trials."""
    return {f"case-{number}": trials for number, trials in enumerate(letters.split())}


def compared(base, variant):
    [comparison] = night({"a": cases(base), "a+v": cases(variant)}).review.variants
    return comparison


@pytest.mark.parametrize(
    ("base", "variant", "verdict"),
    [
        ("F " * 6, "P " * 6, "better"),
        ("P " * 30, "F " * 6 + "P " * 24, "worse"),
        ("F " * 5, "P " * 5, "cannot tell"),
        ("FFFFFFFFFF " * 5, "PPPPPPPPPP " * 5, "cannot tell"),  # fifty trials, but five cases
        ("F " * 9 + "P " * 3, "P " * 9 + "F " * 3, "cannot tell"),
        ("P " * 30, "P " * 30, "cannot tell"),
    ],
)
def test_the_verdict_agrees_with_its_interval(base, variant, verdict):
    difference = compared(base, variant).differences[0]
    assert difference.verdict == verdict
    assert (difference.low <= 0 <= difference.high) == (verdict == "cannot tell") == bool(difference.more_cases)


def test_with_one_trial_the_interval_is_mcnemars():
    # 16 gains and 9 losses: the margin is 2 * sqrt(25) + 1 cases.
    assert mean_difference([1] * 16 + [-1] * 9 + [0] * 75, is_rate=True) == pytest.approx((0.07, -0.04, 0.18))


def test_trials_that_agree_add_no_certainty():
    once, often = (compared(("F" * k + " ") * 12, ("P" * k + " ") * 4 + ("F" * k + " ") * 8) for k in (1, 5))
    assert once.differences[0] == often.differences[0]


def test_cases_that_all_agree_do_not_prove_equality():
    difference = compared("P " * 10, "P " * 10).differences[0]
    assert (difference.low, difference.high, difference.detectable) == (-0.3, 0.3, 0.05)


def test_the_number_of_further_cases_would_settle_it():
    base, variant = "F " * 4 + "P " * 16, "P " * 4 + "F " + "P " * 15
    times = 1 + compared(base, variant).differences[0].more_cases // 20
    assert 2 < times < 8 and compared(base * times, variant * times).differences[0].verdict == "better"


def test_only_trials_measured_on_both_sides_are_paired():
    comparison = compared("PE FP E", "FP BP P")
    difference = comparison.differences[0]
    assert (difference.cases, difference.base, difference.variant) == (2, 1, 0.5)
    [flipped] = comparison.flipped
    assert (flipped.base_cell, flipped.variant_cell, flipped.trials) == ("a.case-0.1", "a+v.case-0.1", 1)


def test_less_cost_is_better_more_steps_are_worse_and_an_unknown_cost_is_no_sample():
    run = make_run({"a": cases("P " * 10), "a+v": cases("P " * 10)})
    for cell in run.cells[10:]:
        cell.cost_usd, cell.steps, cell.cost_estimated = 0.005, 5, True
    run.cells[0].cost_usd = None
    _, cost, steps = Summary(finish(run)).variants[0].table[1:]
    assert (cost[:3], cost[4]) == (["Cost a cell (estimated), over 9 cases", "$0.010", "$0.0050"], "better")
    assert steps == ["Steps a cell", "3.0", "5.0", "+2 steps (+0.54 to +3.5)", "worse"]


def test_over_all_models_a_task_is_one_case_and_controls_stay_apart():
    results = {}
    for row in ("a", "b", "reference"):
        results |= {row: cases("F " * 4), f"{row}+v": cases("P " * 4)}
    summary = Summary(night(results))
    assert [section.title for section in summary.variants] == [
        "v against base, over 2 models: cannot tell (4 cases)",
        "v against base, on a: cannot tell (4 cases)",
        "v against base, on b: cannot tell (4 cases)",
        "v against base, on reference (control): cannot tell (4 cases)",
    ]
    assert summary.score.startswith("2 models in 2 variants passed 8 of 16")
    assert [line for line in summary.lead if "Variant" in line] == [
        "Variant v against base, over 2 models: cannot tell, +100 points (-25 to +100)."
    ]


def test_with_no_base_the_first_variant_stands_for_it_and_a_skipped_one_is_not_compared():
    [comparison] = night({"a+x": "P", "a+y": "F", "a+z": "U"}).review.variants
    assert (comparison.variant, comparison.against) == ("y", "x")


def test_every_report_gives_the_difference_the_verdict_and_the_flipped_cases(output):
    results = {"a": cases("F " * 8 + "P P"), "a+terse": cases("P " * 10), "a+long": cases("F " * 9 + "P")}
    reports = every_report(night(results), output)
    for text in reports:
        assert "terse against base, on a: better (10 cases)" in text and "+80 points (+5.6 to +100)" in text
        assert "cannot tell; about 88 more cases would show a difference of 10 points" in text
    terminal, markdown, _ = reports
    assert "Flipped for the worse: case-8" in terminal and "**case-8** fails with long, passes with base" in markdown


def test_thresholds_and_require_apply_to_each_column():
    rules = Rules({"tasks": {"passRate": Threshold(direction="min", value=1)}})
    run = night({"a": "P", "a+x": "F", "b+x": "P", "b+y": "U"}, rules=rules, require=["A+X", "b"])
    assert [(gate.name, gate.model, gate.state) for gate in run.review.gates if gate.name != "completionRate"] == [
        ("passRate", "a", "passed"),
        ("passRate", "a+x", "failed"),
        ("passRate", "b+x", "passed"),
        ("--require", "a+x", "passed"),
        ("--require", "b+x", "passed"),
        ("--require", "b+y", "failed"),
    ]


def test_one_models_variants_are_not_every_model():
    assert night({"a": "F", "a+v": "F"}).review.warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.5, 0.9])
@pytest.mark.parametrize(("count", "trials", "uneven"), [(6, 1, False), (8, 3, True), (30, 1, False), (20, 3, False)])
def test_in_simulation_equal_variants_are_seldom_called_different(count, trials, uneven, rate):
    assert share_called_different(Scenario(count, trials, rate, rate, uneven), runs=300)["passRate"] <= 0.05


def test_in_simulation_a_large_gain_is_found():
    assert share_called_different(Scenario(30, 3, 0.5, 0.9), runs=50)["passRate"] >= 0.95


@pytest.mark.parametrize(("variants", "verdict"), [(1, "better"), (8, "cannot tell")])
def test_a_narrow_winner_among_many_variants_is_not_called_better(variants, verdict):
    others = {f"a+w{number}": cases("F " * 30) for number in range(variants - 1)}
    run = night({"a": cases("F " * 30), "a+v": cases("P " * 7 + "F " * 23), **others})
    difference = run.review.variants[0].differences[0]
    assert (difference.verdict, difference.low > 0) == (verdict, verdict == "better")
