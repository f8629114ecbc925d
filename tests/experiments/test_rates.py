"""Rates, their intervals, the noise verdict, thresholds and the reports."""

import json
from random import Random

import pytest

from harness.analysis import rates
from harness.analysis.review import review
from harness.analysis.rules import Rules, Threshold
from harness.analysis.stats import wilson
from harness.contract.results import Score
from harness.errors import UsageError
from harness.report.publish import write_reports
from harness.report.terminal import print_summary
from harness.store.layout import Output
from harness.suite.rules import load_rules
from tests.experiments.play import emission_run
from tests.runs import finish, printed
from tests.support import ROOT, conch_eval

ALL, NONE, MOST = "PPPPPPP ", "FFFFFFF ", "PPPPPFF "


def emission(before, after):
    found = review(emission_run(after), emission_run(before), Rules()).rate_changes
    return [change.verdict for change in found if change.rate == "emissionRate"]


def test_the_run_file_has_each_rate_with_its_samples():
    stored = json.loads(emission_run({"a": "PP PF FE", "b": "UU UU UU"}).model_dump_json())["metrics"]
    assert stored["a"] == {
        "emissionRate": {"value": 0.6, "samples": 5},
        "falsePositiveRate": {"value": None, "samples": 0},
        "wellFormedRate": {"value": None, "samples": 0},
        "completionRate": {"value": 5 / 6, "samples": 6},
    }
    assert stored["b"]["completionRate"] == {"value": None, "samples": 0}


def test_every_report_gives_the_interval_and_the_denominator(tmp_path):
    run = finish(emission_run({"a": ALL * 10, "idle": NONE * 10}), emission_run({"a": NONE * 10}))
    write_reports(run, Output(tmp_path))
    for text in (printed(print_summary, run), *((tmp_path / f"report.{kind}").read_text() for kind in ("md", "html"))):
        for words in ("100% (72-100%), 70 of 70", "no samples", "idle (control)", "better, larger than the noise"):
            assert words in text


def test_trials_that_agree_add_nothing_and_trials_that_differ_do():
    agreeing = {str(n): Score(hits=7 * (n < 5), samples=7) for n in range(10)}
    differing = {str(n): Score(hits=3 + n % 2, samples=7) for n in range(10)}
    assert rates.interval(agreeing) == pytest.approx(wilson(0.5, 10))
    assert rates.interval(differing) == pytest.approx(wilson(0.5, 70))


@pytest.mark.parametrize("likeness", [0.2, 1, 50])
def test_in_simulation_the_interval_covers_and_noise_is_seldom_called_a_change(likeness):
    random, covered, alarms = Random(1), 0, 0

    def draw():
        chances = [random.betavariate(0.7 * likeness, 0.3 * likeness) for _ in range(10)]
        return {
            str(n): Score(hits=sum(random.random() < p for _ in range(7)), samples=7) for n, p in enumerate(chances)
        }

    for _ in range(400):
        before, after = draw(), draw()
        low, high = rates.interval(before)
        change, noise = rates.difference(before, after)
        covered += low <= 0.7 <= high
        alarms += abs(change) > noise
    assert covered / 400 >= 0.92 and alarms / 400 <= 0.07


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (ALL * 10, "noise"),
        (ALL * 8 + NONE * 2, "noise"),  # 14 misses, but of two items
        (MOST * 7 + ALL * 3, "worse"),  # as many, spread over seven
        (NONE * 10, "worse"),
        (NONE * 4, "unknown"),
    ],
)
def test_the_noise_verdict(after, verdict):
    assert emission({"a": ALL * 10}, {"a": after}) == [verdict]


def test_a_swap_of_models_is_compared_but_never_with_a_control_or_over_changed_items():
    assert emission({"a": NONE * 10}, {"b": ALL * 10}) == ["better"]
    assert emission({"idle": NONE * 10}, {"b": ALL * 10}) == []
    before, after = emission_run({"a": ALL * 10}), emission_run({"a": NONE * 5 + ALL * 5})
    for task in after.tasks[:5]:
        task.digest = "edited"
    found = review(after, before, Rules())
    assert {change.detail for change in found.rate_changes} == {"no change"} and "q0, q1" in found.notes[0]


@pytest.mark.parametrize(
    ("items", "limit", "state"),
    [(MOST * 10, 0.72, "failed"), (MOST * 10, 5 / 7, "passed"), (MOST * 7, 0.9, "not enforced")],
)
def test_a_threshold_needs_its_samples(items, limit, state):
    threshold = Threshold(direction="min", value=limit, minSamples=50)
    run = finish(emission_run({"a": items}), rules=Rules({"related-questions": {"emissionRate": threshold}}))
    assert [gate.state for gate in run.review.gates] == ["passed", state]
    assert run.review.failed == (state == "failed") and not run.review.findings


def test_a_threshold_on_another_experiments_rate_is_refused(tmp_path):
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    (tmp_path / "thresholds.json").write_text('{"draft-edits": {"emissionRate": {"direction": "min", "value": 1}}}')
    with pytest.raises(UsageError, match="Unknown metric 'emissionRate'"):
        load_rules(tmp_path)


def test_values_are_suggested_from_three_runs_and_the_baseline_is_of_the_same_mode(tmp_path):
    output, made = Output(tmp_path), []
    for items, mode in [
        (ALL * 9 + NONE, "adaptive"),
        (ALL * 10, "adaptive"),
        (ALL * 10, "quick"),
        (ALL * 10, "adaptive"),
    ]:
        run = emission_run({"a": items, "idle": NONE * 10}, mode)
        made.append(finish(run, rules=load_rules(ROOT), earlier=output.runs_of(run.suite)))
        output.save(made[-1])
    assert [run.review.baseline for run in made] == [None, made[0].id, None, made[1].id]
    assert "is suggested once 3 runs" in made[2].review.notes[-1]
    # 0.9, less twice the deviation of 0.9, 1 and 1.
    assert "emissionRate in thresholds.json: min 0.78, given 4 readings" in made[3].review.notes[0]


def test_compare_gives_the_verdict(tmp_path):
    runs = [emission_run({"a": ALL * 10}), emission_run({"a": NONE * 10}, "quick")]
    for run in runs:
        Output(tmp_path / ".evals").save(run)
    said = conch_eval("compare", *(run.id for run in runs), cwd=tmp_path).stdout
    assert "emissionRate for a: -100 points: worse, larger than the noise" in said
    assert "The mode changed from adaptive to quick." in said


def test_an_item_is_compared_when_its_older_digest_is_unknown():
    before, after = emission_run({"a": ALL * 10}), emission_run({"a": NONE * 10})
    for task in after.tasks:
        task.digest = "3:of another scheme"
    assert review(after, before, Rules()).rate_changes[0].verdict == "worse"


def test_variants_are_compared_on_each_rate_in_its_own_direction():
    run = emission_run({"a": NONE * 10, "a+eager": ALL * 10})
    for cell in run.cells:
        cell.scores["falsePositiveRate"] = cell.scores["emissionRate"]
    [comparison] = finish(run).review.variants
    verdicts = {difference.measure: difference.verdict for difference in comparison.differences}
    assert (verdicts["emissionRate"], verdicts["falsePositiveRate"]) == ("better", "worse")
    assert "wellFormedRate" not in verdicts


def test_the_noise_grows_with_the_number_of_models_that_are_compared():
    before = {str(item): Score(hits=0, samples=1) for item in range(11)}
    after = {str(item): Score(hits=int(item < 2), samples=1) for item in range(11)}
    alone, of_five = (rates.difference(before, after, models).noise for models in (1, 5))
    assert of_five / alone == pytest.approx(3.169 / 2.228, rel=0.01)  # t at 99% and 95%, with 10 degrees of freedom
