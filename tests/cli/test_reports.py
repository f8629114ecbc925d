"""`report`, `compare`, `merge` and `export`."""

import errno
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import typer
from typer.testing import CliRunner

from harness.analysis.regressions.history import stored_tracks
from harness.cli import reports
from harness.cli.flags import with_flags
from harness.contract.events import EVENTS, Event
from harness.errors import UsageError
from harness.paths import BUNDLED
from harness.report import publish
from harness.store.cell_files import read_events
from harness.store.layout import Output
from harness.suite.rules import load_rules
from tests.runs import finish, kinds, make_run, night, store_events

RESULTS = {"a": {"x": "F", "y": "P"}, "b": {"x": "P", "y": "F"}}


@pytest.fixture
def cli(output):
    app = typer.Typer()
    for command in (reports.report, reports.compare, reports.merge, reports.export):
        app.command(command.__name__)(with_flags(command.__name__, command))
    return lambda *words: CliRunner().invoke(app, [*map(str, words), "--out", str(output.root)], catch_exceptions=False)


@pytest.fixture
def baseline():
    return night({"a": {"x": "PPPPP", "y": "FFFFF"}, "b": {"x": "PPPPP", "y": "PFPFP"}, "c": {"x": "PPPPP"}})


@pytest.fixture
def shard(tmp_path, baseline):
    def make(number, edit=lambda run: None, **fields):
        run = make_run(RESULTS, **{"shard": (number, 2), "max_usd": 10, "suite_name": "mine", **fields})
        run.cells = run.cells[number - 1 :: 2]
        edit(run)
        output = Output(tmp_path / run.id)
        output.save(finish(run, baseline, "F" * 12))
        for cell in run.cells:
            store_events(output, run, cell, [Event(kind="user", text=cell.id)])
        return output.latest if number == 1 else output.run_file(run.id)

    return make


def test_two_shards_merged_give_the_verdicts_of_one_run(cli, output, shard, baseline):
    whole = night(RESULTS, baseline, "F" * 12, rules=load_rules(BUNDLED))
    assert cli("merge", shard(2), shard(1)).exit_code == 1
    merged = output.load()
    assert kinds(merged) == ["regression", "fixed", "flaky"]
    assert (merged.cells, merged.max_usd, merged.shard) == (whole.cells, 10, None)
    assert (merged.review.findings, merged.review.gates) == (whole.review.findings, whole.review.gates)
    for pair, track in stored_tracks(whole).items():
        assert [past.marks for past in stored_tracks(merged)[pair].history] == [past.marks for past in track.history]
    for cell in merged.cells:
        assert read_events(output.cell_folder(merged.id, cell))[0].text == cell.id


def test_a_merge_with_a_partial_shard_is_partial(cli, shard):
    merged = cli("merge", shard(1), shard(2, partial="It was interrupted.", interrupted=True))
    assert ("in a partial run" in merged.output, merged.exit_code) == (True, 130)


def test_the_default_gates_never_stand_in_for_a_suites_own(cli, shard):
    with pytest.raises(UsageError, match="Give that folder with --suite"):
        cli("merge", shard(1, own_suite=True), shard(2, own_suite=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": "sha256:b"}, "differ in image"),
        ({"seed": 1}, "differ in seed"),
        ({"edit": lambda run: setattr(run, "suite_name", "other")}, "the suite's folder"),
        ({"trials": 2}, "differ in plan"),
        ({"shard": (2, 3)}, "differ in plan"),
        ({"edit": lambda run: run.models.pop()}, "differ in plan"),
        ({"edit": lambda run: setattr(run.tasks[0], "digest", "two")}, "the task x"),
        ({"edit": lambda run: setattr(run.models[0], "model_id", "a-2")}, "the id of a"),
        ({"edit": lambda run: setattr(run.cells[0], "id", "a.x.1")}, "More than one shard holds a.x.1"),
        ({"shard": (1, 2)}, "1/2 is given more than once"),
        ({"shard": None}, "not a shard"),
    ],
)
def test_shards_that_do_not_belong_together_are_refused(cli, output, shard, change, message):
    with pytest.raises(UsageError, match=message):
        cli("merge", shard(1), shard(2, **change))
    assert not output.root.exists()


def test_a_missing_shard_is_named(cli, shard):
    with pytest.raises(UsageError, match="Missing shard 2/2"):
        cli("merge", shard(1))


def test_compare_takes_ids_and_files_and_exits_1_on_a_regression(cli, output, stored):
    result = cli("compare", stored.review.baseline, output.latest)
    assert result.exit_code == 1
    assert result.output.index("a on form") < result.output.index("a on ask")
    with pytest.raises(UsageError, match="two different runs"):
        cli("compare", stored.id, "latest")
    with pytest.raises(UsageError, match="Cannot read"):
        cli("compare", "absent.json", "latest")


def test_compare_exits_0_on_noise(cli, output):
    runs = [night({"a": "PPPPP"}), night({"a": "PPFPP"})]
    for run in runs:
        output.save(run)
    result = cli("compare", *(run.id for run in runs))
    assert result.exit_code == 0 and "Flaky" in result.output and "4 of 5" in result.output


def test_junit_parses_and_counts_each_status(cli, output, stored):
    assert cli("export", "JUnit").exit_code == 0
    root = ElementTree.parse(output.root / "junit.xml").getroot()
    counts = {suite.get("name"): [suite.get(key) for key in ("failures", "errors", "skipped")] for suite in root}
    assert counts["a"] == ["1", "0", "0"] and counts["b"] == ["0", "1", "0"] and counts["keyless"] == ["0", "0", "3"]
    assert counts["reference (control)"] == ["0", "0", "0"] and counts["gates"][0] == "2"
    assert "</script>" in root.find(".//failure").text and "repro a.form.1" in root.find(".//failure").text


def test_atif_pairs_results_with_calls_and_copies_only_real_screenshots(cli, output, stored):
    stored.cells[0].cost_usd = None
    output.save(stored)
    assert cli("export", "atif").exit_code == 0
    folder = output.root / "atif" / stored.id / "a.form.1"
    document = json.loads((folder / "trajectory.json").read_text())
    steps = document["steps"]
    assert [step["step_id"] for step in steps] == [1, 2, 3, 4, 5]
    assert [step["source"] for step in steps] == ["user", "agent", "agent", "system", "system"]
    for step in steps[1:3]:
        assert step["observation"]["results"][0]["source_call_id"] == step["tool_calls"][0]["tool_call_id"]
    assert [path.name for path in (folder / "images").iterdir()] == ["1.png"]
    assert "total_cost_usd" not in document["final_metrics"]


def test_export_names_what_is_wrong(cli, output):
    with pytest.raises(UsageError, match="Did you mean 'junit'"):
        cli("export", "junt")
    with pytest.raises(UsageError, match="No run is stored"):
        cli("export", "junit")
    output.save(night({"a": "P"}))
    for kind, place, said in [("csv", ".", "Is a directory"), ("junit", "/", "Is a directory"), ("csv", "-", "a path")]:
        with pytest.raises(UsageError, match=said):
            cli("export", kind, "--to", place)
    with pytest.raises(UsageError, match="No cell has events"):
        cli("export", "atif")
    with pytest.raises(UsageError, match="Cannot write"):
        cli("export", "junit", "--to", output.root / "runs")


def test_report_writes_the_reports_of_any_stored_run(cli, output, stored):
    result = cli("report")
    assert result.exit_code == 0 and "1 confirmed regression" in result.output
    assert all(stored.id in (output.root / name).read_text() for name in ("report.md", "report.html"))
    assert cli("report", "--run", stored.review.baseline).exit_code == 0
    assert stored.id not in (output.root / "report.md").read_text() and output.load() == stored


def test_a_full_disk_leaves_no_stale_report_and_says_how_to_write_it(cli, output, stored, monkeypatch):
    def write(summary, output, file):
        file.write(b"<!doctype html>")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (output.root / "report.html").write_text("of the run before")
    with monkeypatch.context() as patch:
        patch.setattr(publish, "write_html", write)
        with pytest.raises(publish.ReportNotWrittenError, match=f"No space left.*conch-eval report --run {stored.id}"):
            cli("report")
    assert [path.name for path in output.root.glob("report.*")] == ["report.md"]
    assert cli("report").exit_code == 0 and stored.id in (output.root / "report.html").read_text()


@pytest.mark.parametrize(("command", "status"), [("report", 0), ("merge", 1)])
def test_a_closed_pipe_loses_no_report_and_changes_no_exit_status(output, stored, shard, command, status):
    reader, writer = os.pipe()
    os.close(reader)
    files = [shard(1), shard(2)] if command == "merge" else []
    words = [sys.executable, "-c", "from harness.cli import main; main()", command, *files, "--out", output.root]
    ended = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert all(line.startswith(b"Passed over") for line in ended.stderr.splitlines())
    assert ended.returncode == status and (output.root / "report.html").exists()


def test_a_damaged_cell_is_named_and_passed_over_by_report_and_atif(cli, output, stored):
    store_events(output, stored, stored.cells[1], [Event(kind="user", text="Still here.")])
    (output.cell_folder(stored.id, stored.cells[0]) / EVENTS).write_text("not JSON\n")
    for words in (["report"], ["export", "atif"]):
        result = cli(*words)
        assert result.exit_code == 0 and "a.form.1: " in result.stderr and "is damaged" in result.stderr
    assert [path.name for path in (output.root / "atif" / stored.id).iterdir()] == ["a.ask.1"]
    page = (output.root / "report.html").read_text()
    assert "Damaged cell folders" in page and "Still here." in page


def test_variants_are_compared_once_their_shards_are_merged(cli, output, tmp_path):
    tasks = [f"case-{number}" for number in range(9)]
    results = {"a": dict.fromkeys(tasks, "F"), "a+terse": dict.fromkeys(tasks, "P")}
    for number in (1, 2):
        run = make_run(results, shard=(number, 2))
        run.cells = run.cells[number - 1 :: 2]
        assert finish(run).review.variants == []
        Output(tmp_path / str(number)).save(run)
    result = cli("merge", tmp_path / "1/latest.json", tmp_path / "2/latest.json", "--require", "a+terse")
    assert result.exit_code == 0 and output.load().review.variants == night(results).review.variants
    assert "Variant terse against base, on a: better" in result.output
