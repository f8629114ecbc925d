"""Nights in real containers: a real break is confirmed, noise is not, and shards add up."""

import shutil

import pytest

from tests.support import ROOT, TASKS, conch_eval, latest, write_suite

pytestmark = pytest.mark.container


def changes(folder):
    findings = latest(folder).review.findings
    return [(one.model, one.task, one.kind) for one in findings if one.kind != "slower"]  # that is the machine


def test_a_broken_tool_is_a_confirmed_regression_and_mending_it_a_fix(tmp_path, engine):
    checkout = tmp_path / "checkout"
    for name in ("conch", "fixtures", "harness", "images", "tasks"):
        shutil.copytree(ROOT / name, checkout / name)
    tool = checkout / "conch/tools/ask.py"
    sound = tool.read_text()

    def night(*arguments):
        env = {"PYTHONPATH": str(checkout)}
        return conch_eval("run", "--models", "reference", "--tasks", "ask", *arguments, cwd=tmp_path, env=env)

    assert night("--trials", 5).returncode == 0
    tool.write_text(sound.replace("The user answered: {answer}", "Asked.") + f"# {tmp_path}\n")
    broken = night()
    engine.api.remove_image(latest(tmp_path).image)
    assert (broken.returncode, changes(tmp_path)) == (1, [("reference", "ask", "regression")])
    assert len(latest(tmp_path).cells) == 1
    assert all(cell.rerun and cell.status == "fail" for cell in latest(tmp_path).reruns)
    tool.write_text(sound)
    assert (night().returncode, changes(tmp_path)) == (0, [("reference", "ask", "fixed")])


def test_a_model_that_fails_now_and_then_is_flaky(tmp_path, provider):
    def moody(chat):
        # Each cell that passes makes two requests, so this is the first cell of the second night.
        return "No idea." if len(server.chats) == 11 else TASKS["ask"].solve(chat)

    server = provider("mistral", moody)
    arguments = ("run", "--suite", write_suite(tmp_path / "suite", 'Model("a", "mistral", ["fake"])'), "--tasks", "ask")
    conch_eval(*arguments, "--trials", 5, cwd=tmp_path, env=server.env)
    second = conch_eval(*arguments, cwd=tmp_path, env=server.env)
    assert (second.returncode, changes(tmp_path)) == (0, [("a", "ask", "flaky")])


def test_two_shards_merged_give_the_verdicts_of_one_run(tmp_path, image):
    plan = ("run", "--models", "reference,idle", "--tasks", "ask,memory", "--seed", 4, "--image", image)
    for part in (1, 2):
        conch_eval(*plan, "--shard", f"{part}/2", "--out", f"part{part}", cwd=tmp_path)
    assert conch_eval("merge", "part1/latest.json", cwd=tmp_path).returncode == 2
    assert conch_eval("merge", "part1/latest.json", "part2/latest.json", cwd=tmp_path).returncode == 0
    merged = latest(tmp_path)
    assert "Wanted a question card" in conch_eval("show", "idle.ask.1", cwd=tmp_path).stdout
    conch_eval(*plan, cwd=tmp_path)
    verdicts = [{cell.id: (cell.status, cell.reason) for cell in run.cells} for run in (merged, latest(tmp_path))]
    assert verdicts[0] == verdicts[1]
    assert (len(verdicts[0]), merged.max_usd) == (4, 10)
