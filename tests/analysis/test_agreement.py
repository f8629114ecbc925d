import pytest

from harness.analysis.agreement import Agreement, corrected
from harness.analysis.stats import Tally, Z


def test_the_figures_of_a_known_table():
    agreement = Agreement(good=Tally(679, 137), bad=Tally(89, 584))
    figures = [agreement.sensitivity, agreement.specificity, agreement.kappa]
    assert [round(figure.value, 3) for figure in figures] == [0.832, 0.868, 0.696]
    assert [round(end, 2) for end in agreement.kappa.interval] == [0.66, 0.73]
    assert not agreement.too_few and not agreement.no_better_than_chance


def test_the_correction_is_the_published_one():
    rate, centre, error = corrected(0.7, 500, Agreement(good=Tally(45, 5), bad=Tally(10, 40)))
    assert (rate, centre - Z * error, centre + Z * error) == pytest.approx((0.714, 0.608, 0.847), abs=0.001)


def test_a_few_labels_that_all_agree_do_not_prove_a_judge():
    agreement = Agreement(good=Tally(4, 0), bad=Tally(0, 4))
    assert (agreement.kappa.value, agreement.too_few) == (1, True)
    assert agreement.kappa.interval[0] < 0.5


def test_repeated_labels_make_no_interval_narrower():
    once, tenfold = Agreement(Tally(4, 1), Tally(1, 4)), Agreement(Tally(40, 10), Tally(10, 40), distinct=0.1)
    assert (tenfold.sensitivity, tenfold.too_few) == (once.sensitivity, True)


@pytest.mark.parametrize(
    ("good", "bad"), [((50, 0), (50, 0)), ((0, 50), (0, 50)), ((10, 40), (40, 10)), ((27, 23), (24, 26))]
)
def test_a_judge_that_is_no_better_than_chance_corrects_nothing(good, bad):
    agreement = Agreement(Tally(*good), Tally(*bad))
    assert (agreement.no_better_than_chance, corrected(0.5, 100, agreement)) == (True, None)


def test_labels_of_one_kind_give_no_kappa_and_no_correction():
    agreement = Agreement.of([(True, True)] * 40)
    assert (agreement.specificity, agreement.kappa, corrected(0.5, 100, agreement)) == (None, None, None)
