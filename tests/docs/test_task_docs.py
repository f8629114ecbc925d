"""The pages on task files and the reference, and the example suite, checked with no container."""

import dataclasses
import inspect
import re

import pytest

import harness
from harness import HarnessError, load_suite
from harness.checks.expect import KINDS
from harness.suite.loaders.task_file import cases
from tests.suite.loaders.task_files import play, verdict
from tests.support import ROOT

REFERENCE = (ROOT / "docs/reference.md").read_text()
GUIDE = (ROOT / "docs/task-files.md").read_text()


def names_in(text):
    return set(re.findall(r"`(\w+)[`(=]", text))


def section(title):
    return re.search(rf"^#+ {title}\n(.*?)^#", REFERENCE, re.MULTILINE | re.DOTALL)[1]


def fields_of(model):
    if dataclasses.is_dataclass(model):
        return {field.name for field in dataclasses.fields(model)}
    return {field.alias or name for name, field in getattr(model, "model_fields", {}).items()}


@pytest.mark.parametrize("name", harness.__all__)
def test_the_reference_has_each_public_name_with_its_fields(name):
    assert name in names_in(REFERENCE)
    public = getattr(harness, name)
    if fields := fields_of(public):
        assert fields - names_in(section(f"`{name}`")) == set()
    if name in ("Record", "Chat"):
        members = {member for member in vars(public) if not member.startswith(("_", "model_"))}
        assert members - names_in(section(f"`{name}`")) == set()
    if inspect.isfunction(public):
        written = re.search(rf"`{name}\((.*?)\)`", REFERENCE)[1]
        assert set(re.findall(r"\w+", written)) == set(inspect.signature(public).parameters)


def test_the_reference_has_each_field_and_expectation_of_a_task_file():
    for model in (
        cases.TaskFile,
        cases.Case,
        cases.PromptTurn,
        cases.SuitePath,
        cases.SignInFields,
        *cases.STEPS.values(),
    ):
        assert fields_of(model) - names_in(section("Task file fields")) == set()
    for model in KINDS.values():
        assert fields_of(model) - names_in(section("Expectations")) == set()


def test_the_references_example_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", REFERENCE, re.DOTALL)[1], names)
    assert names["record"].answer == "6 x 7 = **42**"


def test_the_guides_files_give_the_cases_and_the_messages_that_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks").mkdir()
    for name, text in re.findall(r"`(tasks/[\w.]+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL):
        (tmp_path / name).write_text(text)
    tasks = load_suite(".").tasks
    assert (list(tasks), tasks["save-note"].solve) == (["read-pin", "save-note", "price", "city"], None)
    for name in ("read-pin", "price", "city"):
        calls, (answer,) = play(tasks[name])
        assert verdict(tasks[name], answer, calls) is None
    assert f"\n{verdict(tasks['read-pin'], 'No.')}\n" in GUIDE

    notes = tmp_path / "tasks/notes.yaml"
    notes.write_text(notes.read_text().replace("prompt", "promt"))
    with pytest.raises(HarnessError) as raised:
        load_suite(".")
    assert f"\n{raised.value}\n" in GUIDE


def test_each_support_case_of_the_example_passes_with_its_own_answer_and_fails_with_none():
    suite = load_suite(ROOT / "examples/git-and-support")
    assert (len(suite.select(["git"])), len(suite.select(["support"])), len(suite.variants)) == (10, 30, 2)
    for task in suite.select(["support"]):
        _, (answer,) = play(task)
        assert verdict(task, answer) is None
        assert "Wanted" in verdict(task, "I do not know.")
