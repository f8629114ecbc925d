"""`history`, `attach`, `functions` and `response_schema`, in a task file and in its table."""

import json
from pathlib import Path

import pytest

from harness import HarnessError, load_suite
from harness.suite.solving import Chat, Seen
from tests.suite.loaders.task_files import load
from tests.suite.test_attachments import LABEL, picture
from tests.support import ROOT

CHAT = [{"user": "Hi"}, {"assistant": "42"}]
TABLE = """
history: "{{ chat }}"
prompt: {text: Look., attach: "{{ file }}"}
functions:
  stock: {returns: "{{ stock }}"}
response_schema: {path: label.json}
expect: [called: stock]
cases: rows.%s
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pics").mkdir()
    (tmp_path / "pics/a.png").write_bytes(picture())
    (tmp_path / "label.json").write_text(json.dumps(LABEL), encoding="utf-8-sig")
    return tmp_path


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_each_row_has_its_own(folder, kind):
    logged = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": 42}]
    rows = [[CHAT, "pics/a.png", 3], [logged, [" pics\\a.png", "file://pics/a.png"], "none"], [None, None, "x"]]
    lines = [json.dumps(dict(zip(("chat", "file", "stock"), row, strict=True))) for row in rows]
    if kind == "csv":
        texts = [[one if isinstance(one, str) else json.dumps(one) if one else "" for one in row] for row in rows]
        lines = ["Chat;File;Stock", *(";".join('"' + one.replace('"', '""') + '"' for one in row) for row in texts)]
    tasks = load(folder, TABLE % kind, **{f"rows_{kind}": "\r\n".join(lines)})
    scripts = [task.script_for(0, 1) for task in tasks.values()]
    assert [script.history for script in scripts] == [CHAT, CHAT, []]
    assert [script.turns[0].attach for script in scripts] == [[Path("pics/a.png")] * count for count in (1, 2, 0)]
    assert [script.functions["stock"].returns for script in scripts] == ["3", "none", "x"]
    assert scripts[0].response_schema == LABEL


@pytest.mark.parametrize(
    ("field", "line", "said"),
    [
        ("history:\n  - user: Hi\n    assistant: Hello", 2, "a dash of its own"),
        ("history:\n  - user: Hi\n  - asistant: Hello", 3, "Did you mean 'assistant'"),
        ("history:\n  - user: Hi\n  - assistant:", 3, "is empty"),
        ("history: We spoke before.", 1, "a list of messages"),
        ("history:\n  - system: Be kind.", 2, "own `system`"),
        ("history: [user: '{{ name }}']", 1, "nothing fills"),
        ("history: [user: Hi]\nprompt: {text: Go, new_chat: true}", 1, "no history would be sent"),
        ("attach: [pics/a.png]", 1, "belongs to a turn"),
        ("prompt:\n  - text: Go\n    attach:\n      - pics/a.png\n      - pics/b.png", 5, "pics/b.png is not a file"),
        ("prompt: {text: Go, attach: label.json}", 1, "is not a PNG"),
        ("prompt: {text: Go, attach: ../a.png}", 1, "leads outside"),
        ("functions:\n  get order: {returns: a}", 1, "must be a letter"),
        ("functions:\n  f: {description: a}", 2, "`returns` is missing"),
        ("functions:\n  f:\n    returns:\n      - reslt: a", 4, "Did you mean 'result'"),
        ("functions:\n  f:\n    returns: {status: sent}", 3, "must be text"),
        ("functions:\n  f:\n    returns: [result: a, result: b]", 3, "only the last may lack"),
        ("functions:\n  f:\n    returns: {with: {id: 1}, result: a}", 3, "`parameters` has no 'id'"),
        ("functions:\n  f:\n    returns: a\n    parameters: {id: {type: string}}", 4, "JSON Schema"),
        ("functions: {fetch: {returns: a}}\ntools: [fetch]", 1, "Conch's own tool"),
        ("response_schema: {type: array}", 1, "type: object"),
        ("response_schema:\n  type: object\n  properties:\n    a: {type: text}", 4, "'text'"),
        ("response_schema: {type: object, $ref: 'http://127.0.0.1:9/a'}", 1, "nothing is fetched"),
        ("response_schema: {path: gone.json}", 1, "has no gone.json"),
    ],
)
def test_a_mistake_is_named_with_its_line(folder, field, line, said):
    prompt = "" if "prompt:" in field else "prompt: Go\n"
    with pytest.raises(HarnessError, match=rf"a\.yaml:{line}: .*{said}"):
        load(folder, f"{field}\n{prompt}cases: [{{id: a, expect: [contains: x]}}]")


def test_a_solution_finds_its_turn_after_a_history_and_under_a_variants_prompt(folder):
    text = """
        history: [user: Again, assistant: Yes]
        prompt: ["Again", "Again", {text: Last, new_chat: true}]
        solution: [say: one, say: two, say: three]
        cases: [{id: a, expect: [contains: three]}]
    """
    solve = load(folder, text)["a"].solve
    turns = [("Again", 2), ("Again", 3), ("A variant's words", 1)]
    assert [solve(Chat(prompt=Seen(said), turn=turn)) for said, turn in turns] == ["one", "two", "three"]


def test_the_guides_file_and_the_classifier_load(tmp_path):
    guide = (ROOT / "docs/prompts.md").read_text().split("```yaml\n")[1].partition("```")[0]
    assert len(load(tmp_path, guide)["arrival"].script_for(0, 1).history) == 2
    suite = load_suite(ROOT / "examples/classifier")
    script = suite.tasks["tickets-1"].script_for(0, 1)
    assert len(suite.tasks) == 60
    assert f'"{script.turns[0].text}"' in suite.variants["quoted"].change_script(script).turns[0].text
