"""History, attachments, functions, response schemas and variants' prompts, from a suite to its stored run."""

import json

import pytest

from harness import HarnessError, load_suite
from harness.report.transcript import read_transcript
from harness.store.layout import Output
from tests.in_process import InProcessBackend, run_in_process
from tests.suite.test_attachments import PDF, picture
from tests.support import conch_eval, latest, write_suite

TASK = """
from harness import *

def script(random):
    return Script(
        system="Be brief.",
        tools=[],
        history=[{"user": "My code is 4821."}, {"assistant": "Noted: 4821."}],
        turns=[Say(text="Look.", attach=["a.png", "b.pdf"])],
        functions={"hours": Function(returns="9 to 5")},
        response_schema={"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]},
        expected={"thing": "receipt"},
    )

def solve(chat):
    return f"{chat.call('hours').text}, {len(chat.prompt.images)} files"

def check(record):
    expect_equal("said", record.said.strip(), "9 to 5, 2 files")

TASK = Task(id="look", summary="Looks", script=script, check=check, solve=solve)
"""


@pytest.fixture
def suite(tmp_path):
    suite = write_suite(tmp_path / "suite", tasks={"look": TASK})
    (suite / "fixtures").unlink()
    (suite / "a.png").write_bytes(picture())
    (suite / "b.pdf").write_bytes(PDF)
    return suite


def with_variant(suite, arguments):
    source = f"from pathlib import Path\nfrom harness import *\nVARIANTS = [Variant('v', {arguments})]"
    (suite / "models.py").write_text(source)
    return load_suite(suite).variants["v"]


def test_a_column_that_cannot_take_a_task_starts_no_container_and_sends_nothing(suite, tmp_path, provider):
    server, backend = provider("deepseek"), InProcessBackend()
    models = ["deepseek:fake", "idle"]
    run = run_in_process(tmp_path / "out", env=server.env, suite=suite, backend=backend, models=models)
    assert (run.cells[0].status, run.cells[0].reason) == ("skipped", "deepseek:fake cannot be sent a PDF file.")
    assert (backend.started, server.chats) == (1, [])


def test_an_edited_attachment_changes_the_task_and_a_missing_one_stops_the_run(suite, tmp_path):
    def digest():
        return run_in_process(tmp_path / "out", suite=suite, models=["idle"]).tasks[0].digest

    first = digest()
    assert digest() == first
    (suite / "a.png").write_bytes(picture(size=(9, 9)))
    assert digest() != first
    (suite / "a.png").unlink()
    with pytest.raises(HarnessError, match=r"look cannot start\. The attachment a\.png is not a file"):
        digest()


def test_a_variants_files_are_read_filled_and_covered_by_its_digest(suite):
    (suite / "v.txt").write_bytes(b"\xef\xbb\xbfRead this\r\n{{ Thing }}.")
    variant = with_variant(suite, "system=Path('v.txt'), prompt=Path('v.txt')")
    script = load_suite(suite).tasks["look"].script_for(0, 1)
    changed = variant.change_script(script)
    assert changed.system == changed.turns[0].text == "Read this\nreceipt."
    assert (changed.turns[0].attach, script.turns[0].text) == (script.turns[0].attach, "Look.")
    before = with_variant(suite, "prompt=Path('v.txt')").digest
    (suite / "v.txt").write_text("Other words.")
    assert with_variant(suite, "prompt=Path('v.txt')").digest != before


def test_a_variant_without_a_prompt_keeps_the_digest_that_stored_runs_have(suite):
    assert with_variant(suite, "system='Be kind.'").digest == "3:749f4447c9e3"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("prompt=Path('gone.txt')", "gone.txt: No such file.*variant v"),
        ("prompt='prompts/v2.txt'", r"write Path\('prompts/v2.txt'\)"),
        ("prompt=' '", "is empty"),
    ],
)
def test_a_variants_mistake_is_named(suite, arguments, said):
    with pytest.raises(HarnessError, match=said):
        with_variant(suite, arguments)


@pytest.mark.container
def test_a_real_cell_is_sent_it_all_and_replays_without_the_files(suite, tmp_path):
    done = conch_eval("run", "--suite", suite, "--models", "reference", cwd=tmp_path)
    run = latest(tmp_path)
    (cell,) = run.cells
    assert cell.status == "pass", done.said

    folder = Output(tmp_path / ".evals").require_cell_folder(run.id, cell)
    entries = {entry.title: entry for entry in read_transcript(folder)}
    assert entries["History: assistant"].text == "Noted: 4821."
    (image,) = entries["Person, attaching a.png, b.pdf"].images
    assert (folder / image).read_bytes() == picture()
    assert '"json_schema"' in entries["Settings, as sent"].text

    (suite / "a.png").unlink()
    replayed = conch_eval("repro", cell.id, cwd=tmp_path)
    assert replayed.returncode == 0, replayed.said
    assert conch_eval("export", "atif", "--to", "atif", cwd=tmp_path).returncode == 0
    steps = json.loads((tmp_path / "atif" / cell.id / "trajectory.json").read_text())["steps"]
    assert [step.get("is_copied_context") for step in steps[:3]] == [True, True, None]
    assert [part["type"] for part in steps[2]["message"]] == ["text", "image"]


def test_a_python_tasks_bad_schema_stops_the_run(suite, tmp_path):
    (suite / "tasks/look.py").write_text(TASK.replace('{"type": "string"}', '{"$ref": "http://127.0.0.1:9/a"}'))
    with pytest.raises(HarnessError, match=r"look cannot start\. Its response_schema is wrong: .* nothing is fetched"):
        run_in_process(tmp_path / "out", suite=suite, models=["idle"])
