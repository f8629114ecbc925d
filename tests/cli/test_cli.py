"""The command, as far as it goes without a container."""

import hashlib
import json

import pytest

from harness.contract.outcomes import RULES
from harness.contract.results import Attempt, Cell, Run
from harness.store.layout import Output
from tests.support import ROOT, TASKS, conch_eval, write_suite


@pytest.fixture
def no_engine(tmp_path):
    return {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run --models refrence", "Unknown model 'refrence'. Did you mean 'reference'?"),
        ("run --tasks frm", "Unknown task 'frm'. Did you mean 'form'?"),
        ("run --models olama:x", "Did you mean 'ollama'?"),
        ("run --models gemini:../x", "no usable model id"),
        ("run --models , --tasks form", "commas but no name"),
        ("run --models idle --require claude", "not in this run"),
        ("run --shard 3/2", "--shard takes I/N"),
        ("run --trials 0", "--trials"),
        ("run --trials 99999999", "more than 100,000 cells"),
        ("run --max-usd nan", "--max-usd"),
        ("run --resume", "No unfinished run"),
        ("run --baseline gone.json", "Cannot read gone.json"),
        ("run --dry-run --baseline gone.json", "Cannot read gone.json"),
        ("run --env-file gone.env", "Cannot read gone.env"),
        ("verify --engines gemni", "Did you mean 'gemini'?"),
        ("show a.b.1", "No run is stored"),
    ],
)
def test_bad_usage_is_named_before_docker_is_needed(tmp_path, no_engine, arguments, said):
    done = conch_eval(*arguments.split(), cwd=tmp_path, env=no_engine)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert said in done.stderr


@pytest.mark.parametrize("command", ["run --models idle", "build", "clean"])
def test_no_engine_is_one_line(tmp_path, no_engine, command):
    done = conch_eval(*command.split(), cwd=tmp_path, env=no_engine)
    assert done.returncode == 3
    assert done.said.startswith("No Docker engine answers")
    assert len(done.said.splitlines()) == 1


def test_the_engine_is_found_through_the_current_context(tmp_path, engine):
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"mine").hexdigest()
    meta.mkdir(parents=True)
    endpoint = {"Host": f"unix://{tmp_path}/none.sock", "SkipTLSVerify": False}
    (meta / "meta.json").write_text(json.dumps({"Name": "mine", "Metadata": {}, "Endpoints": {"docker": endpoint}}))
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    assert conch_eval("doctor", cwd=tmp_path).returncode == 0
    assert conch_eval("doctor", cwd=tmp_path, env={"DOCKER_CONFIG": str(tmp_path), "DOCKER_HOST": ""}).returncode == 3


def test_list_shows_the_tasks(tmp_path):
    listed = conch_eval("list", cwd=tmp_path).stdout
    assert len(TASKS) == 24
    assert all(f"  {name} " in listed for name in (*TASKS, "claude", "local", "reference", "idle"))


def planned(tmp_path, *arguments, env=None):
    done = conch_eval("run", "--dry-run", *arguments, cwd=tmp_path, env=env)
    return [line.split()[0] for line in done.stdout.splitlines() if "  " in line], done.said


def test_names_are_read_as_people_type_them(tmp_path):
    cells, _ = planned(tmp_path, "--models", " idle, idle ,", "--tasks", "Form  ask", "--tasks", "FORM")
    assert cells == ["idle.form.1", "idle.ask.1"]


def test_with_no_model_the_controls_run_unless_models_were_asked_for(tmp_path):
    cells, said = planned(tmp_path)
    assert (len(cells), "make local-model" in said) == (48, True)
    for arguments in (["--models", "all"], ["--smoke"]):
        cells, said = planned(tmp_path, *arguments)
        assert (cells, "DEEPSEEK_API_KEY is not set" in said) == ([], True)


def test_smoke_is_three_tasks_on_the_cheap_row(tmp_path, provider):
    cells, _ = planned(tmp_path, "--smoke", env=provider("deepseek", models=["deepseek-flash"]).env)
    assert cells == ["deepseek.app-tool.1", "deepseek.form.1", "deepseek.memory.1"]


@pytest.mark.slow
def test_shards_share_out_every_cell_once(tmp_path):
    shards = [planned(tmp_path, "--trials", 2, "--shard", f"{part}/3")[0] for part in (1, 2, 3)]
    assert sorted(cell for shard in shards for cell in shard) == sorted(planned(tmp_path, "--trials", 2)[0])
    assert [len(shard) for shard in shards] == [32, 32, 32]


@pytest.mark.parametrize("form", ["{}={}\n", "\ufeff{} = '{}'\r\n\r\n", '# keys\nexport {}="{}"  # mine\n'])
def test_an_env_file_is_read_as_people_save_it(tmp_path, provider, form):
    server = provider("mistral", models=["mistral-medium-latest"])
    (tmp_path / "keys.env").write_bytes(form.format("MISTRAL_API_KEY", server.key).encode())
    url = {"MISTRAL_BASE_URL": server.url}
    cells, _ = planned(tmp_path, "--models", "mistral", "--tasks", "ask", "--env-file", "keys.env", env=url)
    assert cells == ["mistral.ask.1"]
    assert server.requests[0].headers["authorization"] == f"Bearer {server.key}"


def test_an_env_file_may_name_another_variable(tmp_path, provider):
    server = provider("mistral")
    (tmp_path / ".env").write_text("MISTRAL_API_KEY=${OURS}\n")
    env = {"MISTRAL_BASE_URL": server.url, "OURS": server.key}
    planned(tmp_path, "--models", "mistral", "--env-file", ".env", env=env)
    assert server.requests[0].headers["authorization"] == f"Bearer {server.key}"


def test_a_dry_run_expects_what_the_same_cells_cost_before(tmp_path, provider):
    def paid(task, trial, usd):
        attempts = [Attempt(number=1, cause="passed", spent_usd=usd, unknown_cost=False)]
        return Cell(id=f"a.{task}.{trial}", model="a", task=task, trial=trial, status="pass", attempts=attempts)

    suite = write_suite(tmp_path / "suite", 'Model("a", "mistral", ["fake"]), Model("b", "mistral", ["fake"])')
    arguments, env = ("--suite", suite, "--tasks", "ask,memory", "--trials", 2), provider("mistral").env
    assert "Expected cost: unknown for 8 cells" in planned(tmp_path, *arguments, env=env)[1]
    Output(tmp_path / ".evals").save(
        Run(id="1", cells=[paid("ask", 1, 0.1), paid("ask", 2, 0.3), paid("form", 1, 1.1)])
    )
    # Twice 0.20 for ask, and twice the mean of 0.50 for memory, which it has not run.
    said = planned(tmp_path, *arguments, env=env)[1]
    assert "$1.40, by earlier runs and before any rerun; unknown for 4 cells, since no earlier run priced b" in said


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ver", ["verify"]),
        ("run --dry", ["--dry-run"]),
        ("run --tasks ask,fo", ["ask,form"]),
        ("run --models ref", ["reference"]),
        ("experiment dr", ["draft-edits"]),
        ("show a", []),
    ],
)
def test_the_shell_is_offered_commands_flags_and_names(tmp_path, typed, offered):
    words = {"COMP_WORDS": f"conch-eval {typed}", "COMP_CWORD": str(len(typed.split()))}
    done = conch_eval(cwd=tmp_path, env=words | {"_CONCH_EVAL_COMPLETE": "complete_bash"})
    assert done.stdout.split() == offered


def test_a_bad_line_of_an_env_file_is_named_but_never_quoted(tmp_path):
    (tmp_path / "keys.env").write_text("A=1\nsk-a-bare-key\n")
    done = conch_eval("run", "--env-file", "keys.env", cwd=tmp_path)
    assert (done.returncode, "line 2" in done.said, "sk-a" in done.said) == (2, True, False)


@pytest.mark.parametrize(
    ("models", "tasks", "said"),
    [
        ('\nModel("a", "nobody", ["x"])', None, "models.py:3: ValueError: unknown provider 'nobody'"),
        ('Model("a", "openai", ["x"], partner="b")', None, "Unknown row 'b'"),
        ("", {"one": "x = 1\ndef ("}, "one.py:2: SyntaxError"),
        ("", {"one": "x = 1"}, "has no `TASK = Task(...)`"),
    ],
)
def test_a_mistake_in_a_suite_is_named_with_its_place(tmp_path, models, tasks, said):
    done = conch_eval("list", "--suite", write_suite(tmp_path / "suite", models, tasks), cwd=tmp_path)
    assert done.returncode == 2
    assert said in done.said


def test_the_manual_lists_every_cause():
    manual = (ROOT / "docs/running.md").read_text()
    assert [cause for cause in RULES if f"`{cause}`" not in manual] == []
