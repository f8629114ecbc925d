"""The viewer's charts over runs."""

import random

import pytest

from harness.analysis.rates import mean_interval
from harness.contract.sent import Sent, Slot
from harness.report.summary import Summary
from harness.report.viewer.site import Site
from harness.report.viewer.trends import run_figures, trends
from tests.runs import finish, make_run

TASKS = {f"t{number}": "P" if number else "F" for number in range(10)}


def charted(*runs):
    return trends([run_figures(Summary(run)) for run in runs])


def sending(prompt, earlier=(), **fields):
    sent = Sent()
    sent.add(Slot("t1", "system prompt"), prompt, prompt)
    return finish(make_run({"a": TASKS}, sent=sent.stored(), **fields), earlier=earlier)


def test_each_model_has_its_figures_and_a_control_has_none():
    run = make_run({"a": TASKS, "reference": TASKS}, cell={"model_seconds": 2, "saved_usd": 0.02})
    texts = [
        [point.text.split("\n")[0] for one in chart.series for point in one.points] for chart in charted(run).charts
    ]
    assert texts == [["a: 90% (60% to 98%)"], ["a: $0.030 ($0.030 to $0.030)"], ["a: 2.00s (2.00s to 2.00s)"]]


def test_an_unknown_cost_or_time_is_no_point():
    run = make_run({"a": TASKS})
    run.cells[0].cost_usd = None
    assert [len(chart.series) for chart in charted(run).charts] == [1, 0, 0]


def test_changes_are_marked_at_the_first_drawn_run_that_has_them():
    first = sending("Be kind.")
    only_misses = sending("Be brief.", [first], failed_in=first.id)
    runs = [first, only_misses, sending("Be brief.", [only_misses]), sending("Be brief.", image="sha256:b")]
    runs += [sending("Be brief.", image="sha256:b") for _ in range(2)]
    runs[-1].models[0].model_id = "a-2"
    drawn = charted(*runs)
    marks = [(mark.run.id, [kind for kind, _ in mark.changes]) for mark in drawn.marks]
    assert marks == [(runs[2].id, ["prompt"]), (runs[3].id, ["image"]), (runs[5].id, ["model id"])]
    assert drawn.runs == 5


def test_the_first_page_draws_one_suite_and_each_point_leads_to_its_run(output):
    runs = [finish(make_run({"a": TASKS}, suite_name=name)) for name in ("shop", "help", "shop")]
    for run in runs:
        output.save(run)
    for target, wanted in {"/": runs[::2], "/?suite=help": runs[1:2]}.items():
        page = Site(output).respond(target).page
        assert [run for run in runs if f'/runs/{run.id}"><title>a: 90%' in page] == wanted


@pytest.mark.parametrize("count", [5, 30])
def test_the_interval_of_a_mean_covers_it_95_times_in_100(count):
    draw = random.Random(0)
    intervals = [mean_interval([draw.gauss(10, 1) for _ in range(count)]) for _ in range(1000)]
    assert 930 <= sum(low <= 10 <= high for low, high in intervals) <= 970
