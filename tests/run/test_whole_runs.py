"""History, rates and lost output, through the real run loop over the in-process back end."""

import errno
import json
import os

import pytest

from harness.errors import SetupError
from harness.report.publish import ReportNotWrittenError
from harness.report.summary import Summary
from harness.report.transcript import read_transcript
from harness.store import layout
from harness.store.layout import Output, load_record
from tests.in_process import LOCKER, run_in_process
from tests.runs import every_report, kinds

MODEL = "reference@ollama"
WITH_A_RATE = LOCKER.replace(
    "solve=solve)",
    'solve=solve, rates=[Rate("readRate", "higher")], evaluate=lambda record: {"readRate": bool(record.calls)})',
)


@pytest.fixture
def nightly(tmp_path):
    def run(task=LOCKER, suite="shop", variants="", **settings):
        (tmp_path / suite / "tasks").mkdir(parents=True, exist_ok=True)
        (tmp_path / suite / "tasks/locker.py").write_text(task)
        (tmp_path / suite / "models.py").write_text(f"MODELS = []\n{variants}")
        return run_in_process(tmp_path / "out", suite=tmp_path / suite, models=[MODEL], **settings)

    return run


def numbers(tmp_path, run):
    output = Output(tmp_path / "out")
    return [load_record(output.cell_folder(run.id, cell)).expected["number"] for cell in run.all_cells]


def broken_for(number):
    return LOCKER.replace('path="locker").text', f'path="locker").text.replace("{number}", "0")')


def test_a_break_on_one_input_that_once_passed_is_rerun_on_it_and_confirmed(nightly, tmp_path):
    first = numbers(tmp_path, nightly(trials=14))[0]
    broken = nightly(broken_for(first))
    assert kinds(broken) == ["regression"] and numbers(tmp_path, broken) == [first] * 5


def test_an_input_that_never_passed_is_rerun_on_fresh_values(nightly, tmp_path):
    [unseen] = numbers(tmp_path, nightly(suite="elsewhere", seed=7))
    nightly(trials=14)
    missed = nightly(broken_for(unseen), seed=7)
    assert kinds(missed) == ["flaky"] and {cell.values_trial for cell in missed.reruns} == {None}


def test_two_suites_with_one_task_id_share_no_history(nightly, tmp_path):
    first = numbers(tmp_path, nightly(trials=14))[0]
    other = nightly(broken_for(first), suite="bank")
    assert (other.review.baseline, kinds(other), other.reruns) == (None, [], [])


def test_a_task_with_rates_keeps_its_history_and_shows_gates_and_compares_its_rates(nightly, tmp_path):
    first = nightly(WITH_A_RATE, trials=2)
    limit = {"tasks": {"readRate": {"direction": "min", "value": 0.5}}}
    (tmp_path / "shop/thresholds.json").write_text(json.dumps(limit))
    second = nightly(WITH_A_RATE, trials=2)
    assert second.review.baseline == first.id and len(second.review.tracks[0].history) == 2
    assert [change.rate for change in second.review.rate_changes] == ["readRate"]
    stored = json.loads((tmp_path / "out/latest.json").read_text())
    assert stored["metrics"] == {MODEL: {"readRate": {"value": 1, "samples": 2}}} and stored["review"]["shifts"]
    assert all("readRate" in text for text in every_report(second, Output(tmp_path / "out")))
    assert Summary(second).noun == "Task"


def test_a_report_that_cannot_be_written_loses_no_run(nightly, tmp_path):
    (tmp_path / "out/report.html").mkdir(parents=True)
    with pytest.raises(ReportNotWrittenError, match="conch-eval report --run"):
        nightly()
    assert Output(tmp_path / "out").load().cells[0].status == "pass" and (tmp_path / "out/report.md").exists()


def test_a_disk_that_fills_at_the_run_file_is_resumed_with_no_cell_run_twice(nightly, monkeypatch):
    def full(run, file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(layout, "write_streamed", full)
        with pytest.raises(SetupError, match=r"No space left.*--resume"):
            nightly()
    [cell] = nightly(resume=True).cells
    assert (cell.status, len(cell.attempts)) == ("pass", 1)


def test_a_variant_is_paired_with_its_base_and_its_transcript_shows_what_was_sent(nightly, tmp_path):
    variants = 'from harness import Variant\nVARIANTS = [Variant("terse", system="Be terse.", temperature=0.5)]\n'
    run = nightly(variants=variants, trials=2)
    [comparison] = run.review.variants
    assert (comparison.variant, comparison.control, comparison.differences[0].cases) == ("terse", True, 1)
    folder = Output(tmp_path / "out").cell_folder(run.id, next(cell for cell in run.cells if "+" in cell.model))
    shown = {entry.title: entry.text for entry in read_transcript(folder)}
    assert shown["System prompt, as sent"] == "Be terse." and "temperature: 0.5" in shown["Settings, as sent"]
