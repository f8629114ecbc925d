"""`export csv` opens rightly in a spreadsheet, and no text in it is a formula."""

import codecs
import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.contract.events import EVENTS, Event
from harness.contract.results import Score
from harness.export.spreadsheet import CUT, MAX_CHARACTERS, MAX_LINE_BREAKS, as_text
from harness.store.layout import Output
from tests.runs import HOSTILE, finish, make_run, store_events
from tests.support import conch_eval

SIGNS = ("=", "+", "-", "@", "\uff1d")


def test_each_cell_is_a_row_that_reads_back(tmp_path):
    output, run = Output(tmp_path / ".evals"), make_run({"m": "PFEPB", "idle": "F"})
    passed, missed, damaged, private, *_ = run.cells
    run.tasks[0].rates = {"polite": "higher"}
    passed.reused, passed.cost_usd, passed.reward, passed.scores = True, 1e-05, -1.0, {"polite": Score(samples=2)}
    missed.reason, missed.cost_usd, private.private = '=HYPERLINK("x")', None, True
    answer = 'Café, "東京" 🙂\nand a second line'
    for cell, text in ((passed, answer), (missed, HOSTILE), (private, "zq-secret")):
        store_events(output, run, cell, [Event(kind="reply", text="Let me see."), Event(kind="reply", text=text)])
    (store_events(output, run, damaged, []) / EVENTS).write_text("{\n")
    output.save(finish(run))

    done = conch_eval("export", "CSV", cwd=tmp_path)
    assert "Wrote 6 cells to .evals/cells.csv" in done.stdout
    assert f"Passed over the answer of {damaged.id}" in done.stderr
    data = (output.root / "cells.csv").read_bytes()
    assert data.startswith(codecs.BOM_UTF8 + b"run,id,model,")
    assert [text for text in (b"zq-secret", b"\x00", b"\x1b") if text in data] == []
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert [(row["id"], row["status"]) for row in rows] == [(cell.id, cell.status) for cell in run.cells]
    wanted = {"answer": answer, "reused": "true", "cost_usd": "0.00001", "reward": "-1", "polite_samples": "2"}
    assert wanted.items() <= rows[0].items()
    assert (rows[1]["reason"], rows[1]["cost_usd"]) == ('\'=HYPERLINK("x")', "")
    assert (rows[4]["reason"], rows[4]["control"], rows[5]["control"]) == ("the budget is spent", "false", "true")


@given(st.text(st.sampled_from([*SIGNS, *"a,;\"' \t\r\n\u00a0"]), max_size=8), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whichever_separator_the_reader_expects(text, separator):
    line = io.StringIO()
    csv.writer(line).writerow(["id", as_text(text), "next"])
    for row in csv.reader(io.StringIO(line.getvalue(), newline=""), delimiter=separator):
        assert [cell for cell in row if cell.strip().startswith(SIGNS)] == []


@pytest.mark.parametrize("text", ["a" * MAX_CHARACTERS, "a\n" * MAX_LINE_BREAKS, "2 + 2 = 4, a-b; me@example.com"])
def test_text_that_fits_and_is_no_formula_is_left_alone(text):
    assert as_text(text) == text


@pytest.mark.parametrize("piece", ["a", "🙂", "a\n", ";="])
def test_text_that_does_not_fit_is_cut_and_says_so(piece):
    cell = as_text("a" + piece * MAX_CHARACTERS)
    assert cell.endswith(CUT)
    assert len(cell.encode("utf-16-le")) <= 2 * MAX_CHARACTERS
    assert cell.count("\n") <= MAX_LINE_BREAKS
