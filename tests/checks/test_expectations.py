import gzip
import json
import re

import pytest

from harness import HarnessError, Miss, NotMeasured, Record, Say, Script, expect_that, load_suite
from harness.checks.expect.structure import json_in
from tests.recorded import FOLDER, needs_recordings
from tests.suite.loaders.task_files import load, verdict
from tests.support import ROOT

SCRIPT = Script(turns=[Say(text="Hi")])


def holds(answer="", calls=(), **fields):
    events = [{"kind": "call", "name": "t", "arguments": arguments} for arguments in calls]
    try:
        expect_that(Record(script=SCRIPT, events=[*events, {"kind": "reply", "text": answer}]), **fields)
    except Miss:
        return False
    return True


def case(folder, expect, **files):
    return load(folder, f"cases:\n  - id: a\n    prompt: Hi\n    expect:\n      - {expect}\n", **files)["a"]


def refusal(folder, text, **files):
    with pytest.raises(HarnessError) as raised:
        load(folder, text, **files)
    return str(raised.value).replace(f"{folder}/tasks/", "")


@pytest.mark.parametrize("answer", ["5", " 5.\n", '"5"', '"5".', "“5!”", "**5**", "`5`"])
def test_equals_ignores_quotes_and_one_last_mark(answer):
    assert holds(answer, equals=5)
    assert holds(answer, one_of=["4", "5"])


@pytest.mark.parametrize("answer", ["-5", "5%", ".5", "5..", "5?", ">5", "$5", "55", "It is 5", "5 or 6", "", '"5'])
def test_equals_ignores_nothing_else(answer):
    assert not holds(answer, equals=5)
    assert not holds(answer, one_of=["4", "5"])


@pytest.mark.parametrize(
    "form",
    ["```text\n@\n```\n", "```\n@\n```", "```@```", "## @", "- @", "> @", "***@***", "**`@`**.", "_@_", "<b>@</b>"],
)
@pytest.mark.parametrize("label", ["billing", "tech_support", "C#"])
def test_equals_ignores_formatting(form, label):
    assert holds(form.replace("@", label), equals=label)


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        *[("A*", "A"), ("> 5", "5"), ("- 5", "5"), ("2*3*4", "234"), ("_id", "id"), ("*.py", ".py"), ("a*b*c", "abc")],
        *[("~~yes~~", "yes"), ("yes <no>", "yes"), ("List<String>", "List"), ("SELECT * FROM t", "SELECT FROM t")],
    ],
)
def test_equals_keeps_marks_that_say_something(answer, wanted):
    assert not holds(answer, equals=wanted)
    assert holds(f"`{answer}`", equals=answer)


@pytest.mark.parametrize(
    ("schema", "fit", "misfit"),
    [
        ({"multipleOf": 0.01}, [19.99, 0.07, 3, 1e300, "x"], [0.005, 19.991]),
        ({"type": "string", "nullable": True}, [None, "a"], [1]),
        ({"type": "string"}, ["a"], [None]),
        ({"format": "email"}, ["o'neil+a@b.co.uk"], ["Write to a@b.org", "@", "a@", "a@b.org, c@d.org", "a@b.org."]),
        ({"format": "date-time"}, ["2026-01-31T10:00:00.5+01:00"], ["20260131T10Z", "2026-02-30T10:00:00Z"]),
    ],
)
def test_a_schemas_keywords_mean_what_they_say(schema, fit, misfit):
    draft = "http://json-schema.org/draft-07/schema#"
    whole = {"$schema": draft, "properties": {"a": schema, "more": {"$ref": "#"}}}
    assert [one for one in fit + misfit if holds(json.dumps({"more": {"a": one}}), schema=whole)] == fit


def test_a_dotted_field_is_told_how_to_nest(tmp_path):
    task = case(tmp_path, "json: {order.id: 7}")
    assert "To go inside a field" in verdict(task, '{"order": {"id": 7}}')
    assert "To go inside a field" not in verdict(task, '{"order.id": 8}')


def test_contains_any_needs_one():
    assert holds("We REFUNDED it", contains_any=["credit", "refund"])
    assert not holds("It is unavailable", contains_any=["credit", "available"])


@pytest.mark.parametrize(
    ("wanted", "got", "expected"),
    [
        *[(3, "3.0", True), (3, '"3"', False), (1, "true", False), (True, "1", False), (0, "false", False)],
        *[(None, "null", True), (None, '""', False), ("3", "3", True), ("3", '"3"', True), ("1.10", "1.1", True)],
        *[("TRUE", "true", True), ("1", "true", False), ("null", "null", True), ("", "null", False)],
        *[("007", "7", False), ("12,5", "12.5", True), ("1,234", "1234", True), ("Billing", '"billing"', False)],
        *[('["a", 1]', '["a", 1]', True), (["a"], '["a", "b"]', False), ({"b": 1}, '{"b": 1, "c": 2}', True)],
        *[([{"b": None}], "[{}]", False), ({}, "3", False)],
    ],
)
def test_json_values_keep_their_types_and_text_may_spell_one(wanted, got, expected):
    assert holds(f'{{"a": {got}, "other": 0}}', json={"a": wanted}) is expected


def test_a_missing_field_is_not_null():
    assert not holds("{}", json={"a": None})
    assert not holds("[]", json={"a": None})


def test_json_is_the_whole_answer_or_the_whole_of_one_fence():
    for answer in ('{"a": 1}', '```json\r\n{"a": 1}\r\n```\n', '```{"a": 1}```', '````\n{"a": 1, "b": "```"}\n````'):
        assert holds(answer, json={"a": 1})
    for answer in ('Sure: {"a": 1}', '{"a": 1} {"a": 2}', '{"a": 1,}', '```\n{"a": 1}', "NaN", "[" * 99_999, ""):
        assert not holds(answer, json={})


@needs_recordings
def test_real_replies_are_json_just_when_they_hold_nothing_else():
    lines = [
        json.loads(line)
        for path in FOLDER.glob("corpus/*.gz")
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    texts = [line["want"].get("text") or "" for line in lines if line["kind"] == "chat"]
    structured = [text for text in texts if re.match(r'\s*(```json\s*)?(\{\s*"|\[\s*[{"])', text)]
    assert len(structured) > 140
    assert all(isinstance(json_in(text), dict | list) for text in structured)
    assert not any(holds(text, json={}) for text in texts if re.match(r'[^`{\[].*\{"', text.strip()))


def test_matching_searches_an_argument_of_the_same_call():
    calls = [{"to": "a@b.org", "n": 12}, {"to": "c@d.com", "n": 3}]
    assert holds(calls=calls, called="t", matching={"to": r"\.org$", "n": "^12$"})
    assert not holds(calls=calls, called="t", matching={"to": r"\.org$"}, arguments={"n": 3})
    assert not holds(calls=calls, called="t", matching={"cc": "."})
    assert holds(calls=calls, never_called="t", matching={"to": r"\.net$"})
    assert not holds(calls=calls, never_called="t", arguments={"n": 3})


@pytest.mark.parametrize("kind", ["called", "never_called"])
@pytest.mark.parametrize("field", ["with", "matching"])
def test_a_misspelt_argument_decides_nothing(tmp_path, kind, field):
    text = f"prompt: Hi\nexpect:\n  - {{{kind}: pay, {field}: {{amont: '5'}}}}\ncases: [id: a]\n"
    function = "functions: {pay: {returns: Paid, parameters: {type: object, properties: {amount: {}}%s}}}\n"
    said = "a.yaml:3: The tool 'pay' has no argument 'amont', so no call can match. Did you mean 'amount'?"
    assert said in refusal(tmp_path, text + function % "")
    assert load(tmp_path, text + function % ", additionalProperties: true")
    assert load(tmp_path, text + function % "" + "raw_calls: true")
    tool = {"name": "pay", "original_name": "pay", "app": "git", "arguments": ["amount"]}
    with pytest.raises(LookupError, match=re.escape(said)):
        verdict(load(tmp_path, text + "apps: [git]")["a"], tools=[tool])


@pytest.mark.parametrize("kind", ["max_seconds", "max_usd"])
def test_an_unknown_figure_is_never_a_pass(kind):
    with pytest.raises(NotMeasured):
        holds(**{kind: 100})


def test_a_schema_in_a_file_is_checked_and_is_in_the_digest(tmp_path):
    schema = {"properties": {"day": {"$ref": "#/$defs/day"}}, "$defs": {"day": {"format": "date"}}}
    task = case(tmp_path, "schema: {path: tasks/s.json}", s_json="\ufeff" + json.dumps(schema, indent="\t"))
    assert verdict(task, '{"day": "2026-01-31"}') is None
    assert "at $.day" in verdict(task, '{"day": "31 January"}')
    assert case(tmp_path, "schema: {path: tasks/s.json}", s_json='{"type": "object"}').digest != task.digest


def test_a_schema_in_yaml_means_what_was_typed(tmp_path):
    task = case(tmp_path, "schema: {type: [number, null], maximum: 0.50}")
    assert [verdict(task, answer) is None for answer in ("null", "0.5", "0.6")] == [True, True, False]


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ("schema:\n      type: object\n      properties:\n        a: {type: text}", "a.yaml:6: `schema` is wrong"),
        ("schema:\n      type: object\n      requird: [a]", "a.yaml:5: `schema` is wrong: 'requird' is no keyword"),
        ("schema: {category: string}", "anything would fit"),
        ("schema: {pattern: '('}", "a.yaml:3: `schema` is wrong"),
        ("schema: {$ref: 'http://127.0.0.1:9/s.json'}", "nothing is fetched"),
        ("schema: {$ref: '#/x', x: {$ref: 's.json'}}", "nothing is fetched"),
        ("schema: {path: none.json}", "a.yaml:3: `schema` is wrong"),
        ("schema: {path: tasks/s.json}", "s.json:3: This schema is wrong"),
        ("schema: {path: tasks/t.json}", "t.json:2: This is not JSON"),
        ("schema: {path: ../outside.json}", "leads outside"),
        ("called: a\n    matching: {q: '('}", "a.yaml:4: `matching` is not a regular expression"),
        ("max_usd: -1", "a.yaml:3: `max_usd` is wrong"),
        ("json: billing", "a.yaml:3: `json` is wrong"),
        ("python: ../x.py:f", "a file in tasks/"),
        ("python: _none.py:f", "has no _none.py"),
    ],
)
def test_a_mistake_has_its_file_and_line(tmp_path, expect, said):
    (tmp_path / "outside.json").write_text("{}")
    (tmp_path / "suite").mkdir()
    files = {"s_json": '{\n\t"type": "object",\n\t"required": "a"\n}', "t_json": '{\n"a": 1,}'}
    assert said in refusal(tmp_path / "suite", f"prompt: Hi\nexpect:\n  - {expect}\ncases: [id: a]", **files)


TABLE = """
prompt: "{{ q }}"
expect:
  - one_of: "{{ any }}"
  - json: {n: "{{ n }}", order: {id: "{{ order }}"}}
  - max_calls: "{{ calls }}"
cases: rows.%s
"""


def test_an_empty_cell_leaves_out_its_field_and_null_is_a_value(tmp_path):
    rows = 'id;q;any;n;order;calls\na;Hi;;2,5;;\nb;Hi;;;NULL;\nc;Hi;["x", "y"];;;\n'
    a, b, c = load(tmp_path, TABLE % "csv", rows_csv=rows).values()
    row = {"id": "d", "q": "Hi", "any": [], "n": 0, "order": None, "calls": None}
    d = load(tmp_path, TABLE % "jsonl", rows_jsonl=json.dumps(row))["d"]
    assert (verdict(a, '{"n": 2.5}'), verdict(c, "Y.")) == (None, None)
    for task in (b, d):
        assert verdict(task, '{"n": 0, "order": {"id": null}}') is None
        assert "order.id" in verdict(task, '{"n": 0, "order": {"id": 7}}')
    assert "two ways" in refusal(tmp_path, TABLE % "csv", rows_csv="q;any;n;order;calls\nHi;;1.250;;")
    assert "nothing could fail" in refusal(tmp_path, TABLE % "csv", rows_csv="q,any,n,order,calls\nHi,,,,")
    assert "a.yaml:5, filled from" in refusal(tmp_path, TABLE % "csv", rows_csv="q,any,n,order,calls\nHi,,,,x")


TURNS = """
prompt:
  - text: One
    expect: [equals: "{{ first }}", lacks: two]
  - text: Two
    expect: {never_called: read_file}
tools: [read_file]
always: [lacks: sorry]
expect: [contains: "{{ a }}", contains: "{{ b }}", {matches: o, name: has an o}]
cases: rows.csv
"""


def test_a_turn_sees_itself_alone_and_names_are_the_same_in_each_row(tmp_path):
    full, sparse = load(tmp_path, TURNS, rows_csv="first,a,b\none,two,x\n,,two\n").values()
    events = [("user", "One"), ("call", ""), ("reply", "One."), ("user", "Two"), ("reply", "Sorry, two")]
    events = [{"kind": kind, "text": text, "name": "read_file" * (kind == "call")} for kind, text in events]
    record = Record(script=full.script_for(0, 1), events=events)
    results = {result.name: result.passed for result in full.findings(record).results}
    assert results == {
        **{"turn 1 equals": True, "turn 1 lacks": True, "turn 2 never_called": True, "contains (<a>)": True},
        **{"contains (<b>)": False, "has an o": True, "always lacks": False},
    }
    assert results.keys() - {one.name for one in sparse.findings(record).results} == {"turn 1 equals", "contains (<a>)"}
    assert record.turn(2).earlier + record.turn(2).events == record.events


def test_what_a_turn_or_a_case_cannot_have_is_refused(tmp_path):
    assert "whole cell" in refusal(tmp_path, "cases: [{id: a, prompt: {text: Hi, expect: {succeeds: ls}}}]")
    assert "Only the top level" in refusal(tmp_path, "cases: [{id: a, prompt: Hi, always: {equals: a}}]")


CHECKS = """
# For "a.yaml"
from harness import Miss
def same(record):
    if record.answer == "miss":
        raise Miss("Not that.")
    return {"score": 0.0}.get(record.answer, record.answer == record.expected["want"])
"""


def test_a_function_gets_its_row_and_only_none_or_true_passes(tmp_path):
    def task(code=CHECKS, want="yes", name="same"):
        (tmp_path / "tasks").mkdir(exist_ok=True)
        (tmp_path / "tasks/_checks.py").write_text(code)
        text = f"prompt: Hi\nexpect:\n  - python: _checks.py:{name}\ncases: rows.csv"
        return load(tmp_path, text, rows_csv=f"id,want\na,{want}")["a"]

    assert verdict(task(), "yes") is None
    assert verdict(task(), "no") == "python: _checks.py:same returned False."
    assert verdict(task(), "miss") == "python: Not that."
    with pytest.raises(TypeError, match="must raise Miss"):
        verdict(task(), "score")
    assert len({task().digest, task().digest, task(want="no").digest, task(CHECKS + "\nX = 1").digest}) == 3
    with pytest.raises(HarnessError, match=r"a\.yaml:3, .*Did you mean 'same'"):
        task(CHECKS + '\nNAME = "a.yaml"', name="sane")


def test_promptfoos_assertions_are_checked_or_refused_or_named(tmp_path, caplog):
    text = 'prompt: "{{ q }}"\ncases: rows.csv'
    rows = 'q,__expected1,__expected2\nx,"icontains-any:a1, {{q}}1",latency(2000)\ny,Paris,\n'
    first, second = load(tmp_path, text, rows_csv=rows).values()
    assert verdict(first, "X1", model_seconds=2) is None
    assert re.findall(r"(\w+): Wanted", verdict(first, "no", model_seconds=2.1)) == ["contains_any", "max_seconds"]
    assert (verdict(second, "Paris"), bool(verdict(second, "In Paris"))) == (None, True)
    for cell in ("similar(0.8):hi", "javascript: output.length", "is-sql", "contains: file://x.txt"):
        assert "rows.csv:2: promptfoo's assertion" in refusal(tmp_path, text, rows_csv=f"q,__expected\nx,{cell}")
    load(tmp_path, f"{text}\nexpect: {{equals: a}}", rows_csv=rows)
    assert "__expected1, __expected2 are not checked" in caplog.text
    line = json.dumps({"vars": {"q": "Hi"}, "assert": [{"type": "equals", "value": "{{q}} you"}]})
    (task,) = load(tmp_path, 'prompt: "{{ vars.q }}"\ncases: rows.jsonl', rows_jsonl=line).values()
    assert (verdict(task, "Hi you"), bool(verdict(task, "Hi"))) == (None, True)


def test_the_guides_classifier_runs(tmp_path):
    text, rows = re.findall(r"`:\n\n```\w+\n(.*?)```", (ROOT / "docs/expectations.md").read_text(), re.DOTALL)[:2]
    tasks = load(tmp_path, text, triage_csv=rows).values()
    answer = '{"team": "billing", "urgent": true}'
    assert [verdict(task, answer, model_seconds=1) is None for task in tasks] == [True, False, False]


def test_new_fields_leave_the_digest_of_a_case_that_has_none():
    (task,) = load_suite(ROOT / "examples/old-time-server").tasks.values()
    assert task.digest == "3:ac5e08e88ce0"
