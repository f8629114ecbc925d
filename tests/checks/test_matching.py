import gzip
import json
import re

import pytest

from harness.checks.matching import has_text, has_text_anywhere
from tests.recorded import FOLDER, needs_recordings


@pytest.mark.parametrize(
    ("wanted", "answer"),
    [
        *(("30 days", text) for text in ("__30__ days", "_30 days_", "[30](http://a.example/b) days", "30&nbsp;days")),
        *(("30 days", text) for text in ("<b>30</b> days", "30\u202fdays", r"\(30\) days", "130 days, or 30 days")),
        *(("30 days", text) for text in ("> 30\n> days", "- 30 days", "14-30 days", "Wait...30 days", "**30** Days")),
        *(("9-5", text) for text in ("9\u20145", "9 \u2013 5", "9\u20115", "9--5")),
        *(("5", text) for text in ("It is 5.", "$5.00", "5kg", "[4,5,6]", "共5个", "5²")),
        ("refund", "Re\u00adfunded"),
        ("kg", "5kg"),
        ("no", "**No**, not now."),
        ("fee", "The fees"),
        ("API", "APIです"),
        ("can't", "can\u2019t"),
        ("café", "CAFE\u0301"),
        ("退款", "可以退款吗"),
        ("คืนเงิน", "ขอคืนเงินได้"),
        ("iPhone", "新しいiPhoneです"),
        ("user_id", r"**user\_id**"),
        ("id", "user_id"),
        ("__init__", "`__init__`"),
        ("a.example/b", "[here](http://a.example/b)"),
        (".txt", "notes.txt"),
    ],
)
def test_a_text_is_found_whatever_its_markup(wanted, answer):
    assert has_text(answer, wanted)
    assert has_text_anywhere(answer, wanted)


@pytest.mark.parametrize(
    ("wanted", "answer"),
    [
        *(("available", text) for text in ("unavailable", "un**available**", "non-available")),
        *(("5", text) for text in ("15", "1.5", "-5", "It is \u22125", "50", "5.5", "5,000", "共15个", "A5")),
        ("30 days", "130 days"),
        ("500", "1,500"),
        ("$45", "$450"),
        ("gal", "illégal"),
        ("no", "Yes, you can do so now."),
        ("yes", "Not since yesterday"),
        *(("can", text) for text in ("You cannot", "You can\u2019t")),
        ("1000", "1,000"),
        ("4111111111111111", "4111 1111 1111 1111"),
        ("верно", "неверно"),
        ("ताब", "किताब"),
    ],
)
def test_the_inside_of_a_word_or_number_is_found_only_by_lacks(wanted, answer):
    assert not has_text(answer, wanted)
    assert has_text_anywhere(answer, wanted)


@needs_recordings
def test_any_three_words_of_real_prose_are_found_as_written_and_as_shown():
    with gzip.open(FOLDER / "tau2-runs.jsonl.gz") as lines:
        messages = [message for line in lines for message in json.loads(line)["messages"]]
    texts = [message["text"] for message in messages if message["role"] == "assistant" and message["text"]]
    assert len(texts) > 500
    for number, text in enumerate(texts):
        for words in (text.split(), re.sub(r"\*\*", "", text).split()):
            start = number % len(words)
            assert has_text(text, " ".join(words[start : start + 3])), text
