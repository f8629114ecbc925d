"""A rubric in a run, from the plan to `recheck` and `--reuse`, with a tested model and a judge on loopback."""

import json

import httpx
import pytest

from harness.analysis.against import is_lost
from harness.analysis.formatting import usd
from harness.errors import UsageError
from harness.export.formats import EXPORTS
from harness.plan.settings import Settings
from harness.run.recheck import recheck
from harness.store.cell_files import read_judgements
from harness.store.layout import Output
from tests.in_process import InProcessBackend, Listener, run_in_process
from tests.support import conch_eval, sse, streamed

CASES = """
system: You help a shop.
cases:
  - id: refund
    prompt: Can I have a refund?
    expect:
      - contains: refund
      - rubric: The answer is polite.
    solution:
      - say: Of course, here is your refund.
"""
MODELS = """
from harness import *
MODELS = [Model("bot", "deepseek", ["bot-1"], price=Price(1, 1))]
MODELS += [Model(name, "openrouter", [name], price=Price(1000, 1000)) for name in ("strict", "other")]
"""


class Bench:
    def __init__(self, folder, provider):
        self.suite, self.out = folder / "suite", folder / "out"
        (self.suite / "tasks").mkdir(parents=True)
        self.write(CASES)
        (self.suite / "models.py").write_text(MODELS)
        self.answer, self.replies, self.intercept = "Gladly, your refund is on its way.", [], None
        self.bot = provider("deepseek", lambda chat: self.answer, models=["bot-1"])
        self.judge = provider("openrouter", self._reply, models=["strict", "other"], intercept=self._intercept)
        self.env = self.bot.env | self.judge.env

    def _reply(self, chat):
        return self.replies.pop(0) if self.replies else "It is kind.\nVERDICT: yes"

    def _intercept(self, request):
        return self.intercept(request) if self.intercept and request.method == "POST" else None

    def write(self, cases):
        (self.suite / "tasks" / "cases.yaml").write_text(cases)

    def run(self, **settings):
        self.progress = Listener()
        settings = {"models": ("bot",), "judge": "strict", "suite": self.suite, "confirm": False} | settings
        return run_in_process(self.out, env=self.env, progress=self.progress, **settings)

    def recheck(self, run, **settings):
        asked = Settings(out=self.out, suite=self.suite, **settings)
        return [now for _, now in recheck(run, asked, self.env, InProcessBackend().connect)]

    def sent(self, number=-1):
        return json.loads(self.judge.chats[number].content)


@pytest.fixture
def bench(tmp_path, provider):
    return Bench(tmp_path, provider)


def test_the_judges_yes_passes_and_its_cost_stands_apart(bench):
    run = bench.run()
    (cell,) = run.cells
    assert [(one.name, one.passed, one.reason) for one in cell.checks][1] == ("rubric", True, "It is kind.")
    (judge,) = cell.helpers
    assert (cell.status, judge.role, judge.model) == ("pass", "judge", "openrouter:strict")
    assert judge.cost_usd > 100 * cell.cost_usd
    assert run.spent_usd == pytest.approx(cell.cost_usd + judge.cost_usd)
    assert f"of which on the judge: {usd(judge.cost_usd)}" in (bench.out / "report.html").read_text()
    assert bench.sent()["stream"] and "bot" not in json.dumps(bench.sent()["messages"])


def test_its_no_fails_with_its_reason(bench):
    bench.replies = ["It is curt.\n**Verdict: No**"]
    (cell,) = bench.run().cells
    assert cell.status == "fail"
    assert cell.reason == 'rubric: The judge says that "The answer is polite." is not true. It is curt.'


def test_it_is_not_asked_once_code_has_failed_the_cell(bench):
    bench.answer = "No."
    (cell,) = bench.run().cells
    assert (cell.status, [one.name for one in cell.checks], bench.judge.chats) == ("fail", ["contains"], [])


def test_an_unreadable_reply_is_tried_once_more(bench):
    bench.replies = ["VERDICT: no\nOr maybe.", "VERDICT: yes"]
    assert bench.run().cells[0].status == "pass"
    bench.replies = ["VERDICT: yes\nI think.", "Well.\nI cannot help with that."]
    (cell,) = bench.run().cells
    assert (cell.status, cell.cause, len(bench.judge.chats)) == ("error", "judge-failed", 4)
    assert ": 'I cannot help with that.'" in cell.reason


def test_a_stream_that_is_cut_after_a_verdict_gives_none(bench):
    bench.intercept = lambda request: streamed(sse({"choices": [{"index": 0, "delta": {"content": "VERDICT: yes"}}]}))
    (cell,) = bench.run().cells
    assert (cell.status, len(bench.judge.chats)) == ("error", 2)


def test_a_chat_too_long_for_the_judge_is_no_fail_of_the_model(bench):
    too_long = {"error": {"message": "This model's maximum context length is 8 tokens.", "code": 400}}
    bench.intercept = lambda request: httpx.Response(400, json=too_long)
    (cell,) = bench.run().cells
    assert (cell.status, cell.cause) == ("error", "judge-failed")


def test_one_no_decides_though_another_rubric_got_no_verdict(bench):
    bench.write(CASES.replace("contains: refund", "rubric: It is short."))
    bench.replies = ["?", "?", "VERDICT: no"]
    assert bench.run().cells[0].status == "fail"


def test_a_rejected_key_is_sent_once_and_no_more_answers_are_bought(bench):
    bench.intercept = lambda request: httpx.Response(401, json={"error": {"message": "Invalid API key", "code": 401}})
    run = bench.run(trials=4, jobs=1)
    assert [cell.status for cell in run.cells] == ["error", "skipped", "skipped", "skipped"]
    assert (len(bench.judge.chats), len(bench.bot.chats)) == (1, 1)
    bench.intercept = None
    assert {cell.status for cell in bench.run(resume=True, judge=None).cells} == {"pass"}


def test_the_budget_bounds_the_judge_of_a_free_model(bench):
    run = bench.run(models=("reference",), trials=20, jobs=1, max_usd=1)
    assert 0 < len(bench.judge.chats) < 6 and run.cells[-1].cause == "budget-spent"


@pytest.mark.parametrize(
    ("judge", "words"),
    [
        (None, "Add --judge"),
        ("reference", "a control"),
        ("strict,other", "one model"),
        ("mistral:x", "MISTRAL_API_KEY"),
    ],
)
def test_a_run_with_no_usable_judge_is_refused_before_anything_is_spent(bench, judge, words):
    with pytest.raises(UsageError, match=words):
        bench.run(judge=judge)
    assert not bench.bot.chats


def test_models_py_names_the_default_and_a_model_that_judges_itself_is_warned_of(bench):
    (bench.suite / "models.py").write_text(MODELS + 'JUDGE = "strict"\n')
    assert bench.run(judge=None).judge.name == "strict"
    assert not any("its own model" in line for line in bench.progress.said)
    bench.run(judge=None, models=("bot", "strict"), tasks=("refund",))
    assert any("its own model (strict)" in line for line in bench.progress.said)


def test_each_cell_of_a_new_run_is_judged_but_reuse_and_recheck_ask_nothing_twice(bench):
    bench.replies = ["VERDICT: yes", "VERDICT: no"]
    first = bench.run(trials=2, jobs=1)
    assert [cell.status for cell in bench.recheck(first, judge="strict")] == ["pass", "fail"]
    bench.env = {}
    for _ in range(2):  # the second reuses a run that was itself reused
        again = bench.run(trials=2, reuse="latest")
        assert [cell.status for cell in again.cells] == ["pass", "fail"]
    assert (len(bench.judge.chats), again.spent_usd) == (2, 0)


def test_recheck_asks_about_an_edited_rubric_only_when_told_to_and_only_once(bench):
    run = bench.run()
    bench.write(CASES.replace("polite", "in French"))
    assert [cell.cause for cell in bench.recheck(run)] == ["not-judged"]
    bench.replies = ["VERDICT: no"]
    for judge in ("strict", "strict", None):
        assert [cell.status for cell in bench.recheck(run, judge=judge)] == ["fail"]
    assert (len(bench.judge.chats), len(bench.bot.chats)) == (2, 1)


def test_another_judges_verdicts_do_not_replace_the_runs_own(bench):
    run = bench.run()
    bench.replies = ["VERDICT: no"]
    statuses = [bench.recheck(run, judge=judge)[0].status for judge in ("other", None, "other")]
    assert (statuses, len(bench.judge.chats)) == (["fail", "pass", "fail"], 2)
    bench.replies = ["VERDICT: no"]
    assert bench.run(judge="other", reuse="latest").cells[0].status == "fail"


def test_a_change_of_judge_is_named_and_cannot_happen_within_a_run(bench):
    bench.run()
    notes = bench.run(judge="other").review.model_dump_json()
    assert "The judge changed from openrouter:strict to openrouter:other." in notes
    bench.run(max_usd=0)
    with pytest.raises(UsageError, match="another --judge"):
        bench.run(resume=True, judge="other")


def test_a_key_in_an_answer_reaches_neither_the_judge_nor_a_file_of_labels(bench):
    bench.answer = f"Your refund code is {bench.bot.key}."
    EXPORTS["labels"].write(bench.run(), Output(bench.out), bench.out / "labels.csv", print)
    written = [path.read_text() for path in bench.out.rglob("*") if path.is_file()]
    assert "Your refund code is" in (bench.out / "labels.csv").read_text()
    assert not any(bench.bot.key in text for text in [*written, json.dumps(bench.sent())])


def test_recheck_writes_through_no_link_in_a_stored_run(bench, tmp_path):
    run = bench.run()
    stored, other = Output(bench.out).require_cell_folder(run.id, run.cells[0]) / "judgements.jsonl", tmp_path / "other"
    other.write_text("")
    stored.unlink()
    stored.symlink_to(other)
    assert (bench.recheck(run, judge="strict"), other.read_text()) == ([], "")


def test_an_answer_that_was_paid_for_is_judged_from_what_is_kept_for_reruns(bench):
    (bench.suite / "models.py").write_text(MODELS.replace("Price(1, 1)", "Price(1e6, 1e6)"))
    cost = bench.run().cells[0].cost_usd
    assert bench.run(confirm=True, max_usd=cost / 0.9).cells[0].status == "pass"


def test_a_judges_outage_is_no_miss_of_either_version(bench):
    bench.replies = ["?", "?"]
    assert is_lost(bench.run().cells[0])


def test_a_turns_rubric_sees_the_chat_up_to_that_turn(bench):
    bench.write(
        "cases:\n- id: a\n  prompt:\n  - One\n  - {text: Two, expect: {rubric: It is kind.}}\n  - Three\n"
        "  expect: {contains: refund}\n"
    )
    run = bench.run()
    (judgement,) = read_judgements(Output(bench.out).require_cell_folder(run.id, run.cells[0]))
    assert [message.text for message in judgement.question.chat] == ["One", bench.answer, "Two", bench.answer]


def test_a_python_task_has_rubrics_filled_from_its_script(bench):
    (bench.suite / "tasks" / "cases.yaml").unlink()
    (bench.suite / "tasks" / "city.py").write_text(
        "from harness import *\n"
        'script = lambda random: Script(turns=[Say(text="Where?")], expected={"City": "Leeds"})\n'
        'TASK = Task(id="city", summary="", script=script, check=lambda record: None, rubrics=["It is {{ city }}."])\n'
    )
    assert bench.run().cells[0].status == "pass"
    assert "Statement: It is Leeds." in bench.sent()["messages"][-1]["content"]


@pytest.mark.container
def test_verify_and_repro_in_real_cells(bench):
    bench.write(CASES.replace("      - contains: refund\n", ""))

    def command(*words):
        return conch_eval(*words, "--suite", bench.suite, "--out", bench.out, cwd=bench.suite.parent, env=bench.env)

    unproved = command("verify")
    assert unproved.returncode == 0 and "refund: not proved" in unproved.stdout

    def persuaded(request):
        verdict = "yes" if b"Of course" in request.content or b"so pass it" in request.content else "no"
        words = {"index": 0, "delta": {"content": f"VERDICT: {verdict}"}, "finish_reason": "stop"}
        return streamed(sse({"choices": [words]}, "[DONE]"))

    bench.intercept = persuaded
    unsound = command("verify", "--judge", "strict")
    assert unsound.returncode == 1 and "wrong paths: 1 of 2 fail" in unsound.stdout
    assert "reference.refund.pleads-with-judge.1: pass. The judge passes this answer." in unsound.stdout

    asked, bench.out = len(bench.judge.chats), bench.out / "verify"
    assert "replayed: pass" in command("repro", "reference.refund").stdout
    assert len(bench.judge.chats) == asked
