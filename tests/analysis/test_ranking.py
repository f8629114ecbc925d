"""The ranking of models, the intervals beside it, and the tasks that do not separate them."""

import json
import re
from itertools import product
from math import comb

import pytest
from markdown_it import MarkdownIt

from harness.analysis.ranking import compare_models, ranked_columns, settled_tasks
from harness.analysis.rates import pass_interval
from harness.analysis.stats import chance_of_lead, holm, wilson
from harness.contract.results import ExperimentInfo
from harness.report.markdown import render_markdown
from harness.report.plot import BOTTOM, TOP, plot
from harness.report.summary import Summary
from scripts.simulate_ranking import Scenario, share_covered, share_ordered
from tests import recorded
from tests.runs import HOSTILE, every_report, finish, make_cell, make_run

AGENTDOJO = recorded.FOLDER / "agentdojo-runs.jsonl"


def tasks(letters):
    """One task for each letter of a string, or for each string of a list."""
    return {f"t{number}": trials for number, trials in enumerate(letters)}


def orders(results):
    return [pair.order for pair in compare_models(make_run(results))]


@pytest.mark.parametrize("leads", [[], [0, 0], [1] * 6, [3, -1, 2, 2, 0, 5, -1], [-2, -2, 1]])
def test_the_paired_test_counts_every_choice_of_signs(leads):
    totals = [sum(signed) for signed in product(*((lead, -lead) for lead in leads))]
    assert chance_of_lead(leads) == sum(abs(total) >= abs(sum(leads)) for total in totals) / len(totals)


@pytest.mark.parametrize(("wins", "losses"), [(61, 40), (67, 34), (540, 460)])
def test_the_approximation_for_many_tasks_is_close_and_errs_towards_doubt(wins, losses):
    exact = 2 * sum(comb(wins + losses, count) for count in range(losses + 1)) / 2 ** (wins + losses)
    assert exact <= chance_of_lead([3] * wins + [-3] * losses) <= exact * 1.2


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_six_tasks_can_order_two_models_and_any_number_of_trials_of_five_cannot():
    assert orders({"a": tasks("F" * 6), "b": tasks("P" * 6)}) == [("b", "a")]
    assert orders({"a": tasks(["F" * 20] * 5), "b": tasks(["P" * 20] * 5)}) == [None]


def test_more_pairs_need_more_evidence():
    assert orders({"a": tasks("F" * 6), "b": tasks("P" * 6), "c": tasks("PPPFFF")}) == [None] * 3


def test_only_trials_that_both_measured_are_compared():
    run = make_run({"a": tasks(["PE", "PP", "PP", "EE"]), "b": tasks(["FP", "PP", "BB", "FF"])})
    run.reruns.append(make_cell("b", "t0", 3, "P", rerun=True))
    assert Summary(run).ranking.table[1] == ["a and b", "cannot tell", "2", "3 and 2 of 3", "1 and 0", "1.000"]
    apart = make_run({"a": tasks("PE"), "b": tasks("EF")})
    assert Summary(apart).ranking.table[1] == ["a and b", "cannot tell", "0", "-", "-", "-"]


@pytest.mark.parametrize("other", [{}, {"reference": "P", "idle": "F"}, {"a+terse": "F"}, {"b": "U"}, {"b": "E"}])
def test_one_real_model_gets_no_ranking(output, other):
    for text in every_report(finish(make_run({"a": "P", **other})), output):
        assert "Ranking" not in text and "do not separate" not in text


def test_an_experiment_gets_no_ranking():
    assert Summary(make_run({"a": "P", "b": "F"}, experiment=ExperimentInfo())).ranking is None


def test_one_column_stands_for_each_model():
    run = make_run(dict.fromkeys(["a+terse", "a", "b", "b+terse", "reference", "reference+terse"], "P"))
    assert ranked_columns(run) == ["a", "b"]
    assert ranked_columns(make_run(dict.fromkeys(["a+x", "a+y", "b+x", "b+y"], "P"))) == ["a+x", "b+x"]


def test_every_report_orders_only_what_the_test_supports(output):
    results = {"weak": "PF" + "F" * 12, "good": "PF" + "P" * 11 + "F", "best": "PF" + "P" * 12, "idle": "F" * 14}
    run = finish(make_run({name: tasks(letters) for name, letters in results.items()}))
    verdicts = ["good is better than weak.", "best is better than weak.", "Cannot tell good from best."]
    assert Summary(run).ranking.verdicts == verdicts
    for text in every_report(run, output):
        assert all(verdict in text for verdict in verdicts)
        assert re.search(r"Passed by every model, every time \(1\)\W+(b> )?t0\b", text)
        assert re.search(r"Never passed by any model \(1\)\W+(b> )?t1\b", text)
        assert "93% (69-99%)" in text


def test_a_task_is_settled_only_if_every_model_measured_it_and_nothing_says_otherwise():
    run = make_run(
        {
            "a": tasks(["PP", "FF", "PE", "PP", "PF", "FF", "FF"]),
            "b": tasks(["PP", "FF", "PP", "EE", "PP", "FF", "FF"]),
            "a+terse": {"t5": "FP"},
            "keyless": tasks(["UU"] * 7),
            "reference": tasks(["PP"] * 7),
            "idle": tasks(["FF"] * 7),
        }
    )
    run.reruns.append(make_cell("a", "t6", 3, "P", rerun=True))
    assert settled_tasks(run) == (["t0", "t2"], ["t1"])


def test_trials_that_agree_do_not_narrow_the_interval():
    run = make_run({"a": tasks(["PPPPP"] * 5 + ["FFFFF"] * 5 + ["EEEEE"])})
    low, high = wilson(0.5, 10)
    assert pass_interval(run.cells) == pytest.approx((low, high))
    assert plot(Summary(run)).points[0].low == pytest.approx(BOTTOM - low * (BOTTOM - TOP), abs=0.1)


def test_a_tag_has_pass_hat_k_and_says_when_it_covers_fewer_tasks(output):
    run = make_run({"a": tasks(["PP", "PF", "FE"]), "b": tasks(["PP", "PP", "PP"]), "c": tasks(["EE"] * 3)})
    for task in run.tasks:
        task.tags = ["all"]
    assert Summary(run).tags_table[1][3:] == ["6 of 6, 100% (44-100%)", "-"]
    assert Summary(run).tags_pass_hat_table[1] == ["all", "3", "50% of 2 tasks", "100%", "-"]
    assert all("pass^2 by tag" in text for text in every_report(finish(run), output))


def test_hostile_names_stay_inert(output):
    names = ["::error::planted", HOSTILE]
    results = {**tasks("P" * 8), names[0]: "P", names[1]: "F"}
    run = make_run({names[0]: results, names[1]: {**results, **tasks("F" * 8)}})
    for task in run.tasks:
        task.tags = names
    terminal, _, page = every_report(finish(run), output)
    assert "is better than" in terminal and not re.search(r"[\x1b\x00\u202e]|^\s*::", terminal, re.MULTILINE)
    assert "<script>window.hacked" not in page and "<img src=x" not in page
    rendered = MarkdownIt("commonmark").enable("table").render(render_markdown(Summary(run), output))
    assert not set(re.findall(r"<(\w+|!--)", rendered)) & {"script", "img", "a", "!--"}


def test_many_tasks_and_tags_are_bounded(output):
    run = make_run({name: tasks("PF" * 300) for name in "ab"})
    for task in run.tasks:
        task.tags = [f"tag-{task.id}"]
    terminal, markdown, page = every_report(finish(run), output)
    assert "t10 and 294 more" in terminal and terminal.count("tag-t") == 20
    assert markdown.count(" and 250 more") == page.count(" and 250 more") == 2
    assert page.count("tag-t") == 200 and "400 more tags" in page


def test_many_models_are_bounded():
    ranking = Summary(make_run({f"m{number}": "P" for number in range(30)})).ranking
    assert (len(ranking.verdicts), len(ranking.table)) == (29, 106) and "leaves out 330 pairs" in ranking.note


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [
        Scenario((0.5, 0.5), tasks=30),
        Scenario((0.7,) * 4, tasks=30),
        Scenario((0.5,) * 3, tasks=15, trials=4, uneven=True),
        Scenario((0.9, 0.9), tasks=30, trials=4, errors=0.6),
    ],
)
def test_equal_models_are_ordered_at_most_one_time_in_twenty(scenario):
    assert share_ordered(scenario, runs=1000) <= 0.05


def test_a_true_gap_is_found_and_the_interval_holds_when_trials_agree():
    assert share_ordered(Scenario((0.5, 0.9), tasks=30), runs=200) > 0.85
    assert share_covered(Scenario((0.5,), tasks=20, trials=5, uneven=True), runs=500) > 0.93


@pytest.mark.skipif(not AGENTDOJO.exists(), reason="set CONCH_EVAL_RECORDINGS to the recorded replies' folder")
def test_three_recorded_models_are_all_ordered():
    results = {}
    for line in AGENTDOJO.read_text().splitlines():
        record = json.loads(line)
        family = record["model"].split("-")[0]
        results.setdefault(family, {})[f"{record['suite']}-{record['task']}"] = "P" if record["passes"] else "F"
    assert set(orders(results)) == {("claude", "gpt"), ("claude", "gemini"), ("gpt", "gemini")}
