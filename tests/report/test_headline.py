"""The one sentence that every report opens with."""

import pytest

from harness.contract.results import Revision
from harness.contract.review import Gate
from harness.report.summary import Summary
from tests.runs import every_report, finish, make_run, night


def passing(count, of=40):
    return {f"t{number}": "P" if number < count else "F" for number in range(of)}


@pytest.mark.parametrize(
    ("passes", "headline"),
    [
        ({"a": 30}, "a passed 30 of 40"),
        ({"a": 30, "reference": 40}, "a passed 30 of 40"),
        ({"reference": 40}, "No model was measured, only controls: reference passed 40 of 40"),
        ({"a": 20, "a+v2": 40}, "v2 is better than base: 100% against 50%"),
        ({"a": 40, "a+v2": 20}, "v2 is worse than base: 50% against 100%"),
        ({"a": 28, "a+v2": 30}, "Cannot tell v2 from base: 75% against 70%"),
        ({"a": 20, "a+v2": 0, "a+v3": 36}, "v3 is better than base: 90% against 50%"),
        ({"a": 20, "b": 36}, "b is better than a: 90% against 50%"),
        ({"a": 28, "b": 30}, "Cannot tell a from b: 70% against 75%"),
        ({"a": 20, "b": 40, "c": 24}, "b is the best of 3 models: 100% against 50% to 60%"),
        ({"a": 20, "b": 40, "c": 38}, "None of 3 models is clearly the best: they passed 50% to 100%"),
    ],
)
def test_it_says_the_finding(passes, headline):
    assert Summary(night({model: passing(count) for model, count in passes.items()})).headline == headline


def test_failed_gates_follow_the_finding():
    run = night({"a": "PF"})
    run.review.gates = [Gate(name=name, state="failed", detail="") for name in ("passRate", "meanSteps", "--strict")]
    assert Summary(run).headline == "a passed 1 of 2, and 2 thresholds and --strict failed"


def test_every_report_names_the_label_and_the_commit(output):
    git = Revision(commit="0123456789", branch="tone", dirty=True)
    for report in every_report(finish(make_run({"a": "P"}, label="Shorter", git=git)), output):
        assert "Shorter · tone at 0123456 with uncommitted changes" in report
