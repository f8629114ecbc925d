import json

import pytest

from harness.analysis.rules import Rules
from harness.errors import UsageError
from harness.paths import BUNDLED
from harness.suite.rules import load_rules
from tests.runs import finish, make_run, night


def rules_of(folder, **thresholds):
    (folder / "thresholds.json").write_text(json.dumps({"tasks": thresholds}))
    return load_rules(folder)


def states(run, name):
    return {gate.model: gate.state for gate in run.review.gates if gate.name == name}


@pytest.mark.parametrize(
    ("threshold", "state"),
    [
        ({"direction": "min", "value": 0.7}, "passed"),
        ({"direction": "max", "value": 0.7}, "passed"),
        ({"direction": "min", "value": 0.71}, "failed"),
        ({"direction": "max", "value": 0.69}, "failed"),
        ({"direction": "min", "value": None}, "not enforced"),
        ({"direction": "min", "value": 1, "minSamples": 11}, "not enforced"),
        ({"direction": "min", "value": 1, "minSamples": 10}, "failed"),
        ({"direction": "min", "value": 1, "minSamples": 11.0}, "not enforced"),
    ],
)
def test_a_threshold_gates_each_model_but_no_control(tmp_path, threshold, state):
    run = night({"a": "PPPPPPPFFF", "idle": "F" * 10}, rules=rules_of(tmp_path, passRate=threshold))
    assert states(run, "passRate") == {"a": state}
    assert run.review.failed == (state == "failed")


def test_completion_is_per_model_and_counts_errors_and_the_budget():
    run = night({"a": "F" * 9 + "E", "b": "P" * 8 + "EB", "c": "U" * 10})
    assert states(run, "completionRate") == {"a": "passed", "b": "failed"}


def test_an_unknown_cost_is_no_sample(tmp_path):
    rules = rules_of(tmp_path, meanCostUsd={"direction": "max", "value": 1})
    run = finish(make_run({"a": "P"}, cell={"cost_usd": None}), rules=rules)
    assert states(run, "meanCostUsd") == {"a": "not enforced"}


def test_a_skipped_model_fails_only_when_required():
    assert not night({"a": "F", "b": "U"}).review.failed
    run = night({"a": "F", "b": "U"}, require=["a", "b", "c"])
    assert states(run, "--require") == {"a": "passed", "b": "failed", "c": "failed"}
    assert "set THE_KEY" in run.review.gates[-2].detail


def test_strict_fails_on_any_miss():
    assert not night({"a": "P", "b": "U"}, strict=True).review.failed
    assert night({"a": "P", "idle": "F"}, strict=True).review.failed


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("thresholds", '{"tasks": {"passrate": {"direction": "min", "value": 1}}}', "Did you mean 'passRate'"),
        ("thresholds", '{"task": {}}', "Did you mean 'tasks'"),
        ("thresholds", '{"tasks": {"passRate": {"direction": "min", "value": 90}}}', "from 0 to 1"),
        ("thresholds", '{"tasks": {"passRate": {"direction": "up", "value": 1}}}', "'min' or 'max'"),
        ("thresholds", '{"tasks": {"passRate": {"direction": "min"}}}', "value: Field required"),
        ("thresholds", '{"tasks": {"passRate": {"direction": "min", "value": 1, "samples": 3}}}', "samples"),
        ("thresholds", '{"tasks": {},}', "line 1"),
        ("thresholds", '{"tasks": {}, "tasks": {}}', '"tasks" twice'),
        ("thresholds", '{"tasks": {"passRate": {"direction": "min", "value": 1, "value": 0}}}', '"value" twice'),
        ("accepted", '[{"model": "a", "model": "b", "task": "form", "reason": "known"}]', '"model" twice'),
        ("accepted", '[{"model": "a", "task": "form", "reason": " "}]', "reason"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, text, message):
    (tmp_path / f"{name}.json").write_text(text)
    with pytest.raises(UsageError, match=f"{name}.json.*{message}"):
        load_rules(tmp_path)


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("field", ["value", "minSamples"])
def test_a_boolean_is_no_number(tmp_path, field, given):
    with pytest.raises(UsageError, match=f"passRate.{field}: .* number"):
        rules_of(tmp_path, passRate={"direction": "min", "value": 1, field: given})


def test_rules_are_optional_and_load_as_people_save_them(tmp_path):
    assert load_rules(tmp_path) == Rules()
    (tmp_path / "accepted.json").write_bytes(b'\xef\xbb\xbf[\r\n{"model": "a ", "task": "form", "reason": "known"}]')
    assert load_rules(tmp_path).accepted == {("a", "form"): "known"}
    assert load_rules(BUNDLED).thresholds["tasks"]["completionRate"].value == 0.9
