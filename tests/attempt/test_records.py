import pytest

from harness.attempt.records import MAX_LINES, read_record
from harness.contract.events import EVENTS, STATE
from harness.contract.spec import Say, Script
from harness.contract.untrusted import MAX_VALUES

SCRIPT = Script(turns=[Say(text="Hello")])
SOUND = b'{"kind": "user", "text": "so far"}\n'


def call(arguments):
    return b'{"kind": "call", "arguments": {"a": %s}}\n' % arguments


BAD_LINES = {
    "not JSON": (b"nonsense\n", "expected"),
    "not UTF-8": (call(b'"\xff"'), "unicode"),
    "half a character": (call(rb'"\ud800"'), "hex escape"),
    "NaN": (call(b"NaN"), "expected value"),
    "infinite": (call(b"1e999"), "out of range"),
    "long number": (call(b"9" * 5000), "out of range"),
    "deep": (call(b"[" * 70 + b"]" * 70), "nested more than 64 deep"),
    "deeper than the parser": (b"[" * 100_000 + b"\n", "recursion limit"),
    "wide": (call(b"[" + b"0," * MAX_VALUES + b"0]"), "1,000,000 values"),
    "many lines": (b"\n" * MAX_LINES, "20,000 lines"),
    "unknown kind": (b'{"kind": "\\u001b[2J"}\n', "kind: Input should be"),
    "many errors": (b'{"kind": "result", "images": [%s0]}\n' % (b"0," * 4999), "5,000 of its fields are wrong"),
}


@pytest.mark.parametrize("case", BAD_LINES)
def test_the_events_before_a_bad_line_are_kept(case):
    line, reason = BAD_LINES[case]
    record, problems = read_record(SCRIPT, {EVENTS: SOUND + line + SOUND})
    assert [event.text for event in record.events] == ["so far"]
    assert reason in problems[EVENTS]
    assert problems[EVENTS].isprintable()


def test_a_last_line_cut_short_is_left_out():
    record, problems = read_record(SCRIPT, {EVENTS: SOUND + SOUND[:10]})
    assert (len(record.events), problems) == (1, {})


@pytest.mark.parametrize("state", [b"{}\n{}", b"\n", b"[]"])
def test_a_state_that_could_not_be_read_back_is_a_problem(state):
    assert list(read_record(SCRIPT, {STATE: state})[1]) == [STATE]
