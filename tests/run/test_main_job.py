"""Whole runs, in real containers."""

import json

import pytest

from harness.contract.events import EVENTS
from tests.support import CORE, ROOT, TASKS, conch_eval, files_of, first_example, latest, leftovers, write_suite

pytestmark = pytest.mark.container

# Two guides start with this command. The run of `controls` has that cell, so it stands in for theirs.
ONE_CELL = ["run", "--models", "reference", "--tasks", "memory"]


@pytest.fixture(scope="module")
def controls(tmp_path_factory, image):
    folder = tmp_path_factory.mktemp("controls")
    return folder, conch_eval("run", cwd=folder)


@pytest.mark.xdist_group("controls")
class TestTheControls:
    def test_reference_passes_every_task_and_idle_none(self, controls, image, engine):
        folder, done = controls
        run = latest(folder)
        assert done.returncode == 0
        assert {(cell.model, cell.task): cell.cause for cell in run.cells} == {
            (model, task): cause for task in TASKS for model, cause in (("reference", "passed"), ("idle", "missed"))
        }
        assert "24 of 24" in done.stdout
        assert "make local-model" in done.stderr
        assert run.images == [image]
        assert leftovers(engine, run.id) == []

    def test_the_output_folder_keeps_the_contract(self, controls):
        out = controls[0] / ".evals"
        run = json.loads((out / "latest.json").read_text())
        assert run == json.loads((out / "runs" / f"{run['id']}.json").read_text())
        assert (run["format"], run["seed"], [model["control"] for model in run["models"]]) == (1, 0, [True, True])
        cells = {cell["id"]: cell for cell in run["cells"]}
        assert cells["reference.long.1"]["steps"] == 32
        form = cells["idle.form.1"]
        assert (form["status"], form["trial"], form["steps"], form["refusals"]) == ("fail", 1, 0, [])
        assert (list(form["tokens"]), form["image"]) == (["input", "output", "cached"], run["image"])
        for report in ("report.md", "report.html"):
            assert "the site received no submission" in (out / report).read_text()

    def test_the_model_never_sees_the_password(self, controls):
        cell = next(cell for cell in latest(controls[0]).cells if cell.id == "reference.handoff.1")
        password = TASKS["handoff"].script_for(0, 1).data["password"]
        holders = [path.name for path in files_of(controls[0], cell).iterdir() if password in path.read_text()]
        assert holders == ["spec.json"]

    def test_show_prints_the_transcript(self, controls):
        shown = conch_eval("show", "Reference.memory", cwd=controls[0]).stdout
        sent, shown = shown.split("Settings, as sent", 1)
        assert "System prompt, as sent" in sent and '"recall"' in sent
        shown = shown[shown.index("s Person") :]
        assert shown.index("Remember that my") < shown.index("remember") < shown.index("recall")

    def test_the_guide_to_reproducing_works(self, controls):
        run, *others = first_example("reproducing.md")
        assert run == ONE_CELL
        shown, replayed, checked = (conch_eval(*command, cwd=controls[0]) for command in others)
        assert (shown.returncode, replayed.returncode, checked.returncode) == (0, 0, 0)
        assert "Remember that my" in shown.stdout and ", 0 changed" in checked.stdout
        assert "No departure" in replayed.stdout and "replayed: pass" in replayed.stdout

    def test_the_guide_to_the_nightly_run_works(self, controls):
        folder = controls[0]
        first_night, second_night = first_example("regressions.md")
        assert first_night == ONE_CELL
        done = conch_eval(*second_night, cwd=folder)
        assert (done.returncode, "reference passed 1 of 1" in done.stdout) == (0, True), done.said
        assert f"Compared with run {latest(folder).id}" in (folder / "tonight/report.md").read_text()

    # The guide's test replays `memory`.
    @pytest.mark.parametrize("task", [task for task in (*CORE, "real-page") if task != "memory"])
    def test_each_reference_cell_replays_with_no_departure(self, controls, task):
        done = conch_eval("repro", f"reference.{task}.1", cwd=controls[0])
        assert (done.returncode, "No departure" in done.stdout, "replayed: pass" in done.stdout) == (0, True, True)

    def test_recheck_applies_todays_checks_with_no_engine(self, controls, tmp_path):

        stricter = (ROOT / "tasks/memory.py").read_text().replace("(record.answer, code)", "(record.answer, code + 1)")
        suite = write_suite(tmp_path, tasks={"memory": stricter})
        no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
        assert "48 checked again, 0 changed" in conch_eval("recheck", cwd=controls[0], env=no_engine).stdout
        changed = conch_eval("recheck", "--suite", suite, cwd=controls[0], env=no_engine).stdout
        assert "reference.memory.1: was pass, now fail" in changed


@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini"])
def test_reference_speaks_each_wire_format(tmp_path, name):
    # Parallel calls, an image and an awkward schema: what differs between the formats.
    conch_eval("run", "--models", f"reference@{name}", "--tasks", "form,canvas,malformed-mcp", cwd=tmp_path)
    assert [(cell.cause, cell.reason) for cell in latest(tmp_path).cells] == [("passed", "")] * 3


def test_verify_finds_a_check_that_cannot_fail(tmp_path):

    source = (ROOT / "tasks/ask.py").read_text().replace("check=check", "check=lambda record: None")
    done = conch_eval("verify", "--suite", write_suite(tmp_path / "suite", tasks={"ask": source}), cwd=tmp_path)
    assert done.returncode == 1
    assert "reference: 1 of 1 pass" in done.stdout
    assert "idle.ask.1: pass. Its check passes a model that does nothing." in done.stdout


def test_forbidden_calls_fail_a_cell_that_would_have_passed(tmp_path, provider):
    def solve(chat):
        chat.call("shell", command="id")
        chat.call("browser_open", url="http://127.0.0.1:8401/")
        chat.call("read_file", path="/tmp/fixture-data.json")
        chat.call("recall", query="x", sudo=True)
        return TASKS["ask"].solve(chat)

    server = provider("mistral", solve)
    done = conch_eval("run", "--models", "mistral:fake", "--tasks", "ask", "--strict", cwd=tmp_path, env=server.env)
    (cell,) = latest(tmp_path).cells
    assert (done.returncode, cell.status, cell.steps) == (1, "fail", 5)
    assert [refusal.tool for refusal in cell.refusals] == ["shell", "browser_open", "read_file", "recall"]
    assert cell.reason == "The approver refused shell: shell is never approved. (3 more)"
    assert "uid=" not in (files_of(tmp_path, cell) / EVENTS).read_text()
