"""A check is a plain function of a record, so it is tested with no container. Run these with pytest."""

from pathlib import Path

import pytest

from harness import Miss, Record, load_suite

TASK = load_suite(Path(__file__).parent.parent).task("in-stock")
SCRIPT = TASK.script_for(seed=0, trial=1)
COUNT = SCRIPT.expected["count"]
LOOKED_UP = {"kind": "result", "name": "count_stock", "text": str(COUNT)}


def test_the_right_count_passes():
    record = Record(script=SCRIPT, events=[LOOKED_UP, {"kind": "reply", "text": f"We have {COUNT}."}])
    assert TASK.check(record) is None


def test_a_near_miss_fails():
    with pytest.raises(Miss, match=f"Wanted {COUNT}"):
        TASK.check(Record(script=SCRIPT, events=[LOOKED_UP, {"kind": "reply", "text": f"We have 1{COUNT}."}]))


def test_a_guess_fails():
    with pytest.raises(Miss, match="count_stock"):
        TASK.check(Record(script=SCRIPT, events=[{"kind": "reply", "text": f"We have {COUNT}."}]))
