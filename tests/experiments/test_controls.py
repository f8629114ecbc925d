"""Every item in every mode, through Conch itself, against the controls."""

from collections import Counter, defaultdict

import pytest

from conch import prompt
from harness.contract.results import Score
from harness.gateway.model.control import idle
from tests.experiments.play import EXPERIMENTS, items_of, play

RUNS = [(name, mode) for name in ("related-questions", "source-cards") for mode in ("adaptive", "quick")]
RUNS.append(("draft-edits", None))


def rates(name, mode, server, folder, step=1):
    scripts = [task.script_for(0, 1) for task in items_of(name, mode).tasks.values()][::step]
    totals = defaultdict(Score)
    for record in play(scripts, server, folder):
        assert not [event for event in record.events if event.kind == "refusal"]
        for rate, score in EXPERIMENTS[name].check.run(record).scores.items():
            totals[rate] += score
    return {rate: score.value for rate, score in totals.items()}


@pytest.mark.parametrize(("name", "mode"), RUNS)
def test_reference_gives_ideal_rates_and_idle_gives_zero(provider, tmp_path, name, mode):
    experiment = EXPERIMENTS[name]
    ideal = {rate.name: int(rate.better == "higher") for rate in experiment.rates}
    assert rates(name, mode, provider("openrouter", experiment.solve), tmp_path / "reference") == ideal
    assert set(rates(name, mode, provider("openrouter", idle), tmp_path / "idle").values()) == {0}


@pytest.mark.parametrize(
    ("name", "part", "rate"),
    [
        ("related-questions", "RELATED_QUESTIONS", "emissionRate"),
        ("source-cards", "SOURCE_CARDS", "emissionRate"),
        ("draft-edits", "DRAFTS", "newBlockRate"),
        ("draft-edits", "SUGGESTIONS", "draftSuggestionRate"),
    ],
)
def test_deleting_a_part_of_the_prompt_empties_its_feature(provider, tmp_path, monkeypatch, name, part, rate):
    monkeypatch.setattr(prompt, part, "")
    assert rates(name, None, provider("openrouter", EXPERIMENTS[name].solve), tmp_path, step=3)[rate] == 0


def test_the_datasets_have_the_stated_items():
    items = {name: [entry.item for entry in items_of(name).entries.values()] for name in EXPERIMENTS}
    assert {name: Counter(item.kind for item in some) for name, some in items.items()} == {
        "related-questions": {"substantive": 10, "trivial": 12},
        "source-cards": {"listing": 8, "other": 8},
        "draft-edits": {"unrelated": 8, "new": 8, "change": 8},
    }
    assert set(Counter((item.kind, item.mode) for item in items["draft-edits"]).values()) == {4}
    urls = [result.url for some in items.values() for item in some for result in item.results]
    assert urls and not [url for url in urls if "example" in url]
