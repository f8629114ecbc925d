"""`--reuse` pays only for what changed, and never passes a recorded reply off as a new one."""

import asyncio
import json
import re
import shutil

import httpx
import pytest

from harness.analysis.forecast import expected_cost
from harness.contract.exchange import EXCHANGES, Exchange
from harness.contract.frames import RequestHead
from harness.contract.outcomes import Outcome
from harness.errors import UsageError
from harness.gateway.clock import Clock
from harness.gateway.model import forward
from harness.gateway.model.gateway import Gateway
from harness.gateway.model.grants import Grant
from harness.gateway.model.money import Budget
from harness.gateway.model.reuse import Reuse, Unreachable, reusable_replies
from harness.gateway.redact import MARK, Redactor
from harness.gateway.wires import WIRES
from harness.plan.settings import ExperimentSettings, Settings
from harness.report.summary import Summary
from harness.run.runner import planning
from harness.store.layout import Output
from harness.store.merge import join_shards
from tests.experiments.play import item, write_items
from tests.in_process import at_start, engine_lost
from tests.run.reusing import ROW, Loop, by_task, history
from tests.support import ROOT, logged


@pytest.fixture
def loop(tmp_path, provider):
    return Loop(tmp_path, provider)


def test_only_what_differs_is_paid_for_and_only_that_enters_the_history(loop):
    first = loop.run(seed=7)
    loop.cases["b"]["prompt"] = "Please read note b."
    loop.cases["c"]["note"] = "dark red c"  # which shows in its second request
    second = loop.run(reuse=first.id)
    assert (loop.calls, second.reuse, second.seed) == (3, first.id, 7)
    assert by_task(second, "reused") == {"a": True, "b": False, "c": False}
    assert by_task(second, "reused_replies") == {"a": 2, "b": 0, "c": 1}
    a, b, c = second.cells
    assert (a.status, a.cost_usd, a.tokens) == ("pass", 0, first.cells[0].tokens)
    assert a.saved_usd == a.full_cost_usd == first.cells[0].cost_usd > 0
    assert second.spent_usd == pytest.approx(b.cost_usd + c.cost_usd)
    assert history(second) == {"a": ["P"], "b": ["P", "P"], "c": ["P"]}
    assert second.review.warnings == []
    assert "has replies for 3 of 3 cells" in loop.said
    assert f"Reused from run {first.id}: 1 cell, and 1 more in part" in " ".join(Summary(second).lead)
    assert Summary(second).group("m", "a").figures.endswith(", reused")
    stored = json.loads(Output(loop.out).latest.read_text())["cells"]
    assert [cell.get("reused") for cell in stored] == [True, None, None]
    assert expected_cost([("m", "a")], [second]) == expected_cost([("m", "a")], [first])

    # A run that reused is as good a source, and still knows what its replies first cost.
    third = loop.run(reuse="latest")
    assert (loop.calls, third.spent_usd, third.cells[0].saved_usd) == (0, 0, a.saved_usd)
    assert (history(third), third.review.warnings) == (history(second), [])


def test_checks_are_applied_afresh_and_a_reused_miss_is_not_rerun(loop):
    first = loop.run(trials=6, tasks=("a",))
    loop.cases["a"]["want"] = "blue"
    second = loop.run(trials=6, tasks=("a",), reuse="latest", confirm=True)
    assert {(cell.status, cell.reused) for cell in second.cells} == {("fail", True)}
    assert (loop.calls, second.reruns, history(second)) == (0, [], history(first))


def test_a_rerun_always_asks_the_model(loop):
    loop.run(trials=8, tasks=("a",))
    loop.cases["a"] |= {"prompt": "Go.", "note": "blue"}
    broken = loop.run(trials=8, tasks=("a",), out=loop.out.with_name("elsewhere"))
    Output(loop.out.with_name("elsewhere")).save(broken.model_copy(update={"cells": broken.cells[1:]}))
    run = loop.run(tasks=("a",), reuse=str(loop.out.with_name("elsewhere")), confirm=True)
    assert run.reruns
    assert loop.calls == 2 * len(run.all_cells)


def test_another_trial_model_id_or_setting_is_not_served(tmp_path, provider):
    loop = Loop(tmp_path, provider, models=("fake", "other"))
    first = loop.run(tasks=("a",))
    assert [cell.reused for cell in loop.run(tasks=("a",), trials=2, reuse=first.id).cells] == [True, False]
    for row in (ROW.replace("fake", "other"), ROW.replace("price", "temperature=0.5, price")):
        loop.models(row)
        assert loop.run(tasks=("a",), reuse=first.id).cells[0].reused_replies == 0
    loop.models(ROW.replace('"m"', '"renamed"'))
    assert loop.run(tasks=("a",), reuse=first.id).cells[0].reused


def test_an_edited_variant_is_paid_for_and_compared_at_full_cost(loop):
    loop.models(variants='Variant("v", system="Be brief.")')
    loop.run()
    loop.models(variants='Variant("v", system="Be short.")')
    run = loop.run(reuse="latest")
    assert {(cell.model, cell.reused) for cell in run.cells} == {("m", True), ("m+v", False)}
    (cost,) = (one for one in run.review.variants[0].differences if one.measure == "meanCostUsd")
    assert cost.base == pytest.approx(cost.variant, rel=0.2)


def test_a_failed_exchange_is_never_reused_but_a_retried_one_is(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(forward, "FIRST_WAIT", 0.001)
    faults = {"red a": [500], "red b": [500] * forward.TRIES}

    def fail(request):
        for text, statuses in faults.items():
            if statuses and text.encode() in request.content:
                return httpx.Response(statuses.pop())
        return None

    loop = Loop(tmp_path, provider, intercept=fail)
    assert by_task(loop.run(), "cause") == {"a": "passed", "b": "outage", "c": "passed"}
    run = loop.run(reuse="latest")
    assert (loop.calls, by_task(run, "reused_replies")) == (1, {"a": 2, "b": 1, "c": 2})
    assert {cell.status for cell in run.cells} == {"pass"}


@pytest.mark.parametrize(("flags", "cause"), [({"max_usd": 0}, "budget-spent"), ({"env": {}}, "not-recorded")])
def test_with_no_budget_or_no_key_the_rest_is_skipped_until_it_is_resumed(loop, flags, cause):
    first = loop.run(tasks=("a", "b"))
    loop.cases["b"]["note"] = "dark red"
    run = loop.run(reuse="latest", **flags)
    assert (loop.calls, by_task(run, "cause")) == (0, {"a": "passed", "b": cause, "c": cause})
    assert ("OPENROUTER_API_KEY is not set" in run.cells[1].reason) == (cause == "not-recorded")
    assert run.cells[2].attempts == []
    resumed = loop.run(resume=True, reuse="latest", max_usd=10)
    assert (loop.calls, resumed.id, resumed.reuse) == (3, run.id, first.id)
    assert by_task(resumed, "reused_replies") == {"a": 2, "b": 1, "c": 0}


def test_resume_needs_the_same_run_to_reuse(loop):
    first, second = loop.run(), loop.run()
    assert loop.run(reuse=first.id, jobs=1, backend=at_start({2}, engine_lost)).partial
    with pytest.raises(UsageError, match="another --reuse"):
        loop.run(resume=True, reuse=second.id)
    Output(loop.out).run_file(first.id).unlink()
    with pytest.raises(UsageError, match=f"reuses run {first.id}, which is no longer at"):
        loop.run(resume=True)


def test_a_control_is_reused_only_for_itself_and_only_while_its_solution_stands(loop):
    loop.run(models=("reference",))
    loop.cases["b"]["say"] = "blue"
    run = loop.run(models=("reference", "idle"), reuse="latest")
    assert [cell.id for cell in run.cells if cell.reused] == ["reference.a.1", "reference.c.1"]
    assert [cell.id for cell in run.cells if cell.status == "pass"] == ["reference.a.1", "reference.c.1"]


def test_a_private_items_replies_are_reused_and_stay_private(tmp_path, provider):
    loop = Loop(tmp_path, provider, lambda chat: "zq-secret")
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.DOTALL)
    write_items(loop.suite / "experiments/brevity.jsonl", item("open", "fact"))
    write_items(loop.suite / "_local/brevity.jsonl", item("mine", "fact"))
    (loop.suite / "experiments/brevity.py").write_text(source)
    flags = {"experiment": ExperimentSettings("brevity"), "tasks": ("mine",)}
    first = loop.run(**flags)
    run = loop.run(reuse=first.id, **flags)
    assert (loop.calls, run.cells[0].reused, run.metrics) == (0, True, first.metrics)
    assert not [path for path in loop.out.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]
    with pytest.raises(UsageError, match="is of 'brevity', not of 'tasks'"):
        loop.run(reuse=first.id)


def test_each_shard_reuses_the_whole_run_and_the_merge_keeps_the_marks(loop):
    first = loop.run()
    shards = [(loop.out, loop.run(shard=(part, 2), reuse="latest")) for part in (1, 2)]
    merged = join_shards(shards)
    assert (merged.reuse, merged.spent_usd, [cell.reused for cell in merged.cells]) == (first.id, 0, [True] * 3)


def test_a_run_is_named_as_people_type_it_and_a_bad_one_costs_nothing(loop):
    with pytest.raises(UsageError, match="No run of this suite"):
        loop.run(reuse="latest")
    first, output = loop.run(tasks=("a",)), Output(loop.out)
    elsewhere = loop.out.with_name("elsewhere")
    for name in (output.latest, output.run_file(first.id), f"{output.run_folder(first.id)}/", loop.out):
        assert loop.run(tasks=("a",), reuse=str(name), out=elsewhere).cells[0].reused
    with pytest.raises(UsageError, match=f"Did you mean '{first.id}'"):
        loop.run(reuse=first.id[:-1])
    (output.cell_folder(first.id, first.cells[0]) / EXCHANGES).write_text("{\n")
    assert loop.run(tasks=("a",), reuse=first.id).cells[0].reused_replies == 0
    assert "cannot be read, so they are not reused" in loop.said
    shutil.rmtree(output.run_folder(first.id))
    with pytest.raises(UsageError, match="has no reply to reuse"):
        loop.run(reuse=first.id)


def test_the_plan_says_what_will_be_called_again(loop):
    loop.run()
    (loop.suite / "mcp.json").write_text('{"mcpServers": {"wiki": {"url": "http://127.0.0.1:9/mcp"}}}')
    loop.cases["a"]["more"] = {"apps": ["wiki"], "hosts": ["127.0.0.1:9"]}
    loop.save()
    for reuse in (None, "latest"):
        with logged() as said, planning(Settings(out=loop.out, suite=loop.suite, reuse=reuse), loop.server.env):
            again = [line.partition(", so ")[2] for line in said if "called again" in line]
        assert again == ["the server wiki will be called again.", "those hosts will be called again."] * bool(reuse)


TARGET, SECRET = "/v1/chat/completions", "Europe/Lisbon"
NO_KEY = Unreachable(Outcome("not-recorded", "No key."))


def request(text, **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **fields}


class Client:
    """Asks a gateway whose roles have only recorded replies."""

    def __init__(self, folder, recorded):
        redactor, self.received = Redactor([SECRET]), []
        grants = []
        for role in ("tested", "partner", "describer"):
            upstream = Reuse([reusable_replies(recorded, role, redactor)], NO_KEY, redactor)
            grants.append(Grant(role, WIRES["chat"].for_agents(), "m", upstream, key=role))
        self.gateway = Gateway(grants, Clock(100), Budget(0), redactor, folder / EXCHANGES)
        self.data = self.received.append
        self.head = self.end = lambda *_: None

    def ask(self, role, body):
        head = RequestHead(method="POST", target=TARGET, headers={"authorization": role}, length=0)
        asyncio.run(self.gateway.handle(head, json.dumps(body).encode(), self))
        return self.received[-1] if self.gateway.failure is None else self.gateway.failure[1].outcome.cause


def test_each_role_has_its_own_replies_and_the_models_time_still_counts(tmp_path):
    roles = ("partner", "tested", "describer")
    recorded = [Exchange(role=role, target=TARGET, request=request("Hi"), body=role, seconds=20) for role in roles]
    client = Client(tmp_path, [*recorded, recorded[1]])
    assert [client.ask(role, request("Hi")) for role in roles] == list(roles)
    assert 40 <= client.gateway.clock.used < 60  # all but the partner's
    # A cell that had to do without its describer would measure something else.
    assert [client.ask(role, request("Hi")) for role in ("describer", "tested")] == ["not-recorded"] * 2


@pytest.mark.parametrize(
    ("recorded", "asked", "is_served"),
    [
        ({"request": request("Hi", user="1")}, request("Hi", user="2"), True),
        ({"request": request("Hi", max_completion_tokens=5)}, request("Hi", max_tokens=5), True),
        ({"request": request(f"In {MARK}")}, request(f"In {SECRET}"), True),
        ({"request": request("Hi", max_tokens=6)}, request("Hi", max_tokens=5), False),
        ({"target": "/v1/other"}, request("Hi"), False),
        ({"abandoned": True}, request("Hi"), False),
        ({"cause": "cut-stream"}, request("Hi"), False),
        ({"body": f"In {MARK}"}, request("Hi"), False),
        ({"seconds": 101}, request("Hi"), False),
    ],
)
def test_what_counts_as_the_same_request_and_a_whole_reply(tmp_path, recorded, asked, is_served):
    exchange = Exchange(**{"target": TARGET, "request": request("Hi"), "body": "Hello"} | recorded)
    assert Client(tmp_path, [exchange]).ask("tested", asked) == ("Hello" if is_served else "not-recorded")
