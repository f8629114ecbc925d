import pytest

from conch.tools.page_text import changes, compact, masked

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
