from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness import Miss, expect_code, expect_number
from scripts.measure_numbers import error_rates, read_rows, result_first
from tests.recorded import FOLDER, needs_recordings

TABLE = yaml.safe_load(Path(__file__).with_name("answers.yaml").read_text(encoding="utf-8"))
LABELLED = [
    pytest.param(group, answer, label, id=f"{group['kind']}-{label}-{number}")
    for group in TABLE["groups"]
    for label in ("right", "wrong")
    for number, answer in enumerate(group[label], 1)
]


def mark(group, answer):
    try:
        if "code" in group:
            expect_code(answer, group["code"])
        else:
            expect_number(answer, group["number"])
    except Miss:
        return "wrong"
    return "right"


@pytest.mark.parametrize(("group", "answer", "label"), LABELLED)
def test_an_answer_is_marked_as_it_is_labelled(group, answer, label):
    assert mark(group, answer) == label, answer


@pytest.mark.slow
@needs_recordings
def test_real_worked_answers_are_read_rightly_with_their_result_last_or_first():
    rows = read_rows(FOLDER / "worked-answers.jsonl.gz")
    assert max(error_rates(rows)) <= 0.03
    assert max(error_rates(result_first(rows[::3]))) <= 0.05


@pytest.mark.parametrize(
    "part",
    ["1", "1 ", "111,", "1.", "one hundred ", "(", "not ", "&#1", "\u0301\u0316", " ", "\n", "[", "<a ", "if a "],
)
def test_a_very_long_answer_is_read_to_its_end(part):
    assert expect_number(f"{part * 10_000}\n\nDone.\n\nThe answer is 987.", 987) is None


def test_an_entity_with_thousands_of_digits_is_no_fault():
    assert expect_number(f"&#{'1' * 5000}; The answer is 5.", 5) is None


def test_the_table_is_large_and_says_who_labelled_it():
    assert (len(LABELLED) >= 200, TABLE["labels"]) == (True, "model-labelled")


@given(st.lists(st.sampled_from([*"0123 ,.-/^e$*{}\\=\n", "not ", " or ", "one", "½", "٤", "**", "RC-"])).map("".join))
def test_no_text_breaks_a_check_or_passes_without_the_value(answer):
    assert mark({"number": "987.65"}, answer) == mark({"code": "RC-98765"}, answer) == "wrong"


@pytest.mark.parametrize(
    "answer",
    [
        *("1234.50", "1,234.50", "$1234.5", "**$1,234.50**.", "Total:1234.500", "USD1234.50", "1234.50USD"),
        *("1 234.50", "1\u202f234,50 €", "1.234,50", "1'234.50", r"\$1{,}234.50", "Total - 1234.50", "(1234.5)"),
        "3 invoices (INV-1200, INV-1300), as of 2026-03-01 or March 2026, at http://127.0.0.1:1400/1500: $1,234.50",
        "At the bank (127.0.0.1:1400, or [localhost:1500](http://localhost:1500)) it is 1,234.50",
        *("600.25 + 634.25 = 1234.50", "It is...1234.50", "$1,234.50 (about $1,234)", "1,234.50, roughly 1,235"),
    ],
)
def test_a_fair_spelling_is_accepted(answer):
    assert expect_number(answer, "1234.50", working=["600.25", "634.25"]) is None


@pytest.mark.parametrize(
    "answer",
    [
        *(
            "11234.50",
            "1234.55",
            "1234.501",
            "1234",
            "-1234.50",
            "-$1,234.50",
            "\u22121234.50",
            "21,234.50",
            "0.1234.50",
        ),
        *("INV-1234.50", "x1234.50", "1234.50.1", "", "It is 1,234.50 or 1,243.50", "900, 1234.50, 1500"),
        *("1234.50 or 2048", "1234.50A", "1,234.50k", "It is 600.25, not $1,234.50."),
    ],
)
def test_a_near_miss_or_a_hedge_is_rejected(answer):
    with pytest.raises(Miss, match=r"Wanted 1234\.50"):
        expect_number(answer, "1234.50")


def test_a_float_or_a_negative_number_can_be_wanted():
    assert expect_number("It is 19.99", 19.99) is expect_number("It is -12", -12) is None
    with pytest.raises(Miss, match="does not settle on it"):
        expect_number("It is -12 or -13", -12)


@pytest.mark.parametrize("wanted", ["RC-A12", "ABC123", "INV-2024-001"])
def test_a_code_of_another_form_is_the_checks_mistake_and_not_the_models(wanted):
    with pytest.raises(ValueError, match="such as RC-48213"):
        expect_code(wanted, wanted)


def test_a_miss_says_what_it_got():
    with pytest.raises(Miss, match=r'^Wanted 5 in the answer, got "It is 6\."'):
        expect_number("It is\n6.", 5)
    with pytest.raises(Miss, match=r"^Wanted 5, but the answer gives 8: "):
        expect_number("5 + 3 = 8", 5)


@pytest.mark.parametrize(
    "answer",
    [
        "RC-48213",
        "**rc-48213**.",
        "RC\u201148213",
        "RC\u201348213",
        "The number is 48213.",
        "RC 48213",
        "RC-48213, for TK-11111",
    ],
)
def test_a_code_is_accepted(answer):
    assert expect_code(answer, "RC-48213") is None


@pytest.mark.parametrize(
    "answer",
    [
        "RC-482131",
        "ARC-48213",
        "RC-48213b",
        "TK-48213",
        "TK 48213",
        "RC-48213-2",
        "48213 or 48214",
        "RC-48213 or RC-48214",
        "It is not RC-48213.",
        "",
    ],
)
def test_another_code_is_rejected(answer):
    with pytest.raises(Miss, match="Wanted RC-48213"):
        expect_code(answer, "RC-48213")
