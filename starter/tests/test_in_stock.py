"""Tests a case's check on made-up records, with no container. Run these with pytest, or delete them."""

from pathlib import Path

import pytest

from harness import Miss, Record, load_suite

TASK = load_suite(Path(__file__).parent.parent).task("in-stock")
SCRIPT = TASK.script_for(seed=0, trial=1)
LOOKED_UP = {"kind": "call", "name": "count_stock", "arguments": {"item": "hinges"}}


def test_the_right_count_passes():
    record = Record(script=SCRIPT, events=[LOOKED_UP, {"kind": "reply", "text": "We have 275."}])
    assert TASK.check(record) is None


def test_a_near_miss_fails():
    with pytest.raises(Miss, match="Wanted 275"):
        TASK.check(Record(script=SCRIPT, events=[LOOKED_UP, {"kind": "reply", "text": "We have 1275."}]))


def test_a_guess_fails():
    with pytest.raises(Miss, match="count_stock"):
        TASK.check(Record(script=SCRIPT, events=[{"kind": "reply", "text": "We have 275."}]))
