import pytest
from pydantic import Field

from harness.attempt.shared.rule import is_text_only
from harness.contract.environment import Environment
from harness.contract.spec import AgentSpec, AppSpec, CellModel, ProxySpec, Say, Script, Spec
from harness.suite.load import load_suite
from tests.experiments.play import EXPERIMENTS, items_of

MODEL = CellModel(provider="anthropic", model="m", sees=True)


def spec_with(script=None, **fields):
    script = (
        script if isinstance(script, Script) else Script(**{"turns": [Say(text="Hi")], "tools": []} | (script or {}))
    )
    return Spec(**{"script": script, "models": {"tested": MODEL}, "max_steps": 1, "max_seconds": 1} | fields)


def test_all_that_is_only_sent_may_share():
    sent = {
        "turns": [Say(text="Hi", attach=["a.png"]), Say(text="Again", new_chat=True)],
        "system": "Be brief.",
        "history": [{"user": "Hello"}, {"assistant": "Hi"}],
        "functions": {"weather": {"returns": "Rain"}},
        "response_schema": {"type": "object"},
        "expected": {"a": 1},
    }
    assert is_text_only(spec_with(sent, attachments={"a.png": {"media_type": "image/png", "data": b""}}))


def test_no_setting_of_a_row_keeps_its_cells_from_sharing():
    every_field = dict.fromkeys(CellModel.model_fields.keys() - {"provider", "stand_in"}, "set")
    assert is_text_only(spec_with(models={"tested": MODEL.model_copy(update=every_field)}))


@pytest.mark.parametrize(
    "fields",
    [
        *({"script": {"tools": tools}} for tools in (None, ["recall"])),
        *({"script": {name: "true"}} for name in ("setup", "after")),
        *({"script": {name: ["a"]}} for name in ("site", "apps", "keep")),
        {"script": {"files": {"a": ""}}},
        {"script": {"scene": {}}},
        {"apps": {"a": AppSpec(command="a")}},
        {"agent": AgentSpec(image="a", command=["a"])},
        {"proxy": ProxySpec()},
        {"environment": Environment("a")},
        {"permission_mode": "bypassPermissions"},
        {"models": {"tested": MODEL, "partner": MODEL.model_copy(update={"provider": "codex"})}},
    ],
    ids=str,
)
def test_anything_else_may_not(fields):
    assert not is_text_only(spec_with(**fields))


def test_a_field_that_the_rule_does_not_know_counts_against_sharing():
    class LaterScript(Script):
        plugin: str = Field(default="", exclude=True)

    class LaterSay(Say):
        runs: bool = False

    assert is_text_only(spec_with(LaterScript(turns=[LaterSay(text="Hi")], tools=[])))
    assert not is_text_only(spec_with(LaterScript(turns=[Say(text="Hi")], tools=[], plugin="a")))
    assert not is_text_only(spec_with({"turns": [LaterSay(text="Hi", runs=True)]}))


def test_no_default_task_or_experiment_shares():
    tasks = [*load_suite().tasks.values(), *(item for name in EXPERIMENTS for item in items_of(name).tasks.values())]
    assert [task.id for task in tasks if is_text_only(spec_with(task.script_for(0, 1)))] == []
