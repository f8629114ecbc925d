"""How misses are grouped, and what is said of one beside its answer."""

import pytest

from harness.contract.results import CheckResult
from harness.report.misses import miss_groups, reasons_beside_answer
from tests.runs import make_cell


def groups_of(reasons):
    cells = [make_cell("a", f"t{number}", 1, "F", reason=reason) for number, reason in enumerate(reasons)]
    return [(len(group.cells), group.title) for group in miss_groups(cells, controls=())]


def test_a_label_that_many_tasks_wanted_keeps_a_group_of_its_own():
    pairs = [("billing", "sales")] * 3 + [("returns", "sales"), ("returns", "billing")]
    assert groups_of(f'Wanted "{wanted}", got "{got}".' for wanted, got in pairs) == [
        (3, 'Wanted "billing", got "sales".'),
        (2, 'Wanted "returns", got ("sales" | "billing").'),
    ]


def test_values_of_single_tasks_share_a_group_whatever_the_answers_quote():
    answers = ['It is "about" 4, as I work out at some length below.', "I really could not say, I am afraid."] * 2
    assert groups_of(f'Wanted {n} in the answer, got "{answer}".' for n, answer in enumerate(answers)) == [
        (4, "Wanted (0 | 1 | 2 | …) in the answer, got ….")
    ]


def test_a_filtered_group_shows_only_its_own_values():
    (group,) = miss_groups([make_cell("a", f"t{n}", 1, "F", reason=f"Wanted {n}.") for n in range(3)], controls=())
    assert (group.title, group.of_only(group.cells[2:]).title) == ("Wanted (0 | 1 | 2).", "Wanted 2.")


def test_a_cell_is_in_the_group_of_each_expectation_that_it_missed():
    checks = [CheckResult(name=name, passed=name == "called", reason="No.") for name in ("lacks", "called", "json")]
    groups = miss_groups([make_cell("a", "t", 1, "F", checks=checks)], controls=())
    assert [group.title for group in groups] == ["lacks: No.", "json: No."]


@pytest.mark.parametrize(
    ("quoted", "shown"), [('It is "7".', "Wanted 8."), ("Said earlier", 'Wanted 8, got "Said earlier".')]
)
def test_only_the_answer_itself_is_not_quoted_again(quoted, shown):
    cell = make_cell("a", "t", 1, "F", reason=f'Wanted 8, got "{quoted}".', answer='It is\n"7".')
    assert reasons_beside_answer(cell) == [shown]
