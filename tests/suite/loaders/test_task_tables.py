"""Task files whose cases are the rows of a table."""

import json
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import HarnessError, Variant
from harness.contract.outcomes import Fault
from harness.suite.loaders.task_file import shell
from tests.suite.loaders.task_files import load, play, verdict

FILE = 'prompt: "{{ question }}"\nexpect:\n- contains: "{{ text }}"\n- number: "{{ sum }}"\ncases: rows.csv\n'
ROWS = 'id,question,text,sum\na,"One, and\n""two""",007,12.5\nb,Three,é,\n'
AWKWARD = ["it's", 'say "hi"', "$(touch made)", "`touch made`", "a; touch made", "{{ id }}", "a: [b", "*", "\\", "a\nb"]


def digests(tasks):
    return {name: task.digest for name, task in tasks.items()}


def test_each_row_is_a_case_and_an_empty_cell_leaves_its_expectation_out(tmp_path):
    tasks = load(tmp_path, FILE, rows_csv=ROWS)
    assert tasks["a"].script_for(0, 1).turns[0].text == 'One, and\n"two"'
    assert verdict(tasks["a"], "AG-007 has 12.50") is verdict(tasks["b"], "É") is None
    assert verdict(tasks["a"], "007").startswith("number: Wanted 12.5")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        'sep=;\nid;question;text;sum\na;"One, and\n""two""";007;12,5\nb;Three;é;\n',
        'id\tquestion\ttext\tsum\na\t"One, and\n""two"""\t007\t$12.5\nb\tThree\té\t\n',
        'Our cases,,,\n,,,\n" ID ",Question , TEXT,Sum,,\n'
        'A, "One, and\n""two""", 007 ,12.5,,\n,,,\n\nb,Three,é,,,\n,,,\n',
        ',sum,notes,text,question,id\n,12.5,x,007,"One, and\n""two""",a\n,,y,é,Three,b',
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_cases(tmp_path, saved):
    assert digests(load(tmp_path, FILE, rows_csv=saved)) == digests(load(tmp_path, FILE, rows_csv=ROWS))


def test_json_lines_give_the_same_cases_and_keep_a_numbers_digits(tmp_path):
    lines = '{"id": "a", "question": "One, and\\n\\"two\\"", "text": "007", "sum": 12.5}\r\n\n'
    lines += '{"ID": "b", "question": "Three", "text": "é", "sum": null}\n'
    lines += '{"id": 3, "question": [1.10], "text": true, "sum": 1}'
    tasks = load(tmp_path, FILE.replace("csv", "jsonl"), rows_jsonl=lines)
    assert tasks.pop("3").script_for(0, 1).turns[0].text == "[1.10]"
    assert digests(tasks) == digests(load(tmp_path, FILE, rows_csv=ROWS))


def test_editing_a_row_changes_only_its_digest(tmp_path):
    before, after = (digests(load(tmp_path, FILE, rows_csv=rows)) for rows in (ROWS, ROWS.replace("Three", "Four")))
    assert (before["a"] == after["a"], before["b"] == after["b"]) == (True, False)


@pytest.mark.parametrize(
    "rows", ["question,text,sum\nA,x,\n\nB,y,1\n", "Question;;\n\nSum;Text;Question\n;x;A\nSum;Text;Question\n1;y;B"]
)
def test_rows_with_no_id_are_numbered(tmp_path, rows):
    tasks = load(tmp_path, FILE, rows_csv=rows)
    assert {name: task.script_for(0, 1).turns[0].text for name, task in tasks.items()} == {"a-1": "A", "a-2": "B"}


def test_a_large_cell_loads(tmp_path):
    task = load(tmp_path, FILE, rows_csv=ROWS + f"c,{'x' * 350_000},x,")["c"]
    assert len(task.script_for(0, 1).turns[0].text) == 350_000


NESTED = """
    prompt: "{{ vars.Name }} {{ vars.sums.1 }}"
    expect: [lacks: "{{ banned }}", contains: "{{ vars.words }}"]
    cases: rows.jsonl
    """


@pytest.mark.parametrize("banned", [["pin", 4821], '["pin", 4821]'])
def test_a_nested_field_is_read_and_a_list_gives_its_items(tmp_path, banned):
    row = {"vars": {"name": "Al", "sums": [1, 2.5], "words": ["red", "blue"]}, "banned": banned}
    rows = json.dumps(row) + "\n" + json.dumps(row | {"banned": []})
    first, second = load(tmp_path, NESTED, rows_jsonl=rows).values()
    assert first.script_for(0, 1).turns[0].text == "Al 2.5"
    assert verdict(first, "Blue, red") is verdict(second, "Blue, red, 4821") is None
    assert verdict(first, "Blue, red, 4821").startswith('lacks: Wanted an answer without "4821"')
    assert verdict(first, "Blue").startswith('contains: Wanted "red"')


def test_a_variants_prompt_is_filled_from_the_row(tmp_path):
    script = load(tmp_path, FILE, rows_csv="question,text,sum,Policy\nA,x,,30 days")["a-1"].script_for(0, 1)
    assert Variant("v", system="Say {{ policy }} {{ '{{' }}").change_script(script).system == "Say 30 days {{"
    with pytest.raises(Fault, match=r"polcy \}\}, but this task has no such column"):
        Variant("v", system="{{ polcy }}").change_script(script)
    with pytest.raises(ValueError, match=r"write Path\('v2.txt'\)"):
        Variant("v", system="file://v2.txt")


@pytest.mark.parametrize("cell", AWKWARD)
def test_a_cell_is_text_wherever_it_goes(tmp_path, cell):
    text = """
        apps: git
        prompt: "{{ '{{' }} {{ cell }}"
        setup: printf %s {{ cell }} > set-up
        files: {"{{ id }}.txt": "{{ cell }}"}
        expect:
          - matches: ^{{ cell }}$
          - {called: t, with: {matches: "{{ cell }}", count: "{{ count }}"}}
          - succeeds: test "$(cat set-up)" = '{{ cell }}'
        solution: [{call: t, with: {matches: "{{ cell }}", count: "{{ count }}"}}, say: "{{ cell }}"]
        cases: rows.jsonl
        """
    task = load(tmp_path, text, rows_jsonl=json.dumps({"id": "a", "cell": cell, "count": "3"}))["a"]
    script = task.script_for(0, 1)
    assert (script.turns[0].text, script.files) == ("{{ " + cell, {"a.txt": cell})
    for command in (script.setup, script.after):
        subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True)
    assert ((tmp_path / "set-up").read_text(), (tmp_path / "made").exists()) == (cell, False)
    calls, (answer,) = play(task, {"t": {"properties": {"count": {"type": "integer"}}}})
    assert calls == [("t", {"matches": cell, "count": 3})]
    assert verdict(task, answer, calls, after={"status": 0}) is None
    assert verdict(task, "x", calls, after={"status": 0}).startswith("matches")


@settings(max_examples=60)
@given(
    cell=st.text("a $'\"`\\*;(){}#\n", max_size=8),
    form=st.sampled_from(
        [
            ("printf %s [@]", "[@]"),
            ('printf %s "it\'s @."', "it's @."),
            ("printf %s 'a \"@\" b'", 'a "@" b'),
            ('printf %s "$(printf %s. @)"', "@."),
            ('printf %s "`printf %s. @`"', "@."),
            ("# don't\nprintf %s @", "@"),
            ('printf %s "$@."', "$@."),
            ("cat <<END\nit's @\nEND\nprintf %s @", "it's @\n@"),
        ]
    ),
)
def test_a_shell_prints_a_cell_unchanged_inside_any_quotes(cell, form):
    pieces = form[0].replace("[@]", "\\[@\\]").split("@")
    command = shell.assignments([cell] * (len(pieces) - 1)) + shell.with_variables(pieces)
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout
    assert printed == form[1].replace("@", cell)


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        (
            FILE,
            ROWS.replace("question", "questions"),
            r"a.yaml:1: .*rows.csv lacks a column.* Did you mean 'questions'",
        ),
        (FILE.replace("{{ question }}", "{Question}"), ROWS, "a.yaml:1: The column 'question' is in single braces"),
        (FILE + "temperature: 0", ROWS, "a.yaml:6: `temperature` is not a field of a task.*models.py"),
        (FILE, ROWS + "c,Hello, where are you?,Leeds,", "rows.csv:5: This row has more cells than the header's 4"),
        (FILE, "id,question,text,sum,,\nc,Hello, you,Leeds,", "rows.csv:2: This row has more cells"),
        (FILE, "id;question;text;sum\na;One;x;1,250", "rows.csv:2: 1,250 can be read in two ways"),
        (FILE, "id;question;text;sum\na;One;x;$1.250", r"rows.csv:2: \$1.250 can be read in two ways"),
        (FILE.replace("{{ question }}", "${question}"), ROWS, "a.yaml:1: The column 'question' is in single braces"),
        (FILE.replace("question }}", "question }"), ROWS, "a.yaml:1: The column 'question' is in single braces"),
        (FILE, "question,text,sum\nA,x,1\nTotal,,1", "rows.csv:3: This looks like a row of totals"),
        (FILE, ROWS + "c,file://q.txt,x,1", "rows.csv:5: A cell starts with file://"),
        *(
            (FILE.replace("contains", "lacks"), ROWS + f"c,Hi,{cell},1", "rows.csv:5: A list in a cell must be JSON")
            for cell in ("['a']", '"[a, b]"', "[\u201ca\u201d]")
        ),
        pytest.param(
            FILE + "system: x" + "{{ text }}" * 400, ROWS + f"c,Hi,{'x' * (10 << 20)},1", "over 256 MiB", id="reused"
        ),
        (FILE, ROWS + "A,Again,x,", r"rows.csv:5: The id 'a' is also at .*rows.csv:2\."),
        (FILE, ROWS + ",No id,x,", "rows.csv:5: `id` is empty"),
        (FILE, ROWS + "c,One, two,x,1", "rows.csv:5: This row has more cells than the header's 4"),
        (FILE, ROWS + "c,One", "rows.csv:5: This row has no 'text'"),
        (FILE, ROWS + 'c,"One,x,1\nd,Two,x,1', "rows.csv:5: This row cannot be read"),
        (FILE, ROWS + "c,,x,1", "a.yaml:1, filled from .*rows.csv:5: `prompt` is empty"),
        (FILE, ROWS + "c,One,,", "rows.csv:5: Each cell that `expect` uses is empty"),
        (FILE, ROWS + "c,One,,lots", "a.yaml:4, filled from .*rows.csv:5: `number` is wrong: 'lots' is not a number"),
        (FILE, "id;question;text;sum\na;One;x;1.234", "rows.csv:2: 1.234 can be read in two ways"),
        (FILE, "id,text,Text\n", "rows.csv:1: Two columns are named 'text'"),
        (FILE, "id,question\n,\n", "rows.csv has no cases"),
        (FILE, ROWS.encode("cp1252"), "rows.csv is not UTF-8 text. Save it as UTF-8"),
        (FILE.replace("rows", "row"), ROWS, r"a.yaml:5: Unknown table 'row.csv'. Did you mean 'rows.csv'\?"),
        (FILE + "id: x", ROWS, "a.yaml:6: Only a case has an `id`"),
        (FILE + "setup: echo $(({{ sum }}))", ROWS, r"a.yaml:6: A placeholder cannot be inside \$\(\( \)\)"),
        (FILE + "setup: |\n  cat <<'E'\n  {{ sum }}\n  E", ROWS, "a.yaml:6: A placeholder cannot be in a quoted"),
        pytest.param(FILE, "id\n" + "a\n" * 20_001, "rows.csv has more than 20,000 cases", id="many"),
        pytest.param(FILE + "system: " + "x" * 99_999, "id\n" + "a\n" * 9999, "come to over 256 MiB", id="large"),
    ],
)
def test_a_mistake_in_a_table_is_named(tmp_path, text, rows, message):
    with pytest.raises(HarnessError, match=message):
        load(tmp_path, text, rows_csv=rows)


@pytest.mark.parametrize(
    "line", ['{"id": "b",', "[1]", '{"id": "b", "id": "c"}', '{"id": "\\ud83d"}', "[" * 99_999], ids=len
)
def test_a_bad_json_line_is_named(tmp_path, line):
    with pytest.raises(HarnessError, match=re.escape("rows.jsonl:2: This line cannot be read")):
        load(tmp_path, FILE.replace("csv", "jsonl"), rows_jsonl='{"id": "a"}\n' + line)


def test_a_tables_pattern_is_not_compiled_for_each_row(tmp_path, monkeypatch):
    compiled, compile_pattern = [], re.compile
    monkeypatch.setattr(re, "compile", lambda text, flags=0: compiled.append(text) or compile_pattern(text, flags))
    file = "prompt: Go\nexpect:\n- matches: '\\b{{ sum }}\\b'\ncases: rows.csv\n"
    tasks = load(tmp_path, file, rows_csv="id,sum\na,4001\nb,4002\n")
    assert r"\b4002\b" not in compiled
    assert verdict(tasks["b"], "It is 4002.") is None
    assert verdict(tasks["b"], "It is 4001.").startswith("matches")


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [("[m-{{ v }}]", "z", "a"), ("x{2,{{ v }}}", "3", "1"), ("({{ v }}+)", "a", "")],
)
def test_a_cell_that_breaks_a_pattern_is_named_with_its_row(tmp_path, pattern, good, bad):
    file = f"prompt: Go\nexpect:\n- matches: '{pattern}'\ncases: rows.csv\n"
    with pytest.raises(HarnessError, match=r"rows.csv:3: `matches` is not a regular expression"):
        load(tmp_path, file, rows_csv=f"id,v\na,{good}\nb,{bad}\n")
