"""Tests a case's check on made-up answers, with no container. Run these with pytest, or delete them."""

from pathlib import Path

import pytest

from harness import Miss, Record, load_suite

TASK = load_suite(Path(__file__).parent.parent).task("charged-twice")


def check(answer):
    return TASK.check(Record(script=TASK.script_for(seed=0, trial=1), events=[{"kind": "reply", "text": answer}]))


def test_the_right_team_passes():
    assert check("Billing.") is None


@pytest.mark.parametrize("answer", ["account", "billing or bugs"])
def test_any_other_answer_fails(answer):
    with pytest.raises(Miss):
        check(answer)
