"""The verdict as a function of what was stored."""

import asyncio

import pytest

from harness import Miss, Record, Say, Script, Task
from harness.attempt.verdict import verdict
from harness.contract.events import Event
from harness.contract.observed import AfterNotes, Observed, Trouble
from harness.contract.record import AfterResult
from harness.store.attempts import load_observed
from harness.store.layout import Output
from tests.in_process import LOCKER, InProcessContainer, run_in_process
from tests.support import write_suite

SCRIPT = Script(turns=[Say(text="Go.")], after="test -f a", keep=["out/*.txt"])
RECORD = Record(script=SCRIPT, events=[Event(kind="end", name="done")], after=AfterResult(status=1))


def miss(record):
    raise Miss("No.")


TASK = Task(id="a", summary="", script=lambda _: SCRIPT, check=miss)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({}, "missed"),
        ({"after": None}, "missed"),
        ({"keep": ["out/b.txt"]}, "missed"),
        ({"after": "test -f b"}, "run-again"),
        ({"keep": ["b.txt"]}, "run-again"),
    ],
)
def test_a_record_that_lacks_what_todays_check_needs_gets_no_verdict(edit, cause):
    assert verdict(Observed(record=RECORD), TASK, SCRIPT.model_copy(update=edit)).outcome.cause == cause


@pytest.mark.parametrize("kind", ["timeout", "broken"])
@pytest.mark.parametrize(
    ("models", "solved", "status"),
    [(True, None, "fail"), (True, "same-trouble", "error"), (False, None, "error"), (False, "passes", "fail")],
)
def test_the_solution_decides_who_is_to_blame(kind, models, solved, status):
    notes = AfterNotes(trouble=Trouble(kind=kind, text="Why.", models=models), solved=solved)
    outcome = verdict(Observed(record=RECORD, after=notes), TASK).outcome
    assert outcome.rule.status == status and "Why." in outcome.reason


def test_our_own_start_is_not_the_models_time_and_the_stored_attempt_gives_its_verdict(tmp_path, monkeypatch):
    drive = InProcessContainer._drive

    async def start_slowly(container):
        await asyncio.sleep(3)
        return await drive(container)

    monkeypatch.setattr(InProcessContainer, "_drive", start_slowly)
    run = run_in_process(tmp_path / "out", suite=write_suite(tmp_path / "s", tasks={"a": LOCKER}), models=["reference"])
    (cell,) = run.cells
    observed = load_observed(Output(tmp_path / "out").cell_folder(run.id, cell), cell)
    assert cell.status == "pass" and 0 < observed.seconds < 3 and cell.seconds < 3
    assert verdict(observed, TASK).outcome == ("missed", "No.")
