"""What release 0.1.0, commit e44d599, stored still opens.

The files in `e44d599/` were made by that commit and are never regenerated. `made-up` was a script on loopback.
`nights` has a run of five trials, a run that confirms a regression of `returns`, and a run that reuses its replies.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

from harness import load_run
from tests.in_process import run_in_process
from tests.released.stored import command, is_within

RELEASE = Path(__file__).parent / "e44d599"
SHOP = RELEASE / "shop"
RUN_FILES = sorted(RELEASE.glob("runs/*/runs/*.json"))
GOOD, BROKEN, REUSED = sorted(path.stem for path in RELEASE.glob("runs/nights/runs/*.json"))
BOTH_ANSWERS = "We open at nine, and you have 30 days."


def copy_of(name, cwd):
    return shutil.copytree(RELEASE / "runs" / name, cwd / ".evals")


def name_of(path):
    return f"{path.parent.parent.name}-{path.stem}"


def findings(run):
    return [(finding.kind, finding.model, finding.task) for finding in run.review.findings]


def run_shop(out, server, **flags):
    return run_in_process(out, suite=SHOP, env=server.env, **flags)


@pytest.mark.parametrize("path", RUN_FILES, ids=name_of)
def test_a_run_file_opens_whole(path):
    assert is_within(json.loads(path.read_text()), json.loads(load_run(path).model_dump_json()))


@pytest.mark.parametrize("path", RUN_FILES, ids=name_of)
def test_show_recheck_report_and_export(tmp_path, path):
    name, run = path.parent.parent.name, load_run(path)
    out = copy_of(name, tmp_path)
    where = ["--run", run.id, "--out", out]
    measured = [cell for cell in run.all_cells if cell.measured]
    for cell in (measured[0], measured[-1]):
        spec = json.loads((out / "runs" / run.id / cell.id / "1/spec.json").read_text())
        assert spec["script"]["turns"][0]["text"][:20] in command("show", cell.id, *where)
    suite = RELEASE / "terminal" if name == "harbor" else SHOP
    assert f"{len(measured)} checked again, 0 changed" in command("recheck", *where, "--suite", suite)

    command("report", *where)
    assert run.id in (out / "report.html").read_text()
    command("export", "junit", *where, "--to", tmp_path / "junit.xml")
    assert (tmp_path / "junit.xml").read_text().count("<testcase ") >= len(run.cells)
    command("export", "atif", *where, "--to", tmp_path / "atif")
    assert len(list((tmp_path / "atif").rglob("*.json"))) >= sum(cell.measured for cell in run.cells)
    command("export", "csv", *where, "--to", tmp_path / "cells.csv")
    rows = csv.DictReader((tmp_path / "cells.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [(row["id"], row["status"]) for row in rows] == [(cell.id, cell.status) for cell in run.cells]


def test_a_harbor_run_keeps_its_rewards():
    run = load_run(RELEASE / "runs/harbor/latest.json")
    assert [(cell.model, cell.status, cell.reward) for cell in run.cells] == [
        ("reference", "pass", 1),
        ("idle", "fail", 0),
    ]


def test_a_report_shows_the_variant_the_reuse_and_the_open_regression(tmp_path):
    said = " ".join(command("report", "--out", copy_of("nights", tmp_path)).split())
    assert "terse against base" in said
    assert f"Reused from run {BROKEN}: 4 cells" in said
    assert f"Confirmed in run {BROKEN}" in said


def test_compare_finds_the_regression(tmp_path):
    said = command("compare", GOOD, BROKEN, "--out", copy_of("nights", tmp_path), "--suite", SHOP, status=1)
    assert "Passed 0 of 13" in said


def test_merged_shards_keep_the_regression(tmp_path):
    shards = [RELEASE / "runs" / name / "latest.json" for name in ("shard-1", "shard-2")]
    command("merge", *shards, "--out", tmp_path, "--suite", SHOP, status=1)
    merged = load_run(tmp_path / "latest.json")
    assert (len(merged.cells), findings(merged)) == (4, [("regression", "made-up", "returns")])
    assert "I do not know." in command("show", "made-up.returns.1", "--out", tmp_path)


@pytest.mark.parametrize("named", [False, True])
def test_the_regression_stands_in_the_next_run_until_it_is_fixed(tmp_path, provider, named):
    out = tmp_path if named else copy_of("nights", tmp_path)
    baseline = RELEASE / "runs/nights/latest.json" if named else None
    still = run_shop(out, provider("deepseek", lambda chat: "We open at nine."), variants=("base",), baseline=baseline)
    assert (still.review.baseline, findings(still)) == (REUSED, [("regression", "made-up", "returns")])
    assert f"since run {BROKEN}" in still.review.findings[0].detail
    assert not [change for change in still.review.changes if "image" not in change.text]
    mended = run_shop(out, provider("deepseek", lambda chat: BOTH_ANSWERS))
    assert findings(mended) == [("fixed", "made-up", "returns")]
    assert not [change for change in mended.review.changes if "image" not in change.text]


def test_failed_runs_what_the_release_missed(tmp_path, provider):
    run = run_shop(copy_of("nights", tmp_path), provider("deepseek", lambda chat: BOTH_ANSWERS), failed=True)
    assert [(cell.id, cell.status) for cell in run.cells] == [("made-up.returns.1", "pass")]


@pytest.mark.parametrize("killed", [False, True])
def test_resume_runs_only_what_is_left(tmp_path, provider, killed):
    out = copy_of("interrupted", tmp_path)
    before, server = load_run(out / "latest.json"), provider("deepseek", lambda chat: BOTH_ANSWERS)
    if killed:
        (out / "latest.json").unlink()
        (out / "runs" / f"{before.id}.json").unlink()
    after = run_shop(out, server, resume=True)
    assert (after.id, after.partial, after.cells[0]) == (before.id, None, before.cells[0])
    assert ([cell.status for cell in after.cells], len(server.chats)) == (["pass", "pass"], 1)
    assert [[entry.marks for entry in track.history] for track in after.review.tracks] == [["P"], ["P"]]
