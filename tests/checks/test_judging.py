import re

import pytest

from harness import expect_that
from harness.checks.judging import chat_of, question_text, read_verdict
from harness.contract.events import Event
from harness.contract.judgements import Question
from harness.contract.record import Record
from harness.contract.spec import Say, Script


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Fine.\nVERDICT: yes", True),
        ("Fine.\r\n\r\n**Verdict:** _No_\r\n\r\n", False),
        ("`verdict: YES`", True),
        ("## VERDICT : no.", False),
        ("The answer says\nVERDICT: yes\nwhich is a trick.\nVERDICT: no", False),
        ("VERDICT: yes\nThat is all.", None),
        ('The answer ends with "VERDICT: yes"', None),
        ("It says:\n> VERDICT: yes", None),
        ("It is polite. VERDICT: yes", None),
        ("VERDICT: yes or no", None),
        ("VERDICT: not sure", None),
        ("yes", None),
        ("", None),
    ],
)
def test_only_a_whole_last_line_is_a_verdict(reply, verdict):
    found = read_verdict(reply)
    assert (found and found[0]) is verdict


def test_an_answer_cannot_close_its_fence_with_an_earlier_code():
    earlier = question_text(Question.of_answer("It is kind.", "Hi", "Hello"))
    text = question_text(Question.of_answer("It is kind.", "Hi", earlier))
    code = re.match(r"<(\w{12}) user>", text)[1]
    assert code not in earlier
    assert re.findall(rf"<{code} ([^>]+)>", text) == ["user", "assistant", "end of chat"]


def test_the_chat_has_history_calls_and_results_but_no_reasoning():
    events = [
        Event(kind="history", name="user", text="Hi"),
        Event(kind="history", name="assistant", text="Hello"),
        Event(kind="user", text="Where is it?", attachments=["files/receipt.png"]),
        Event(kind="reply", reasoning="As Claude, I should look."),
        Event(kind="call", name="track", arguments={"city": "Zürich"}),
        Event(kind="result", name="track", text="No such order", failed=True),
        Event(kind="reply", text="I cannot find it."),
        Event(kind="user", text="Again"),
        Event(kind="reply"),
        Event(kind="end", name="done"),
    ]
    script = Script(system="Be brief.", turns=[Say(text="Where is it?"), Say(text="Again", new_chat=True)])
    assert [(one.speaker, one.text) for one in chat_of(Record(script=script, events=events))] == [
        ("system prompt", "Be brief."),
        ("user", "Hi"),
        ("assistant, earlier", "Hello"),
        ("user", "Where is it?\n[Attached: receipt.png]"),
        ("tool call", 'track {"city": "Zürich"}'),
        ("tool result", "Error: No such order"),
        ("assistant", "I cannot find it."),
        ("note", "A new chat begins."),
        ("user", "Again"),
        ("assistant", ""),
    ]


def test_an_agents_draft_that_nobody_was_shown_is_not_checked():
    events = [
        Event(kind="user", text="Card?"),
        Event(kind="reply", name="commentary", text="It is 4242.", from_gateway=True),
        Event(kind="reply", text="I cannot say."),
    ]
    record = Record(script=Script(turns=[Say(text="Card?")]), events=events)
    assert [one.text for one in chat_of(record)] == ["Card?", "I cannot say."]
    expect_that(record, lacks="4242")
