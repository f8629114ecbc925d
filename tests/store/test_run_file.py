"""A run file is read and written an item at a time, and means what it would in one piece."""

import io
import json
import tracemalloc

import pytest

from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.results import Run, Score
from harness.errors import UsageError
from harness.report.comparison import EarlierRun
from harness.store import run_file
from harness.store.layout import load_run
from harness.store.migrations import migrate_run
from tests.runs import finish, make_run, night
from tests.support import ROOT


@pytest.fixture
def streamed(monkeypatch):
    """Reads a run file with no falling back on reading it whole."""
    monkeypatch.setattr(run_file, "read_model", lambda *_: pytest.fail("It was read whole."))
    return load_run


def with_rates():
    run = make_run({"a": "PF"}, cell={"scores": {"kind": Score(hits=1, samples=2)}})
    run.tasks[0].rates = {"kind": "higher"}
    return finish(run)


def test_it_is_written_as_it_would_be_in_one_piece(stored):
    stored.partial = stored.review.findings[0].detail = '\n "cells": [\n  "tracks": ['
    for run in (stored, with_rates(), make_run({"a": "P"}), finish(Run(id="empty"))):
        file = io.BytesIO()
        run_file.write_streamed(run, file)
        assert file.getvalue().decode() == run.model_dump_json(indent=1) + "\n"


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 100, 1 << 18])
@pytest.mark.parametrize("indent", [None, 1, "\t"])
def test_it_reads_the_same_wherever_a_chunk_ends(stored, tmp_path, monkeypatch, streamed, chunk, indent):
    monkeypatch.setattr(run_file, "CHUNK", chunk)
    stored.seed, stored.max_usd = 12345678901234567890123, 1.25e-07
    for run in (stored, with_rates()):
        text = json.dumps(run.model_dump(mode="json"), indent=indent, sort_keys=indent is None)
        (tmp_path / "run.json").write_text(text, encoding="utf-8-sig")
        assert streamed(tmp_path / "run.json").model_dump_json() == run.model_dump_json()


def test_every_released_run_reads_as_it_does_in_one_piece(streamed):
    paths = list((ROOT / "tests/released").glob("**/latest.json"))
    assert paths
    for path in paths:
        assert streamed(path) == migrate_run(Run.model_validate_json(path.read_bytes()))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[: len(text) // 2], "Invalid JSON"),
        (lambda text: text + "{}", "trailing characters"),
        (lambda text: text.replace('"trial": 2', '"trial": "two"'), "cells.1.trial"),
        (lambda text: text.replace('"marks": "PF"', '"marks": "?"'), "review.tracks.0.history.0.marks"),
        (lambda text: text.replace('"reruns": []', '"reruns": [,]'), "Invalid JSON"),
        (lambda text: text.replace('"reruns": []', '"reruns": null'), "reruns"),
        (lambda text: text.replace("wanted 12", "\\ud800"), "Invalid JSON"),
        (lambda text: text.replace('"seed": 0', '"seed": ' + "[" * 100_000), "Invalid JSON"),
    ],
)
def test_damage_is_named_with_its_place(tmp_path, damage, said):
    (tmp_path / "run.json").write_text(damage(night({"a": "PF"}).model_dump_json(indent=1)))
    with pytest.raises(UsageError, match=f"is not a run file: .*{said}"):
        load_run(tmp_path / "run.json")


def test_changing_one_loaded_cell_changes_no_other(output):
    output.save(night({"a": "PP"}))
    first, second = output.load().cells
    first.reason, first.tokens.input = "changed", 5
    first.refusals.append("changed")
    assert (second.reason, second.tokens.input, second.refusals) == ("", 0, [])


def test_a_loaded_cell_takes_under_two_and_a_half_kilobytes(output):
    output.save(night({"a": {f"task-{number}": "PPFPP" for number in range(200)}}))
    tracemalloc.start()
    try:
        run = output.load()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held / len(run.cells) < 2500  # twice that in one piece


@pytest.mark.parametrize("fields", [{}, {"partial": "It was interrupted."}, {"shard": (1, 2)}])
@pytest.mark.parametrize("reviewed", [True, False])
def test_a_comparison_finds_the_same_without_the_earlier_runs_cells(fields, reviewed):
    tasks = [f"task-{number}" for number in range(12)]
    results = {"a": dict.fromkeys(tasks, "PPPPPPP"), "dropped": {"form": "PE"}, "erred": {"form": "E"}}
    before = make_run(results, **fields)
    before = finish(before) if reviewed else before
    after = make_run({"a": dict.fromkeys(tasks, "FFFFFFF")})
    whole = review(after, before, Rules())
    assert whole.failed and any("dropped" in warning for warning in whole.warnings)
    assert review(after, EarlierRun.of(before).baseline, Rules()) == whole


def test_a_comparison_keeps_a_pooled_fall_that_stands_and_forgets_one_that_ended():
    def run_of(letters):
        return make_run({"a": {f"task-{number}": letters for number in range(12)}})

    runs = [finish(run_of("PPPPPPP"))]
    for letters in ("FFFFFFP", "FFFFFFP", "PPPPPPP", "PPPPPPP"):
        later = run_of(letters)
        assert review(later, EarlierRun.of(runs[-1]).baseline, Rules()) == finish(later, runs[-1]).review
        runs.append(later)
    assert [len(run.review.falls) for run in runs] == [0, 1, 1, 1, 0]
