"""`run --against`, on a suite in a git repository and a model on loopback whose answers depend on its prompt."""

import json
import re
import subprocess
import sys
import threading

import httpx
import pytest
from rich.console import Console

from harness.cli.runs import exit_status, show_plan
from harness.errors import UsageError
from harness.plan.settings import Settings
from harness.report.terminal import print_summary
from harness.store.layout import Output
from tests.attempt.shared.processes import ProcessBackend
from tests.in_process import InProcessBackend, Listener, run_in_process
from tests.support import conch_eval, latest

ROW = 'Model("m", "openrouter", ["fake"], price=Price(1000, 1000))'
TASKS = """
system: {path: system.txt}
prompt: "Say {{ word }}"
tools: []
expect: [{contains: "{{ want }}"}]
cases: words.csv
"""
PYTHON_TASK = """
from harness import *

def script(random):
    import _wording
    word = f"w{random.randint(1000, 9999)}"
    return Script(turns=[Say(text=f"Say {word}")], system=_wording.SYSTEM, tools=[], expected={"word": word})

def check(record):
    expect_equal("the answer", record.answer, record.expected["word"])

TASK = Task(id="drawn", summary="Repeats a word", script=script, check=check)
"""


class Repository:
    """The model repeats the last word that it is asked, unless its system prompt says `Never WORD` or `Hush`."""

    def __init__(self, folder, provider):
        self.root, self.suite, self.out = folder / "repo", folder / "repo/evals", folder / "out"
        self.outage, self.provider = False, provider
        self.server = provider("openrouter", self._answer, intercept=self._intercept)
        self.write("tasks/words.yaml", TASKS)
        self.write("system.txt", "Be brief.")
        self.table("red", "green", "blue")
        self.models()
        self.git("init", "-b", "main")
        self.commit()

    def _intercept(self, request):
        if request.method == "POST":
            self.asked = json.loads(request.content)
            if self.outage and "Never" in str(self.asked):
                return httpx.Response(402, json={"error": {"message": "Insufficient credits", "code": 402}})
        return None

    def _answer(self, chat):
        system, word = self.asked["messages"][0]["content"], self.asked["messages"][-1]["content"].split()[-1]
        is_silent = f"Never {word}" in system or "Hush" in system or self.asked.get("temperature") == 2
        return "No <b>@all</b>\n\n# way" if is_silent else word

    def write(self, name, text):
        (self.suite / name).parent.mkdir(parents=True, exist_ok=True)
        (self.suite / name).write_text(text)

    def table(self, *words, want=None):
        rows = "".join(f"{word},{(want or {}).get(word, word)}\n" for word in words)
        self.write("tasks/words.csv", f"word,want\n{rows}")

    def models(self, rows=ROW, variants="", top=""):
        self.write("models.py", f"from harness import *\n{top}\nMODELS = [{rows}]\nVARIANTS = [{variants}]\n")

    def git(self, *words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        return subprocess.check_output(command, cwd=self.root, text=True, stderr=subprocess.DEVNULL)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "edit")

    def run(self, **flags):
        listener, before = Listener(), len(self.server.chats)
        flags = {"env": self.server.env, "suite": self.suite, "against": "main", "jobs": 1} | flags
        run = run_in_process(self.out, progress=listener, **flags)
        self.calls, self.said = len(self.server.chats) - before, "\n".join(listener.said)
        return run


@pytest.fixture
def repo(tmp_path, provider):
    return Repository(tmp_path, provider)


def kinds(run):
    return {case.task: case.kind for case in run.review.against.cases}


def test_a_harmless_edit_runs_each_version_once_and_leaves_the_work_tree(repo):
    repo.write("system.txt", "Be very brief.")
    status = repo.git("status", "--porcelain")
    run = repo.run()
    assert (exit_status(run), repo.calls, kinds(run)) == (0, 6, {})
    assert 'System prompt, in 3 cases (words-1, words-2, words-3): "Be brief." is now "Be very brief."' in repo.said
    assert repo.git("status", "--porcelain") == status


def test_a_harmful_edit_fails_and_the_reports_open_with_both_answers(repo):
    repo.write("system.txt", "Be brief.\nNever green")
    run = repo.run()
    assert (exit_status(run), kinds(run)) == (1, {"words-2": "broken"})
    comment, page = ((repo.out / f"report.{kind}").read_text() for kind in ("md", "html"))
    assert comment.startswith("# ❌ Worse than main") and "+ Never green" in comment
    assert "<code>green</code>" in comment and "<code>No &lt;b&gt;@all&lt;/b&gt; # way</code>" in comment
    assert page.index("Never green</ins>") < page.index("No &lt;b&gt;@all") < page.index("<h2>Totals")
    assert Output(repo.out).find_cell("m.words-2.1.before")[1].answer == "green"


@pytest.mark.slow
def test_the_comment_fits_however_much_broke(repo):
    repo.table(*(f"{'<long>' * 90}{number}" for number in range(10)))
    repo.commit()
    repo.write("system.txt", "Hush. " + "Many more words.\n" * 500)
    assert exit_status(repo.run(max_usd=10_000)) == 1
    comment = (repo.out / "report.md").read_text()
    assert len(comment) < 65_536 and "more are left out" in comment


@pytest.mark.parametrize(
    "edit",
    [
        lambda repo: None,
        lambda repo: repo.table("red", "green", "blue", want={"red": "crimson"}),
        lambda repo: repo.write("tasks/words.yaml", TASKS.replace("contains", "lacks")),
        lambda repo: repo.table("green", "blue"),
        lambda repo: repo.table("blue", "red", "green"),
        lambda repo: (repo.suite / "tasks/words.yaml").rename(repo.suite / "tasks/colours.yaml"),
        lambda repo: repo.models(ROW.replace("1000", "5").replace('"m"', '"renamed"')),
        lambda repo: repo.write("fixtures/unused.py", "pass"),
    ],
    ids=["none", "answer", "check", "removed", "reordered", "file renamed", "price and name", "fixtures"],
)
def test_an_edit_that_tells_no_cell_anything_new_spends_nothing(repo, edit):
    edit(repo)
    backend = InProcessBackend()
    backend.connect = None  # not even an engine is needed
    run = repo.run(backend=backend)
    assert (exit_status(run), repo.calls, run.cells) == (0, 0, [])
    assert "reaches no cell" in (repo.out / "report.md").read_text()


def test_an_inserted_row_is_new_and_the_others_keep_their_own_past(repo):
    repo.table("hard", "red", "green", "blue", want={"hard": "impossible"})
    run = repo.run()
    assert (exit_status(run), kinds(run), repo.calls) == (0, {"words-1": "new"}, 1)
    repo.write("system.txt", "Never blue")
    repo.write("tasks/words.yaml", TASKS.replace("Say", "Please {{ verb }}"))
    repo.write("tasks/words.csv", "verb,word,want\nsay,hard,no\nsay,red,red\nsay,green,green\nsay,blue,blue\n")
    assert kinds(repo.run()) == {"words-4": "broken", "words-1": "new"}


def test_a_row_that_took_anothers_place_is_not_compared_with_it(repo):
    repo.table("red", "hard", "blue", want={"hard": "green"})
    run = repo.run()
    assert (exit_status(run), kinds(run), run.against.removed) == (0, {"words-2": "new"}, ["words-2"])


def test_todays_checks_judge_both(repo):
    repo.write("system.txt", "Be very brief.")
    repo.table("red", "green", "blue", want={"red": "crimson"})
    run = repo.run()
    assert (exit_status(run), kinds(run)) == (0, {"words-1": "failing"})


@pytest.mark.parametrize(
    "more",
    ["history: [{user: Hi}, {assistant: Hello}]", "functions: {look: {returns: here}}", "max_steps: 3"],
)
def test_whatever_a_cell_is_told_counts(repo, more):
    repo.write("tasks/words.yaml", TASKS + more)
    repo.run()
    assert repo.calls == 6


def test_an_edit_of_models_py_reaches_only_its_column(repo):
    repo.models(variants='Variant("v", system="Do say {{ word }}")')
    repo.commit()
    repo.models(variants='Variant("v", system="Never {{ word }}")')
    run = repo.run()
    assert {cell.model for cell in run.cells} == {"m+v"} and set(kinds(run).values()) == {"broken"}
    repo.commit()
    repo.models(ROW.replace("price", "temperature=2, price"), 'Variant("v", system="Never {{ word }}")')
    assert {(case.model, case.kind) for case in repo.run().review.against.cases} == {
        ("m", "broken"),
        ("m+v", "failing"),
    }


def test_a_row_that_the_edit_made_unusable_passes_nothing(repo):
    repo.models(ROW.replace("fake", "misspelt"))
    assert (exit_status(repo.run()), repo.calls) == (3, 0)


def test_with_no_key_an_edit_is_not_passed(repo):
    assert exit_status(repo.run(env={})) == 0
    repo.write("system.txt", "Hush")
    assert exit_status(repo.run(env={})) == 3


def test_each_version_imports_its_own_modules_and_draws_the_same_values(repo, monkeypatch):
    repo.write("tasks/drawn.py", PYTHON_TASK)
    repo.write("tasks/_wording.py", "from shop_prompts import SYSTEM")
    repo.write("../shop_prompts.py", "SYSTEM = 'Be brief.'")
    repo.commit()
    repo.write("../shop_prompts.py", "SYSTEM = 'Hush'")
    monkeypatch.syspath_prepend(repo.root)
    import shop_prompts

    run = repo.run(tasks=("drawn",))
    assert kinds(run) == {"drawn": "broken"}
    assert len({cell.question for cell in run.all_cells}) == 1
    assert sys.modules.pop("shop_prompts") is shop_prompts


def test_a_file_read_from_the_current_folder_is_each_versions_own(repo, monkeypatch):
    repo.models(variants='Variant("v", system=open("prompt.txt").read())')
    repo.write("../prompt.txt", "Be brief.")
    repo.commit()
    repo.write("../prompt.txt", "Never red")
    monkeypatch.chdir(repo.root)
    assert kinds(repo.run()) == {"words-1": "broken"}


def test_a_file_that_git_ignores_is_given_to_both(repo):
    repo.write(".gitignore", "words.csv\n")
    repo.git("rm", "--cached", "evals/tasks/words.csv")
    repo.commit()
    repo.write("system.txt", "Never red")
    assert kinds(repo.run()) == {"words-1": "broken"}


def test_the_old_python_does_not_run_for_a_suite_that_is_now_data(repo):
    repo.models(top=f"open({str(repo.root / 'ran')!r}, 'w').close()")
    repo.commit()
    (repo.suite / "models.py").unlink()
    with pytest.raises(UsageError, match="only data"):
        repo.run(models=("openrouter:fake",))
    assert not (repo.root / "ran").exists()


def test_an_accepted_case_passes_only_for_the_edit_that_accepts_it(repo):
    repo.write("system.txt", "Never red")
    repo.write("accepted.json", json.dumps([{"model": "m", "task": "words-1", "reason": "Red is rude."}]))
    run = repo.run()
    assert (exit_status(run), kinds(run)) == (0, {"words-1": "accepted"})
    repo.write("system.txt", "Be brief.")
    repo.commit()
    repo.write("system.txt", "Never red")
    assert exit_status(repo.run()) == 1


def test_the_entries_that_the_comment_gives_accept_all_that_broke(repo):
    repo.write("system.txt", "Never red. Never blue")
    assert exit_status(repo.run()) == 1
    comment = (repo.out / "report.md").read_text()
    assert "luck" not in comment
    repo.write("accepted.json", comment.partition("`accepted.json`:\n\n")[2].partition("\n\n")[0])
    assert exit_status(repo.run()) == 0


def test_cases_that_one_cause_stopped_share_a_line_and_show_no_answers(repo):
    repo.write("system.txt", "Hush")
    console = Console(record=True, width=500)
    print_summary(repo.run(max_usd=0), console)
    assert "- words-1, words-2, words-3: The budget" in (printed := console.export_text())
    assert "Before:" not in printed and "Before:" not in (repo.out / "report.html").read_text()


def test_an_edit_is_quoted_as_it_would_be_said(repo):
    repo.write("system.txt", "Be brief.\n")
    repo.models(ROW.replace("price", "temperature=1, price"))
    repo.commit()
    repo.write("system.txt", "Be brief. Please.\n")
    repo.models(ROW.replace("price", "temperature=0.5, price"))
    repo.run()
    assert "temperature: 1.0" in repo.said and "temperature: 0.5" in repo.said
    assert "Be brief.<ins> Please.</ins>" in (repo.out / "report.html").read_text()


def test_the_version_that_is_answered_first_does_not_take_every_place(repo, monkeypatch):
    monkeypatch.setattr("harness.gateway.model.forward.KEY_CHECK_SECONDS", 60)
    repo.table(*(f"w{number}" for number in range(8)))
    repo.commit()
    repo.write("system.txt", "Be slow.")
    asked, both_asked = [], threading.Event()

    def hold_todays_first(request):
        if request.method == "POST":
            asked.append(b"Be slow." in request.content)
            if asked.count(False) == 8 or asked.count(True) == 2:
                both_asked.set()
            if asked[-1] and asked.count(True) == 1:
                both_asked.wait(20)

    server = repo.provider("openrouter", lambda chat: "no", intercept=hold_todays_first)
    repo.run(env=server.env, jobs=2, max_usd=10_000)
    assert asked[:8].count(True) >= 3


@pytest.mark.slow
def test_an_edit_of_a_simulated_users_brief_reaches_its_case(repo, provider):
    def speak(chat):
        return f"Say {re.search('fond of (.+?)!', repr(chat))[1]}"

    user = provider("deepseek", speak, models=["person"])
    cases = "cases: [{id: chat, user: {path: brief.txt}, max_turns: 1, system: Hi, expect: [contains: red]}]"
    repo.write("tasks/chat.yaml", cases)
    repo.write("brief.txt", "You are fond of red!")
    repo.models(top='USER = "deepseek:person"')
    repo.commit()
    repo.write("brief.txt", "You are fond of blue!")
    run = repo.run(env=repo.server.env | user.env, backend=ProcessBackend(), container_per_cell=False)
    assert (kinds(run), run.against.unreached) == ({"chat": "broken"}, 3)


def with_an_edited_app(repo):
    repo.models(ROW.replace("price", 'agent=Agent(function="fixtures/app.py:answer"), price'))
    repo.write("fixtures/app.py", "from words import pick\ndef answer(chat): return pick(chat[-1]['content'])")
    repo.write("fixtures/words.py", "def pick(text): return text")
    repo.table("red")
    repo.commit()
    repo.write("fixtures/words.py", "def pick(text): return 'No.'")


def test_an_edit_of_a_module_of_the_app_reaches_its_cells(repo, capsys):
    with_an_edited_app(repo)
    show_plan(Settings(suite=repo.suite, out=repo.out, against="main"), repo.server.env)
    assert "Cells that would run: 2" in capsys.readouterr().out


def test_the_history_is_left_as_it_was(repo):
    night = repo.run(against=None)
    repo.write("system.txt", "Never red")
    edit = repo.run()
    assert edit.review.tracks == night.review.tracks
    repo.write("system.txt", "Be brief.")
    review = repo.run(against=None).review
    assert (review.baseline, review.findings) == (night.id, [])
    assert [[entry.marks for entry in track.history] for track in review.tracks] == [["P", "P"]] * 3


def test_what_the_budget_left_open_exits_3_and_is_resumed_on_the_same_commit(repo):
    repo.write("system.txt", "Never red")
    whole = repo.run()
    paid = repo.calls
    cut = repo.run(max_usd=whole.spent_usd * 0.7)
    first = repo.calls
    assert (exit_status(cut), kinds(cut)) == (3, {"words-1": "unsettled"})
    repo.commit()  # so that `main` has moved
    resumed = repo.run(resume=True, against=None, max_usd=1000)
    assert (resumed.id, exit_status(resumed), first + repo.calls) == (cut.id, 1, paid)
    assert resumed.spent_usd == pytest.approx(whole.spent_usd)


def test_an_outage_breaks_no_case(repo):
    repo.write("system.txt", "Never mind")
    repo.outage = True
    assert exit_status(repo.run()) == 3
    repo.outage = False
    assert exit_status(repo.run(resume=True)) == 0


def test_replayed_replies_are_free_and_confirm_nothing(repo):
    repo.write("system.txt", "Never red")
    repo.run()
    fresh_pairs = (repo.calls - 4) // 2
    run = repo.run(reuse="latest")
    assert kinds(run) == {"words-1": "broken"}
    assert (sum(cell.reused for cell in run.all_cells), repo.calls) == (6, 2 * fresh_pairs)


def test_a_folder_can_be_the_other_version(repo, tmp_path):
    repo.git("worktree", "add", "--detach", str(tmp_path / "old"))
    repo.write("system.txt", "Never red")
    assert kinds(repo.run(against=str(tmp_path / "old/evals"))) == {"words-1": "broken"}


def test_a_dry_run_lists_both_sides(repo, capsys):
    repo.write("system.txt", "Never red")
    show_plan(Settings(suite=repo.suite, out=repo.out, against="main"), repo.server.env)
    printed = capsys.readouterr().out
    assert "m.words-1.1.before" in printed and "Cells that would run: 6" in printed
    assert printed.index("m.words-3.1.before") < printed.index("is now")
    assert not repo.server.chats


def test_a_version_that_cannot_be_had_says_what_to_do(repo, tmp_path):
    def problem(**flags):
        with pytest.raises(UsageError) as raised:
            repo.run(**flags)
        return str(raised.value)

    assert "neither a folder nor a revision" in problem(against="--output=x")
    assert "the suite itself" in problem(against=str(repo.suite))
    assert "--shard" in problem(shard=(1, 2))
    assert "takes a git revision" in problem(against=" ")
    repo.write("tasks/words.yaml", "cases: [")
    repo.commit()
    repo.write("tasks/words.yaml", TASKS)
    assert "cannot run as it was at main" in problem()
    repo.git("mv", "evals", "moved")
    repo.suite = repo.root / "moved"
    assert "was not at moved in main" in problem()
    repo.commit()
    repo.git("clone", "--depth=1", f"file://{repo.root}", str(tmp_path / "clone"))
    assert "git fetch --unshallow" in problem(suite=tmp_path / "clone/moved", against="HEAD~1")
    (tmp_path / "clone/.git").rename(tmp_path / "gone")
    assert "no git repository" in problem(suite=tmp_path / "clone/moved")


@pytest.mark.container
def test_an_edit_that_crashes_a_server_is_broken_and_the_old_image_still_works(repo):
    server = "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('stock')\n"
    repo.write("fixtures/stock.py", f"{server}server.tool('count')(lambda: '275')\nserver.run()\n")
    repo.write("mcp.json", json.dumps({"mcpServers": {"stock": {"command": "python", "args": ["fixtures/stock.py"]}}}))
    steps = {"expect": [{"called": "count"}], "solution": [{"call": "count"}, {"say": "275"}]}
    repo.write("tasks/stock.yaml", json.dumps({"cases": [{"id": "stock", "prompt": "?", "apps": ["stock"], **steps}]}))
    repo.commit()
    repo.write("fixtures/stock.py", "raise SystemExit('A typo.')")
    done = conch_eval("run", "--suite", "evals", "--models", "reference", "--against", "main", cwd=repo.root)
    assert done.returncode == 1 and "the edit broke 1 case (stock on reference (control))" in done.stdout, done.said
    assert {(cell.before, cell.status) for cell in latest(repo.root).all_cells} == {(True, "pass"), (False, "error")}


@pytest.mark.container
def test_each_version_runs_its_own_app(repo):
    with_an_edited_app(repo)
    done = conch_eval("run", "--suite", "evals", "--against", "main", cwd=repo.root, env=repo.server.env)
    assert done.returncode == 1, done.said
    assert {(cell.before, cell.answer) for cell in latest(repo.root).all_cells} == {(True, "Say red"), (False, "No.")}


def test_todays_judge_and_rubric_decide_both_sides(repo, provider):
    def verdict(chat):
        return f"VERDICT: {'no' if 'way' in chat.prompt.text.split() else 'yes'}"

    judge = provider("deepseek", verdict, models=["strict"])
    repo.models(top='JUDGE = "deepseek:strict"')
    repo.write("tasks/words.yaml", TASKS.replace('contains: "{{ want }}"', 'rubric: "It says {{ want }}."'))
    repo.write("system.txt", "Never red")
    run = repo.run(env=repo.server.env | judge.env)
    assert kinds(run) == {"words-1": "broken"}
    assert all(cell.checks[0].rubric for cell in run.all_cells)
