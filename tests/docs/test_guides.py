"""The guides, followed as they are written: the first with the wheel, outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, conch_eval, latest

BLOCK = re.compile(r"(?:`([^`\n]+)`)?:?\n\n```(\w+)\n(.*?)```", re.DOTALL)


def blocks(page):
    """Each block of code, with the file that the sentence before it names."""
    return BLOCK.findall((ROOT / "docs" / page).read_text())


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    python = ["--python", folder / "venv/bin/python"]
    subprocess.run([*pip, *python, "install", "--no-compile", *folder.glob("*.whl")], check=True)

    def shell(script, cwd):
        env = os.environ | {"PATH": f"{folder}/venv/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
        done = subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shell.packages = {path.name for path in folder.glob("venv/lib/*/site-packages/*")}
    return shell


@pytest.mark.container
@pytest.mark.xdist_group("wheel")
class TestTheWheel:
    def test_it_is_small_and_runs_the_default_suite_from_an_empty_folder(self, installed, tmp_path, image):
        assert not installed.packages & {"anthropic", "openai", "google", "playwright", "conch", "tasks"}
        installed("conch-eval run --models reference --tasks app-tool,form --strict", tmp_path)
        assert [(cell.status, cell.image) for cell in latest(tmp_path).cells] == [("pass", image)] * 2

    def test_the_guide_works(self, installed, tmp_path):
        said = ""
        for name, language, code in blocks("suites.md"):
            if language == "sh":
                said += installed(code, tmp_path)
            else:
                (tmp_path / name).write_text(code)
        assert "reference: 12 of 12 pass" in said
        assert said.count("reference: 1 of 1 pass") == said.count("idle: 1 of 1 fail") == 2
        assert "reference pass \nidle fail Wanted a call to convert_time" in said

    def test_the_tutorial_works(self, installed, tmp_path):
        said, here = "", tmp_path
        for name, language, code in blocks("tutorial.md"):
            if language == "sh":
                output, _, folder = installed(f"{code}pwd", here).rstrip().rpartition("\n")
                said, here = f"{said}{output}\n", folder
            elif name.endswith("tickets.yaml"):
                assert (tmp_path / name).read_text() == code
            elif language == "yaml":
                assert (tmp_path / name).read_text().count("- called: git_") == 1
                (tmp_path / name).write_text(code)
            elif language == "python":  # the reader only takes out each #
                (tmp_path / name).write_text((tmp_path / name).read_text().replace("# Variant(", "Variant("))
                assert code in (tmp_path / name).read_text()
        tickets = [(cell.model, cell.status) for cell in latest(tmp_path / "my-suite").cells]
        assert (len(tickets), len(set(tickets)), {status for _, status in tickets}) == (36, 3, {"pass"})
        assert "git_log(repo_path, max_count?" in said
        assert "reference: 2 of 2 pass, as they must\nidle: 2 of 2 fail, as they must\nVerified." in said
        columns = ["reference", "reference+brief", "reference+careful"]
        cells = sorted((cell.model, cell.status) for cell in latest(tmp_path).cells)
        assert cells == sorted((column, "pass") for column in columns * 2)

    @pytest.mark.example
    def test_the_ten_git_cases_are_proved(self, installed, tmp_path):
        shutil.copytree(ROOT / "examples/git-and-support", tmp_path / "suite")
        said = installed("conch-eval verify --suite suite --tasks git", tmp_path)
        assert "reference: 10 of 10 pass, as they must\nidle: 10 of 10 fail, as they must\nVerified." in said


def test_the_readme_shows_the_task_file_that_init_writes():
    assert (ROOT / "starter/tasks/tickets.yaml").read_text() in (ROOT / "README.md").read_text()


def test_the_guides_show_the_examples_as_they_are():
    shown = [code for page in ("suites.md", "agents.md", "web-apps.md") for _, _, code in blocks(page)]
    for name in (
        "time-server/mcp.json",
        "time-server/tasks/convert_time.py",
        "django-admin/tasks/add_and_delete.py",
        "support-app/models.py",
        "agent/models.py",
        "agent/agent/agent.py",
    ):
        assert (ROOT / "examples" / name).read_text() in shown


@pytest.mark.container
def test_the_example_agent_passes_and_is_reproduced(tmp_path):
    command = next(code for _, language, code in blocks("agents.md") if language == "sh" and "@my-agent" in code)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert conch_eval(*shlex.split(command)[1:], cwd=tmp_path).returncode == 0
    cells = latest(tmp_path).cells
    assert [(cell.task, cell.status, cell.steps) for cell in cells] == [("app-tool", "pass", 1), ("form", "pass", 7)]
    assert all(cell.tokens.input and cell.agent_image not in (None, cell.image) for cell in cells)
    again = conch_eval("repro", cells[0].id, cwd=tmp_path)
    assert (again.returncode, "No departure" in again.stdout, cells[0].agent_image in again.stdout) == (0, True, True)


def test_init_writes_passing_tests_and_overwrites_nothing(tmp_path):
    assert conch_eval("init", "a suite", cwd=tmp_path).stdout.endswith("--suite 'a suite'\n")
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path / "a suite", capture_output=True)
    assert b"3 passed" in tested.stdout
    (tmp_path / "a suite/models.py").write_text("mine")
    (tmp_path / "a suite/tasks/tickets.csv").unlink()
    again = conch_eval("init", "a suite", cwd=tmp_path)
    assert (again.returncode, (tmp_path / "a suite/models.py").read_text()) == (2, "mine")
    assert not (tmp_path / "a suite/tasks/tickets.csv").exists()
