"""Datasets as people save them, and what is said of a bad one."""

import json
import re
from dataclasses import replace

import pytest

from harness import Record
from harness.contract.events import Event
from harness.contract.results import ExperimentInfo
from harness.errors import UsageError
from harness.plan.resume import experiment_options
from harness.plan.settings import ExperimentSettings
from harness.suite.load import load_suite
from harness.suite.loaders.dataset import entry_of
from harness.suite.loaders.experiments import load_items
from tests.experiments.play import EXPERIMENTS, RESULT, emission_run, item, items_of, write_items
from tests.support import ROOT, conch_eval

ITEMS = [item("one", query="Why is it café?\u2028"), item("2", "trivial")]
LINES = [json.dumps(one, ensure_ascii=False) for one in ITEMS]
TYPED = [{" ID": " One ", "Kind": "Substantive ", "mode": None} | {"Query": ITEMS[0]["query"], "results": [RESULT]}]
SECRET = "zq-secret"


def private(folder, name="related-questions"):
    suite = items_of(name, local=folder, synthetic=False)
    return {name: (task.script_for(0, 1), task.info) for name, task in suite.tasks.items()}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("related-questions.jsonl", "\ufeff\r\n" + "\r\n \r\n".join(LINES)),
        ("related-questions.json", "\n".join(LINES)),
        ("related-questions.jsonl", json.dumps(ITEMS, indent=2)),
        ("Related_Questions.JSON", json.dumps({"about": "Ours", "items": ITEMS})),
        ("related-questions/march.ndjson", "\n".join(json.dumps(one, indent=1) for one in ITEMS)),
        ("related-questions.2026.json", json.dumps([*TYPED, ITEMS[1] | {"id": 2}])),
        ("related-questions.json", json.dumps([{"id": "0", "kind": "?", "query": "?", "skip": True}, *ITEMS])),
    ],
    ids=range(7),
)
def test_every_way_of_saving_gives_the_same_items(tmp_path, name, text):
    write_items(tmp_path / "clean/related-questions.jsonl", *ITEMS)
    (tmp_path / "saved" / name).parent.mkdir(parents=True)
    (tmp_path / "saved" / name).write_bytes(text.encode())
    assert private(tmp_path / "saved") == private(tmp_path / "clean")
    assert list(private(tmp_path / "saved")) == ["one", "2"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f'{{"id": "b", "query": "{SECRET}', "line 3, is not JSON"),
        (f'"{SECRET}"', "line 3, is not an item"),
        ("[" * 100_000, "line 3, is nested too deeply"),
        (item(f"{SECRET} and more"), "line 3: id must be"),
        (item("b", SECRET), r"line 3 \(id b\): its kind must be substantive or trivial"),
        (item("b", mode=SECRET), "mode: Input should be 'adaptive' or 'quick'"),
        (item("b", query=" "), "query is empty"),
        (item("b", query=[SECRET]), "query: Input should be a valid string"),
        (item("b", **{SECRET: 1}), "it has a field that is not in the format"),
        (item("b", results=[RESULT, RESULT | {SECRET: 1}]), "results 2 has a field that is not"),
        (item("b", results=[RESULT | {"url": SECRET}]), "results 1 url must start with http"),
        (item("b", results=[RESULT | {"page": SECRET * 200_000}]), "it is over 1 MiB"),
        (item("b", results=[]), "it has no search results"),
        (item("b", history=[{"role": "user", "text": SECRET}]), "its history must be pairs"),
        (item("A"), r"line 1 \(id a\) and .*line 3 \(id a\)"),
    ],
    ids=range(15),
)
def test_a_bad_item_is_named_and_never_quoted(tmp_path, line, message):
    text = line if isinstance(line, str) else json.dumps(line)
    (tmp_path / "related-questions.jsonl").write_text(f"{json.dumps(item('a'))}\n\n{text}\n")
    with pytest.raises(UsageError, match=rf"related-questions\.jsonl.*{message}") as caught:
        private(tmp_path)
    assert SECRET not in str(caught.value)


def test_half_of_an_emoji_is_replaced(tmp_path):
    write_items(tmp_path / "related-questions.jsonl", item("a", results=[RESULT | {"snippet": "cut \ud83d"}]))
    assert private(tmp_path)["a"][0].scene.results[0].snippet == "cut \ufffd"


def test_an_error_in_the_experiments_own_code_does_not_quote_the_item():
    broken = replace(EXPERIMENTS["related-questions"], flaw=lambda script: int(script.turns[0].text))
    with pytest.raises(UsageError, match=r"test_datasets.py:\d+: ValueError\. Correct"):
        entry_of(item("a", query=SECRET), broken, "local", "line 1")


def test_a_misnamed_private_dataset_is_pointed_out(tmp_path, said):
    for name in ("chats.jsonl", "related-questions.csv", "source-cards/a.jsonl", "runs/1.json"):
        write_items(tmp_path / name, item("a"))
    items_of("related-questions", local=tmp_path)
    assert [line.partition(": ")[2] for line in said] == [f"{tmp_path}/chats.jsonl, {tmp_path}/related-questions.csv"]


def test_an_item_of_draft_edits_needs_a_draft(tmp_path):
    history = [{"role": "user", "text": "Write"}, {"role": "assistant", "text": "<draft>Unfinished"}]
    write_items(tmp_path / "draft-edits.jsonl", item("a", "change", history=history))
    with pytest.raises(UsageError, match="has a whole <draft> block"):
        private(tmp_path, "draft-edits")


def test_a_run_is_resumed_as_it_was_started():
    stored = emission_run({"a": "P"}, mode="quick")
    assert experiment_options(ExperimentSettings("related-questions"), stored).mode == "quick"
    for other in ({"mode": "adaptive"}, {"synthetic": False}, {"dataset": "more"}):
        with pytest.raises(UsageError, match="was started with another --"):
            experiment_options(ExperimentSettings("related-questions", **other), stored)


def test_the_experiment_in_the_docs_makes_a_suite_by_itself(tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.DOTALL)
    write_items(tmp_path / "experiments/brevity.jsonl", item("short", "fact"))
    (tmp_path / "experiments/brevity.py").write_text(source)
    task = load_items(load_suite(tmp_path), "brevity", ExperimentInfo(), tmp_path / "_local", {}).task("short")
    for words, hits in ((30, 1), (31, 0)):
        record = Record(script=task.script_for(0, 1), events=[Event(kind="reply", text="word " * words)])
        assert task.findings(record).scores["briefRate"].hits == hits


@pytest.mark.slow
def test_the_command_plans_private_items_beside_the_synthetic_ones(tmp_path):
    write_items(tmp_path / "_local/related-questions.jsonl", item("mine"), item("old", skip=True))

    def planned(*flags):
        done = conch_eval("experiment", " Related-Questions", "--models", "idle", "--dry-run", *flags, cwd=tmp_path)
        return done.returncode, done.said

    assert "Cells that would run: 46." in planned("--trials", 2, "--mode", "QUICK")[1]
    assert "idle.mine.1  idle\nCells that would run: 1." in planned("--no-synthetic")[1]
    for flags, message in [
        (["--items", "tide"], "Unknown item 'tide'. Did you mean 'tides'?"),
        (["--items", "old"], 'has "skip": true'),
        (["--mode", "fast"], "Choose from: adaptive, quick"),
        (["--resume"], "No unfinished run of related-questions"),
    ]:
        status, said = planned(*flags)
        assert status == 2 and message in said
