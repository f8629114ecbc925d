import pytest

from harness.analysis.calibration import Calibration, Label, corrected_rates
from harness.contract.results import Cell, CheckResult, ModelInfo, Run
from scripts.simulate_calibration import Scenario, coverage


def cells(count, status, rubrics=("a",), task=None):
    """A rubric may hold {}, for the cell's number."""
    made = []
    for number in range(count):
        checks = [CheckResult(name="r", passed=status == "pass", rubric=each.format(number)) for each in rubrics]
        name = task or f"{status}{rubrics}{number}"
        made.append(Cell(id="c", model="m", task=name, trial=1, status=status, checks=checks))
    return made


def labels(rubrics=("a",), table=(45, 5, 10, 40), **fields):
    pairs = [(True, True)] * table[0] + [(True, False)] * table[1] + [(False, True)] * table[2]
    return [
        Label(rubric=rubric.format(number), answer=str(number), person=person, judge=judge, **fields)
        for number, (person, judge) in enumerate(pairs + [(False, False)] * table[3])
        for rubric in rubrics
    ]


def rate_of(all_cells, all_labels, drawn_from=(), control=False):
    run = Run(id="r", models=[ModelInfo(name="m", control=control)], cells=all_cells)
    return corrected_rates(run, Calibration(judge="j", labels=all_labels, drawn_from=list(drawn_from)))["m"]


JUDGED = cells(350, "pass") + cells(150, "fail")


def test_a_run_that_the_judge_alone_decided_gets_the_published_interval():
    rate = rate_of(JUDGED, labels())
    assert (rate.rate, *rate.interval) == pytest.approx((0.714, 0.608, 0.847), abs=0.001)


def test_what_code_decided_is_not_corrected_and_an_error_is_not_counted():
    by_code = cells(400, "fail", ()) + cells(100, "pass", ()) + cells(50, "error")
    assert rate_of(JUDGED + by_code, labels()).rate == pytest.approx((500 * 5 / 7 + 100) / 1000)


def test_labels_on_other_rubrics_correct_nothing():
    assert "same rubrics" in rate_of(JUDGED, labels(["b"])).problem
    assert "200 judged cells" in rate_of(JUDGED + cells(200, "pass", ["b"]), labels(), drawn_from="ab").problem


def test_a_few_cells_with_a_new_rubric_may_have_gone_either_way():
    known, new = (rate_of(JUDGED + cells(50, "pass", [rubric]), labels()) for rubric in "ab")
    assert not new.problem and new.interval[0] < known.interval[0] - 0.05


def test_a_sample_speaks_for_the_table_that_it_was_drawn_from():
    table, some = cells(350, "pass", ["r{}"]) + cells(150, "fail", ["r{}"]), labels(["r{}"])
    assert rate_of(table, some).problem
    assert rate_of(table, some, [f"r{number}" for number in range(350)]).rate == pytest.approx(5 / 7)


def test_several_rubrics_are_one_verdict_and_need_labels_on_all():
    both = cells(350, "pass", "ab") + cells(150, "fail", "ab")
    assert rate_of(both, labels("a")).problem
    assert rate_of(both, labels("ab")) == rate_of(JUDGED, labels("ab")) == rate_of(JUDGED, labels("a"))


def test_labels_on_two_rubrics_serve_cells_that_have_one_each():
    assert rate_of(JUDGED + cells(350, "pass", "b") + cells(150, "fail", "b"), labels("ab")).labelled == 200


def test_trials_of_a_few_tasks_are_worth_less_than_as_many_tasks():
    trials = [cell for task in range(10) for cell in cells(50, "pass" if task < 7 else "fail", task=str(task))]
    low, high = rate_of(trials, labels()).interval
    assert high - low > 0.6


def test_labels_of_a_controls_answers_do_not_correct_a_model():
    assert rate_of(JUDGED, labels(control=True)).problem
    assert not rate_of(JUDGED, labels(control=True), control=True).problem


@pytest.mark.parametrize(
    ("table", "said"), [((3, 0, 0, 3), "too few"), ((40, 5, 0, 0), "too few"), ((30, 20, 30, 20), "than chance")]
)
def test_labels_that_show_nothing_give_no_rate(table, said):
    assert said in rate_of(JUDGED, labels(table=table)).problem


def test_a_rate_past_what_the_judge_can_give_keeps_an_interval():
    low, high = rate_of(cells(500, "pass"), labels(table=(70, 30, 10, 90))).interval
    assert low < 0.9 and high == 1


def test_new_labels_replace_only_those_on_their_own_rubrics():
    stored = Calibration(judge="j", labels=labels("ab")).updated(labels("a", (1, 0, 0, 0)), [])
    assert [sum(label.rubric == rubric for label in stored.labels) for rubric in "ab"] == [1, 100]


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.55, 0.9])
@pytest.mark.parametrize("count", [30, 100])
def test_the_interval_holds_the_true_rate(rate, count):
    found = coverage(Scenario(rate, count, tasks=120), runs=300)
    assert found.covered >= 0.93 and found.given >= 0.9 and found.width < 0.6
    assert found.uncorrected < 0.93
