"""From a judged run to labels, to a calibration, to a corrected report: with the real gateway and no container."""

import base64
import csv
import gzip
import io
import json
import re
import sys
from functools import partial

import pytest

from harness import HarnessError, backends
from harness.cli import main
from harness.export.labels import read_labels
from harness.store.layout import Output, load_spec
from tests import recorded
from tests.in_process import InProcessBackend, run_in_process
from tests.support import FakeProvider

JUDGE, MODEL = "openrouter:fake", "mistral:fake"
CASES = 40
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
TASK_FILE = """
system: Be brief.
prompt: "Question {{ n }}"
expect:
  - lacks: rubbish
  - rubric: "It's a good answer to question {{ n }}."
cases: cases.csv
"""


def answer(chat):
    """Of each ten, six are good, three are bad, and code fails the last."""
    number = int(chat.prompt.find(r"(\d+)"))
    return f"={'good' if number % 10 < 6 else 'bad' if number % 10 < 9 else 'rubbish'} {number:03}"


def strict_judge(chat):
    """It fails the four good answers whose numbers end in 0."""
    kind, number = re.search(r"=(\w+) (\d+)", chat.prompt.text).groups()
    return f"It is [red]{kind}.\nVERDICT: {'yes' if kind == 'good' and int(number) % 10 else 'no'}"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process. Its `judge` plays `judge.solve`."""
    judge = FakeProvider("openrouter", lambda chat: judge.solve(chat))
    judge.solve = strict_judge
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backends, "connect", lambda *_, **__: InProcessBackend().connect(None))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name, value in judge.env.items():
        monkeypatch.setenv(name, value)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["conch-eval", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        said = capsys.readouterr()
        assert ended.value.code == status, said
        return said

    run.judge, run.calibrate = judge, partial(run, "calibrate", "--judge", JUDGE)
    yield run
    judge.close()


@pytest.fixture
def judged_run(tmp_path, command):
    (tmp_path / "suite/tasks").mkdir(parents=True)
    (tmp_path / "suite/tasks/a.yaml").write_text(TASK_FILE)
    (tmp_path / "suite/tasks/cases.csv").write_text("\n".join(["n", *map(str, range(CASES))]))
    model = FakeProvider("mistral", answer)
    env, suite = model.env | command.judge.env, tmp_path / "suite"
    yield partial(run_in_process, tmp_path / ".evals", env=env, suite=suite, models=(MODEL,), judge=JUDGE)
    model.close()


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def save(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def labelled(rows):
    return [row | {"label": "Yes " if "good" in row["answer"] else "NO"} for row in rows]


@pytest.mark.slow
def test_a_rate_is_not_calibrated_until_its_answers_are_labelled(tmp_path, command, judged_run):
    run, out = judged_run(), tmp_path / ".evals"
    assert all("50% (35-65%), not calibrated" in (out / name).read_text() for name in ("report.md", "report.html"))

    command("export", "labels", "--sample", 30)
    rows = rows_of(out / "labels.csv")
    assert (len(rows), {row["label"] for row in rows}, {row["answer"][:2] for row in rows}) == (30, {""}, {"'="})
    assert all(re.fullmatch(r"\[system prompt\] Be brief.\n\n\[user\] Question \d+", row["prompt"]) for row in rows)
    assert (out / rows[0]["chat"]).read_text().endswith(f"[assistant] {rows[0]['answer'][1:]}\n")
    assert not re.search(r"(?i)mistral|fake|verdict|pass|fail|rubbish|\[red", (out / "labels.csv").read_text())

    # As a spreadsheet gives it back: sorted, with semicolons, and with text that it took for something else.
    mangled = [row | {"answer": "#NAME?", "rubric": row["rubric"].replace("'", "")} for row in labelled(rows)]
    saved = save(out / "labels.csv", sorted(mangled, key=lambda row: row["label"]), delimiter=";").read_bytes()
    assert "--to .evals/labels-2.csv" in command("export", "labels", status=2).err
    command("export", "labels", "--to", out / "labels-2.csv")
    assert ((out / "labels.csv").read_bytes(), len(rows_of(out / "labels-2.csv"))) == (saved, 6)
    save(out / "labels-2.csv", labelled(rows_of(out / "labels-2.csv")))

    asked = len(command.judge.chats)
    said = command.calibrate(out / "labels.csv", out / "labels-2.csv", "--json")
    assert json.loads(said.out) == {JUDGE: {"labels": 36, "sensitivity": 0.83, "specificity": 1.0, "kappa": 0.77}}
    assert said.err.count("The label is yes, and the judge said no.") == 4 and "It is [red]good." in said.err
    assert len(command.judge.chats) == asked

    assert "corrected 60% (" in command("report", "--run", run.id).out
    for made in (lambda: None, judged_run):
        made()
        for name in ("report.md", "report.html"):
            assert "corrected 60% (" in (text := (out / name).read_text()) and "not calibrated" not in text


@pytest.mark.slow
def test_another_judge_or_a_reworded_rubric_gets_the_whole_chat(tmp_path, command, judged_run):
    judged_run(tasks=("a-1", "a-7"))
    command("export", "labels")
    rows = [row | {"rubric": "It is short."} for row in labelled(rows_of(tmp_path / ".evals/labels.csv"))]
    assert "too few" in command.calibrate(save(tmp_path / "mine.csv", rows)).out
    assert all(b"Be brief." in chat.content and b"It is short." in chat.content for chat in command.judge.chats[-2:])
    assert "not calibrated" in command("report").out
    assert "Give --out the folder" in command.calibrate("mine.csv", "--out", "other", status=2).err


def test_the_person_and_the_judge_get_the_attachments(tmp_path, command, judged_run):
    pictures = [PNG + bytes([number]) for number in range(2)]
    for number, picture in enumerate(pictures):
        (tmp_path / f"suite/{number}").mkdir()
        (tmp_path / f"suite/{number}/a.png").write_bytes(picture)
    turn = '[{text: Question 1, attach: ["{{ n }}/a.png"]}]'
    (tmp_path / "suite/tasks/a.yaml").write_text(
        TASK_FILE.replace('"Question {{ n }}"', turn).replace(" {{ n }}.", ".")
    )
    (tmp_path / "suite/tasks/cases.csv").write_text("n\n0\n1")
    judged_run()
    command("export", "labels")
    rows = [row | {"rubric": "It is short."} for row in labelled(rows_of(tmp_path / ".evals/labels.csv"))]
    named = [re.search(r"\[a.png is (\S+)\]", row["prompt"])[1] for row in rows]
    assert sorted((tmp_path / ".evals" / name).read_bytes() for name in named) == pictures
    command.judge.requests.clear()
    for _ in range(2):
        command.calibrate(save(tmp_path / "mine.csv", rows))
    specs = [load_spec(path.parent) for path in (tmp_path / ".evals/calibration").rglob("spec.json")]
    assert sorted(file.data for spec in specs for file in spec.attachments.values()) == pictures
    assert len(command.judge.chats) == 2


def test_a_private_answer_is_not_drawn(tmp_path, command, judged_run):
    run = judged_run(tasks=("a-1", "a-2"))
    run.cells[0] = run.cells[0].model_copy(update={"private": True})
    Output(tmp_path / ".evals").save(run)
    assert "1 answer (private, and left out: 1)" in command("export", "labels").out
    assert [row["answer"] for row in rows_of(tmp_path / ".evals/labels.csv")] == ["'=good 001"]


def by_hand(path, answers):
    path.parent.mkdir(exist_ok=True)
    rows = [{"rubric": "It is good.", "prompt": "Hi", "answer": text} for text in answers]
    return save(path, labelled(rows))


def test_labels_in_the_private_folder_stay_there(tmp_path, command):
    said = command.calibrate(by_hand(tmp_path / "_local/labels.csv", ["=good 10 sesame", "=bad 11 sesame"]))
    assert "labels.csv:2: The label is yes" in said.out and "sesame" not in said.out + said.err
    stored = [path.read_bytes() for path in (tmp_path / ".evals").rglob("*") if path.is_file()]
    assert stored and not any(b"sesame" in content for content in stored)


def test_a_judge_that_passes_everything_is_no_better_than_chance_and_is_asked_once(tmp_path, command):
    command.judge.solve = lambda chat: "VERDICT: yes"
    path = by_hand(tmp_path / "a.csv", [f"{kind} {number}" for kind in ("good", "bad") for number in range(10)])
    assert "no better than chance" in command.calibrate(path).out
    assert ("0 asked now" in command.calibrate(path).out, len(command.judge.chats)) == (True, 20)


def test_recheck_asks_for_a_judge_once_and_not_for_a_new_run(tmp_path, command, judged_run):
    judged_run()
    (tmp_path / "suite/tasks/a.yaml").write_text(TASK_FILE.replace("good", "kind"))
    said = command("recheck", "--suite", "suite").out
    assert (said.count("--judge"), "run again" in said) == (1, False)


def test_in_a_suites_folder_it_asks_whose_rows_are_meant(tmp_path, command):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/a.yaml").write_text("cases: [{id: a, prompt: Hi, expect: [rubric: It is kind.]}]")
    row = "Model('mine', {!r}, [{!r}])".format(*JUDGE.split(":"))
    (tmp_path / "models.py").write_text(f"from harness import Model\nMODELS = [{row}]\nJUDGE = 'mine'")
    command.judge.solve = lambda chat: "VERDICT: yes"
    path = by_hand(tmp_path / "a.csv", ["good 1", "bad 2"])
    assert "Add --suite . for its rows" in command("calibrate", path, status=2).err
    assert f"mine ({JUDGE}): 2 labels" in command("calibrate", path, "--suite", ".").out


def test_a_row_with_no_verdict_is_left_out_and_is_no_fail(tmp_path, command):
    command.judge.solve = lambda chat: "Hmm." if "good 2" in chat.prompt.text else "VERDICT: yes"
    said = command.calibrate(by_hand(tmp_path / "a.csv", ["good 1", "good 2"]), "--json")
    assert json.loads(said.out) == {JUDGE: {"labels": 1, "sensitivity": 1.0, "specificity": None, "kappa": None}}
    assert "No verdict on 1 row" in said.err
    command.calibrate(by_hand(tmp_path / "a.csv", ["good 3"]), "--max-usd", 0, status=3)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("rubric,prompt,answer\nr,p,a", "has no column 'label'"),
        ("rubric,prompt,answer,label\nr,p,a,", "has no labels yet"),
        ("rubric,prompt,answer,label\nr,p,a,yes\nr,p,b,maybe", "a.csv:3: The label 'maybe' is not yes or no"),
        ("rubric,prompt,answer,label\nr,p,a,10", "a.csv:2: The label '10'"),
        ("rubric,prompt,answer,label\n,p,a,yes", "a.csv:2: This row has a label but no rubric"),
    ],
)
def test_a_mistake_in_a_file_of_labels_is_named(tmp_path, text, said):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(HarnessError, match=said):
        read_labels([tmp_path / "a.csv"], Output(tmp_path))


def test_labels_are_read_as_people_save_them(tmp_path):
    rows = ["My labels;;;;", "Note; Label ;Answer;PROMPT;Rubric", 'x;TRUE;"a\r\nb";p;r', ";;;;", ";n;;p;r", ";;c;p;r"]
    (tmp_path / "a.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    labels = read_labels([tmp_path / "a.csv"], Output(tmp_path))
    assert [(row.question.chat[-1].text, row.label) for row in labels.rows] == [("a\nb", True), ("", False)]
    assert labels.unlabelled == 1


@pytest.mark.slow
@recorded.needs_recordings
def test_gpt_4s_stored_verdicts_give_its_known_kappa(tmp_path, command):
    with gzip.open(recorded.FOLDER / "judged-answers.jsonl.gz") as file:
        items = [json.loads(line) for line in file]

    def stored_verdict(chat):
        item = items[int(re.search(r"Statement: (\d+)", chat.prompt.text)[1])]
        assert item["answer"].strip() in chat.prompt.text
        return f"{item['gpt4_words']}\nVERDICT: {'yes' if item['gpt4'] else 'no'}"

    command.judge.solve = stored_verdict
    rows = [
        {"rubric": f"{number}. It agrees with {item['gold']}", "prompt": item["question"]}
        | {"answer": item["answer"], "label": item["people"]}
        for number, item in enumerate(items)
    ]
    said = command.calibrate(save(tmp_path / "a.csv", rows), "--json", "--max-usd", 1000)
    assert json.loads(said.out) == {JUDGE: {"labels": 1489, "sensitivity": 0.83, "specificity": 0.87, "kappa": 0.7}}
    assert "passed 679 of 816" in said.err and "Disagreements: 226" in said.err
