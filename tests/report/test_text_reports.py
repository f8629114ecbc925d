"""The terminal and Markdown reports."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.analysis.rules import Rules, Threshold
from harness.contract.results import Cell, Refusal
from harness.report.markdown import code, plain, render_markdown
from harness.report.publish import write_reports
from harness.report.summary import Summary
from harness.report.terminal import print_summary
from harness.report.transcript import other_refusals, print_transcript, read_transcript
from harness.store.layout import Output
from harness.text import one_line
from tests.runs import every_report, finish, make_run, night, printed

TASKS = ["malformed-mcp", *(f"task-{number}" for number in range(10))]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize("count", [2, 10])
def test_the_matrix_fits_80_columns_with_every_name_whole(count):
    names = [f"openrouter:vendor/model-{number}" for number in range(count)]
    text = printed(print_summary, night({name: dict.fromkeys(TASKS, "P") for name in names}))
    tables = text.rpartition("\n\n")[0]  # the headline and a list are never wrapped
    assert all(len(line) <= 80 for line in tables.splitlines() if not line.startswith("- "))
    assert all(text.count(name) >= 2 for name in names)
    assert len(re.findall(r"\bpass\b", text)) == 11 * count
    assert "11 of 11" in text and "\x1b" not in text


def test_controls_are_marked_and_not_counted():
    text = printed(print_summary, night({"reference": "P", "idle": "F", "a": "F"}))
    assert "reference (control)" in text and "a passed 0 of 1" in text
    assert "No model was measured" in printed(print_summary, night({"reference": "P"}))


def test_trials_give_a_rate_an_interval_and_pass_hat_k():
    [head, row] = Summary(night({"a": {"x": "PPPPP", "y": "PPPFF"}})).totals_table
    assert (head[3], row[1:4]) == ("pass^5", ["8 of 10", "80% (28-98%)", "50%"])


def test_an_unknown_cost_is_never_zero():
    run = make_run({"a": "PP", "b": "P"})
    run.cells[1].cost_usd = run.cells[2].cost_usd = None
    run.cells[1].attempts[0].unknown_cost = True
    assert [row[-2] for row in Summary(run).totals_table[1:]] == ["$0.010 + unknown", "unknown"]
    assert Summary(run).facts.endswith("+ unknown")


@pytest.mark.parametrize(
    ("letters", "fields", "said"),
    [("PI", {"partial": "Ctrl-C"}, "in a partial run"), ("U", {}, "set THE_KEY"), ("PB", {}, "the budget is spent")],
)
def test_every_report_says_what_was_not_run(output, letters, fields, said):
    run = finish(make_run({"a": letters}, **fields))
    write_reports(run, output)
    assert said in printed(print_summary, run)
    assert all(said in (output.root / name).read_text() for name in ("report.md", "report.html"))


def test_hostile_text_cannot_drive_a_terminal(stored, output):
    cell = stored.cells[0]
    transcript = printed(print_transcript, cell, read_transcript(output.cell_folder(stored.id, cell)))
    for text in (transcript, printed(print_summary, stored)):
        assert "[red]x[/bold]" in text
        assert not re.search(r"[\x1b\x00\u202e]|^\s*::", text, re.MULTILINE)
    for part in ("Fill in the form.", "I should look first.", "Model calls shell", "Refused shell", "Image: 1.png"):
        assert part in transcript


def test_markdown_leads_with_the_score_and_keeps_hostile_text_inert(stored, output):
    text = render_markdown(Summary(stored), output)
    assert text.startswith("# ❌ a regressed on form") and "2 models passed 4 of 5, with 1 not measured." in text
    assert f"conch-eval repro a.form.1 --run {stored.id} --out '{output.root}'" in text
    tags = set(re.findall(r"<(\w+|!--)", MARKDOWN.render(text)))
    assert "table" in tags and not tags & {"script", "img", "a", "!--"}


def test_the_default_folder_needs_no_out_flag(stored):
    assert "--out" not in render_markdown(Summary(stored), Output(Path(".evals")))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab `*_[]()<>|&~#!\\:/;\n", min_size=1).filter(str.strip))
def test_any_text_comes_back_from_markdown_as_itself(text):
    for escape, kind in ((plain, "text"), (code, "code_inline")):
        [inline] = MARKDOWN.parseInline(escape(text))
        assert {token.type for token in inline.children} == {kind}
        assert "".join(token.content for token in inline.children) == one_line(text)


def test_markdown_stays_under_a_mebibyte_and_says_what_it_left_out(output):
    run = finish(make_run({"a": "F" * 400, "z": "U"}, cell={"reason": "字" * 2000}))
    text = render_markdown(Summary(run), output)
    assert len(text.encode()) < 1 << 20
    left_out = int(re.search(r"(\d+) more are left out", text)[1])
    assert text.count("conch-eval repro") + left_out == 400
    assert "set THE_KEY" in text


def test_a_refusal_that_is_the_reason_is_not_said_twice():
    refusals = [Refusal(by="approver", tool=tool, reason="no") for tool in ("shell", "fetch")]
    cell = Cell(id="a", model="a", task="t", trial=1, status="fail", refusals=refusals)
    cell.reason = "The approver refused shell: no. (1 more)"
    assert other_refusals(cell) == ["The approver refused fetch: no"]


def test_the_score_leads_every_report_and_a_score_of_nothing_is_not_green(output):
    terminal, markdown, page = every_report(night({"a": "FFFF"}), output)
    headline = "a passed 0 of 4"
    assert f"\n{headline}\n" in terminal and markdown.startswith(f"# 🟡 {headline}\n")
    assert f'<header class="mixed">\n<h1 class="status">{headline}</h1>' in page


@pytest.mark.parametrize(
    ("results", "tone"),
    [
        ({"a": "PP", "keyless": "UU", "idle": "FF"}, "pass"),
        ({"reference": "P", "idle": "F"}, "pass"),
        ({"a": "P" * 19 + "F"}, "mixed"),
        ({"a": "P" * 19 + "E"}, "mixed"),
        ({"a": "P" * 19 + "B"}, "mixed"),
        ({"a": "P", "reference": "F"}, "mixed"),
        ({"a": "P", "idle": "P"}, "mixed"),
        ({"a": "U"}, "mixed"),
        ({"a": "PE"}, "fail"),
    ],
)
def test_green_means_that_all_is_well(results, tone):
    assert Summary(night(results)).tone == tone


def test_a_regression_that_is_still_open_is_not_green():
    broken = night({"a": "F"}, night({"a": "PPPPP"}), "F" * 12)
    assert Summary(night({"a": {"ask": "P"}}, broken)).tone == "mixed"


def test_the_terminal_is_bounded_and_shows_the_misses_first():
    run = make_run({"a": {f"task-{number}": "P" if number < 2999 else "F" for number in range(3000)}})
    for task in run.tasks:
        task.tags = [f"tag-{task.id}"]
    lines = printed(print_summary, finish(run)).splitlines()
    assert len(lines) < 200 and lines[3].split() == ["task-2999", "fail"]
    assert "... and 2,940 more in report.html and the run file" in lines


def test_an_estimated_cost_is_shown_as_one(output):
    run = make_run({"a": "P"}, cell={"cost_estimated": True})
    run.cells[0].attempts[0].cost_estimated = True
    for text in every_report(finish(run), output):
        assert text.count("$0.010 (estimated)") >= 2 and "spent in all: $0.010 (estimated)" in text
    finish(run, rules=Rules({"tasks": {"meanCostUsd": Threshold(direction="max", value=1)}}))
    assert run.review.gates[-1].detail.startswith("an estimated 0.01 ")


def test_every_report_groups_scores_by_tag(output):
    run = make_run({"a": {"x": "P", "y": "F", "z": "P"}, "b": {"x": "F", "y": "E", "z": "P"}})
    assert Summary(run).tags_table == []
    run.tasks[0].tags, run.tasks[1].tags = ["refunds", "easy"], ["refunds"]
    assert Summary(run).tags_table[1:] == [
        ["refunds", "2", "1 of 2, 50% (9-91%)", "0 of 1, 0% (0-79%)"],
        ["easy", "1", "1 of 1, 100% (21-100%)", "0 of 1, 0% (0-79%)"],
        ["(no tag)", "1", "1 of 1, 100% (21-100%)", "1 of 1, 100% (21-100%)"],
    ]
    assert all("refunds" in text for text in every_report(finish(run), output))
