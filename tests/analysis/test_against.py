"""The rule by which an edit is weighed, on cells that are written out as marks."""

from random import Random
from statistics import fmean

import pytest

from harness.analysis.against import Weighing
from harness.analysis.rules import Rules
from harness.contract.outcomes import RULES
from harness.contract.results import Cell, ModelInfo, Run
from scripts.simulate_against import PROMISED, simulate

CAUSES = {"P": "passed", "F": "missed", "C": "fixture-crash", "O": "outage", "B": "budget-spent", "T": "task-crash"}


def weigh(cases, rules=None, trials=1):
    """Each case is the marks of the old version and of today's. A mark in lower case was replayed."""
    run = Run(id="run", trials=trials, models=[ModelInfo(name="m")])
    for number, sides in enumerate(cases):
        for before, marks in zip((True, False), sides, strict=True):
            for trial, mark in enumerate(marks, 1):
                cause, rerun = CAUSES[mark.upper()], before or trial > trials
                fields = {"model": "m", "task": f"t{number}", "trial": trial, "before": before, "rerun": rerun}
                cell = Cell(id="c", status=RULES[cause].status, cause=cause, reused_replies=mark.islower(), **fields)
                (run.reruns if rerun else run.cells).append(cell)
    return Weighing(run, rules or Rules())


@pytest.mark.parametrize(
    ("before", "after", "kind", "is_rerun"),
    [
        ("P", "P", None, False),
        ("F", "F", "failing", False),
        ("F", "C", "failing", False),
        ("", "F", "new", False),
        ("T", "F", "new", False),
        ("P", "F", "unsettled", True),
        ("PPP", "FFF", "unsettled", True),
        ("PPPP", "FFFF", "broken", False),
        ("pPPP", "fFFF", "unsettled", True),
        ("PPPP", "CCCC", "broken", False),
        ("FFFF", "PPPP", "mended", False),
        ("PPP", "FPP", "flaky", False),
        ("PF", "FP", "flaky", False),
        ("P", "O", "unsettled", True),
        ("PP", "OP", None, False),
        ("O", "P", None, False),
        ("O", "F", "unsettled", True),
        ("OO", "FP", "unsettled", True),
        ("B", "P", "unsettled", False),
        ("PPPP", "FOOO", "unsettled", False),
        ("PB", "FB", "unsettled", False),
    ],
)
def test_one_case(before, after, kind, is_rerun):
    weighing = weigh([(before, after)])
    comparison = weighing.comparison()
    assert [case.kind for case in comparison.cases] == ([kind] if kind else [])
    assert bool(weighing.wanted()) == is_rerun
    assert (comparison.worse, comparison.unsettled) == (kind == "broken", kind == "unsettled")


def test_more_cases_need_more_proof_for_each():
    others = [("P", "P")] * 99
    assert weigh([("P" * 7, "F" * 7), *others]).wanted()
    assert weigh([("P" * 8, "F" * 8), *others]).comparison().worse


def test_a_rerun_draws_the_values_that_differed():
    assert weigh([("PPP", "PFP")], trials=3).wanted() == [("m", "t0", 2)]


def test_a_model_that_repeats_itself_is_not_evidence_for_the_pass_rate():
    cases = [("P" * 8, "F" * 8), *[("P", "P")] * 20]
    assert weigh(cases).comparison().rates[0].conclusion == "noise"
    accepted = weigh(cases, Rules(accepted={("M", "t0"): "It is meant."})).comparison()
    assert not accepted.worse and accepted.cases[0].detail.endswith("Accepted: It is meant.")


def test_a_fall_spread_over_many_cases_fails_unless_it_is_accepted():
    cases = [("PPP", "FPP")] * 12 + [("P", "P")] * 20
    assert weigh(cases).comparison().worse
    assert not weigh(cases, Rules(accepted_falls={("m", "*", None): "Cheaper."})).comparison().worse
    assert weigh(cases, Rules(accepted_falls={("m", "*", "a-night"): "An outage."})).comparison().worse


def test_a_replayed_fall_is_run_again_before_it_counts():
    weighing = weigh([("pPP", "fPP")] * 12 + [("p", "p")] * 20)
    assert not weighing.comparison().worse
    assert len(weighing.wanted()) == 20


def test_a_doubtful_fall_that_the_budget_cut_short_is_unsettled():
    assert weigh([("PPP", "FPP")] * 4 + [("PB", "PB")] * 20).comparison().unsettled


def test_checks_that_crash_on_both_sides_pass_nothing():
    assert weigh([("T", "T"), ("P", "P")]).comparison().unsettled
    assert not weigh([("T", "T"), *[("P", "P")] * 19]).comparison().unsettled


@pytest.mark.slow
@pytest.mark.parametrize("edit", PROMISED, ids=lambda edit: edit.name)
def test_the_gate_keeps_its_promises(edit):
    random = Random(0)
    ends = [simulate(edit, random) for _ in range(60)]
    assert edit.at_least <= fmean(comparison.worse for comparison, _ in ends) <= edit.at_most
    assert edit.at_least or max(cells for _, cells in ends) <= 400
