import pytest

from conch.tools.page_actions import key_combination
from conch.tools.page_text import PageParts, changes, compact, masked
from harness.suite.solving import Seen, Stuck

SNAPSHOT = """\
- main [ref=e2]:
  - heading "Contact us" [level=1] [ref=e3]
  - generic [ref=e4]:
    - paragraph [ref=e5]:
      - generic [ref=e6]:
        - text: Topic
        - combobox "Topic" [active] [ref=e7]:
          - option "Billing"
    - paragraph [ref=e8]: We answer within a day.
    - generic [ref=e9] [cursor=pointer]: More"""


def test_a_page_keeps_its_words_and_the_refs_that_can_be_used():
    assert compact(SNAPSHOT).split("\n") == [
        '- heading "Contact us"',
        '- combobox "Topic" [ref=e7]:',
        '  - option "Billing"',
        "- paragraph: We answer within a day.",
        "- generic [ref=e9]: More",
    ]


@pytest.mark.parametrize(
    ("password", "shown"), [("e", "e"), ('a"b: c', '"a\\"b: c"'), ("1234", '"1234"'), ("a  b", "a b")]
)
def test_a_password_is_masked_and_nothing_else(password, shown):
    assert masked(f'- textbox "Secret" [ref=e1]: {shown}', password) == '- textbox "Secret" [ref=e1]: ••••'


def test_only_a_change_within_the_same_page_is_shortened():
    before = "Page: A\nURL: /a\n- textbox [ref=e1]\n- button [ref=e2]"
    assert changes(before, before.replace("e1]", "e1]: hi")).endswith("but for:\n- textbox [ref=e1]: hi")
    for after in (before.replace("/a", "/b"), before.removesuffix("\n- button [ref=e2]")):
        assert changes(before, after) == after


@pytest.mark.parametrize("line", ["word " * 2000, "é😀" * 2000])
def test_a_line_that_is_longer_than_a_part_is_cut_with_nothing_lost(line):
    parts = PageParts(f"Page: A\nURL: /a\n{line}", 2000)
    shown = [parts.show(number) for number in range(1, len(parts) + 1)]
    assert all(len(part.encode()) <= 2000 for part in shown)
    assert "".join(part.split("\n")[2] for part in shown) == line


@pytest.mark.parametrize(
    ("given", "key"),
    [("enter", "Enter"), ("Ctrl + A", "Control+a"), ("page down", "PageDown"), ("page-up", "PageUp"), ("+", "+")],
)
def test_a_key_is_known_as_people_spell_it(given, key):
    assert key_combination(given) == key


def test_a_solution_finds_a_ref_by_label_role_or_text():
    page = Seen(
        '- generic [ref=e1]: Save\n- link "Save" [ref=e2]\n- button "Save" [ref=e3]\n'
        "- listitem [ref=e4]: Menu\n- button [ref=e5]:\n  - paragraph: Book"
    )
    assert [page.ref("Save"), page.ref("Save", role="button"), page.ref("Menu"), page.ref("Book")] == [
        "e2",
        "e3",
        "e4",
        "e5",
    ]
    with pytest.raises(Stuck):
        page.ref("Men")
