"""A few items of each path, in real cells. tests/experiments/test_controls.py plays all of them in this process."""

import json
import shutil

import httpx
import pytest

from harness.store.layout import Output
from tests.experiments.play import EXPERIMENTS, RESULT, item, write_items
from tests.support import ROOT, conch_eval, latest, write_suite

pytestmark = pytest.mark.container
MARKER = "zq7marker"
FAKE = ["--models", "openrouter:fake", "--jobs", 2]


def values(run, model):
    return {rate: metric.value for rate, metric in run.metrics[model].items() if metric.samples}


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("related-questions", ["--items", "tides", "--mode", "quick"]),
        ("source-cards", ["--items", "headphones"]),
        ("draft-edits", ["--items", "change-time"]),
    ],
)
def test_the_controls(tmp_path, name, flags):
    done = conch_eval("experiment", name, *flags, "--models", "reference,idle", "--jobs", 2, cwd=tmp_path)
    assert done.returncode == 0, done.said
    run = latest(tmp_path)
    ideal = {rate: int(better == "higher") for rate, better in run.rates.items()}
    assert len(values(run, "reference")) >= 3 and values(run, "reference").items() <= ideal.items()
    assert sorted(values(run, "idle").values()) == [0, 1] and values(run, "idle")["completionRate"] == 1


def test_a_known_share_is_the_rate_and_a_threshold_above_it_fails_the_run(provider, tmp_path):
    def solve(chat):
        if "tides" in chat.prompt.text:
            chat.call("shell", command="date")
        return EXPERIMENTS["related-questions"].solve(chat) if "Why" in chat.prompt.text else "It just does."

    suite = write_suite(tmp_path / "suite")
    shutil.copytree(ROOT / "experiments", suite / "experiments")
    limit = {"emissionRate": {"direction": "min", "value": 0.7, "minSamples": 3}}
    (suite / "thresholds.json").write_text(json.dumps({"related-questions": limit}))
    flags = ["--items", "tides,bronze-age,mrna", "--suite", suite, *FAKE]
    done = conch_eval("experiment", "related-questions", *flags, cwd=tmp_path, env=provider("openrouter", solve).env)
    stored = json.loads((tmp_path / ".evals/latest.json").read_text())["metrics"]["openrouter:fake"]
    assert stored["emissionRate"] == {"value": 2 / 3, "samples": 3}
    assert stored["falsePositiveRate"] == {"value": None, "samples": 0}
    assert done.returncode == 1 and "must be at least 0.7" in done.stdout and "refused shell" in done.stdout

    source = suite / "experiments/related_questions.py"
    source.write_text(source.read_text().replace("len(buttons) == 3", "len(buttons) == 4"))
    again = conch_eval("recheck", cwd=tmp_path).stdout
    assert "3 checked again, 2 changed" in again and "0% (0-66%), 0 of 2" in again


def test_a_private_marker_is_found_nowhere_but_under_local(provider, tmp_path):
    def solve(chat):
        chat.call("search", query=chat.prompt.text)
        if "refused" in chat.prompt.text:
            chat.call(MARKER, **{MARKER: MARKER})
        return f"You said {chat.prompt.text}"

    def reject(request):
        if b"rejected" in request.content:
            return httpx.Response(400, json={"error": {"message": f"messages.1: Bad prompt: {MARKER}"}})
        return None

    results = [RESULT | {"snippet": MARKER}]
    items = [item(name, query=f"Why {name} {MARKER}?", results=results) for name in ("echoed", "refused", "rejected")]
    write_items(tmp_path / "_local/related-questions.jsonl", *items)
    env, said = provider("openrouter", solve, intercept=reject).env, []

    def command(*arguments):
        said.append(conch_eval(*arguments, cwd=tmp_path, env=env).said)
        return said[-1]

    experiment = ["experiment", "related-questions", "--no-synthetic", *FAKE]
    assert "inside the output folder" in command(*experiment, "--out", ".")
    for shard in (1, 2):
        command(*experiment, "--shard", f"{shard}/2", "--out", f"out/{shard}")
    # As if the second shard had been killed between its cell's end and the journal's line.
    second = Output(tmp_path / "out/2")
    lost = second.load().id
    second.run_file(lost).unlink()
    (second.run_folder(lost) / "journal.jsonl").write_text("")
    command("experiment", "related-questions", "--resume", "--out", "out/2")
    command("merge", "out/1/latest.json", "out/2/latest.json")
    run = latest(tmp_path)
    echoed, refused, _ = run.cells
    assert [cell.cause for cell in run.cells] == ["missed", "refused", "rejected-request"]
    assert [attempt.cause for attempt in refused.attempts] == ["interrupted", "refused"] and refused.refusals
    assert values(run, "openrouter:fake") == {"emissionRate": 0, "completionRate": 2 / 3}

    assert "Files: _local/runs/" in command("show", refused.id)
    assert "The same verdict. Files: _local/repro/" in command("repro", refused.id)
    assert "2 checked again, 0 changed" in command("recheck")
    assert "Wrote 3 cells" in command("export", "junit")
    assert "is private" in command("export", "atif")
    assert MARKER not in "".join(said)
    holders = [path for path in tmp_path.rglob("*") if path.is_file() and MARKER.encode() in path.read_bytes()]
    assert {path.relative_to(tmp_path).parts[0] for path in holders} == {"_local"}
    assert (tmp_path / "_local/.gitignore").read_text() == "*\n"
    assert f"You said Why echoed {MARKER}?" in command("show", echoed.id, "--reveal")
    assert f"Bad prompt: {MARKER}" in command("show", run.cells[2].id, "--reveal")
