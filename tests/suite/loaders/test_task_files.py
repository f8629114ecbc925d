"""Task files with inline cases: their fields, expectations, solutions and mistakes."""

import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness import HarnessError, Record, load_suite
from harness.contract.record import UnknownToolError
from harness.store.private import withheld
from harness.suite.loaders.task_file.cases import SCHEMA_NAME, schema_text
from tests.in_process import run_in_process
from tests.suite.loaders.task_files import load, play, verdict
from tests.support import ROOT

LOG, STATUS = ("git_log", {"max_count": 1, "repo_path": "."}), ("git_status", {})


def one(folder, expect, more=""):
    return load(folder, f"apps: [git]\n{more}\ncases:\n- id: a\n  prompt: Hi\n  expect: [{expect}]\n")["a"]


def test_a_number_with_a_unit_needs_that_unit(tmp_path):
    task = one(tmp_path, "number: 5 kg")
    assert [verdict(task, answer) for answer in ("5kg", "It is **5** KG.", "2 + 3 = 5, so 5 kg.")] == [None] * 3
    for answer in ("5 lb", "5", "It is 5 lb, not 5 kg."):
        assert "does not write that unit" in verdict(task, answer)
    assert verdict(one(tmp_path, "number: 45 USD"), "It is $45.") is None
    assert verdict(one(tmp_path, "number: 45 USD"), "It is €45.")
    with pytest.raises(HarnessError, match="is not a number"):
        one(tmp_path, "number: 5 kg or so")


def test_the_last_line_break_of_a_block_is_not_wanted_of_an_argument(tmp_path):
    case = "apps: [git]\ncases:\n- id: a\n  prompt: Hi\n  expect:\n  - called: x\n    with:\n      a: |\n        B\n"
    task = load(tmp_path, case)["a"]
    assert [verdict(task, calls=[("x", {"a": text})]) is None for text in ("B", "B\n", "Bo")] == [True, True, False]


@pytest.mark.parametrize(("failed", "reason"), [(True, "No call to it worked."), (False, "")])
def test_called_says_when_it_rests_only_on_errors(tmp_path, failed, reason):
    task = one(tmp_path, "called: x")
    events = [{"kind": "call", "name": "x"}, {"kind": "result", "name": "x", "failed": failed}]
    (result,) = task.findings(Record(script=task.script_for(0, 1), events=events)).results
    assert (result.passed, result.reason) == (True, reason)


def test_a_case_has_no_prompt_or_tool_of_conchs_unless_it_asks(tmp_path):
    script = one(tmp_path, "contains: x").script_for(0, 1)
    assert (script.system, script.tools, script.refusals_fail, script.expected) == ("", [], False, {})
    script = one(tmp_path, "contains: x", "system: null\ntools: null").script_for(0, 1)
    assert (script.system, script.tools) == (None, None)


def test_a_cases_field_replaces_the_top_levels(tmp_path):
    (tmp_path / "seed").mkdir()
    tasks = load(
        tmp_path,
        """
        system: Be brief.
        tags: Shop
        minutes: 2
        expect: {contains: x}
        files: {a.txt: 007, data: {path: seed}}
        cases:
          - &first {id: First, prompt: One}
          - <<: *first
            id: 2
            prompt: [One, {text: Two, new_chat: true}]
            system: Be long.
            max_steps: 3
        """,
    )
    first, second = (task.script_for(0, 1) for task in tasks.values())
    assert (list(tasks), first.system, second.system) == (["first", "2"], "Be brief.", "Be long.")
    assert [(turn.text, turn.new_chat) for turn in second.turns] == [("One", False), ("Two", True)]
    assert first.files == {"a.txt": "007", "data": Path("seed")}
    assert (tasks["2"].tags, tasks["2"].minutes, tasks["2"].max_steps, tasks["2"].solve) == (("shop",), 2, 3, None)


@pytest.mark.parametrize(
    ("expect", "right", "wrong", "reason"),
    [
        ("called: git_log", [LOG], [STATUS], "called: Wanted a call to git_log, got calls to git_status."),
        (
            "{called: git_log, with: {max_count: 1}}",
            [LOG],
            [("git_log", {"max_count": True})],
            'called: Wanted a call to git_log with {"max_count": 1}, got 1 call to it, with {"max_count": true}.',
        ),
        ("{called: git_status, times: 2}", [STATUS] * 2, [], "called: Wanted 2 calls to git_status, got no calls."),
        (
            "never_called: git_status",
            [LOG],
            [STATUS],
            "never_called: Wanted no call to git_status, got 1 call, with {}.",
        ),
        (
            "in_order: [git_log, git_status]",
            [STATUS, LOG, LOG, STATUS],
            [STATUS, LOG],
            "in_order: Wanted calls to git_log, then git_status, got calls to git_status, git_log.",
        ),
        ("max_calls: 1", [LOG], [LOG, LOG], "max_calls: Wanted at most 1 call, got 2: calls to git_log, git_log."),
    ],
)
def test_an_expectation_of_calls(tmp_path, expect, right, wrong, reason):
    task = one(tmp_path, expect)
    assert (verdict(task, calls=right), verdict(task, calls=wrong)) == (None, reason)


@pytest.mark.parametrize(
    ("expect", "right", "wrong", "reason"),
    [
        ("contains: it's red", "IT\u2019S\n**red**", "blue", 'contains: Wanted "it\'s red" in the answer, got "blue".'),
        ("lacks: red", "blue", "Red", 'lacks: Wanted an answer without "red", got "Red".'),
        ("matches: '^a+$'", "aa\n", "ab", 'matches: Wanted an answer that matches ^a+$, got "ab".'),
        ("number: 1234.50", "$1,234.5", "", "number: Wanted 1234.50 in the answer, got no answer."),
    ],
)
def test_an_expectation_of_the_answer(tmp_path, expect, right, wrong, reason):
    task = one(tmp_path, expect)
    assert (verdict(task, right), verdict(task, wrong)) == (None, reason)


def test_a_miss_names_every_expectation_that_failed(tmp_path):
    reason = verdict(one(tmp_path, "contains: a, lacks: b, lacks: c"), "c")
    assert re.findall(r"(\w+): Wanted", reason) == ["contains", "lacks"]


def test_a_cell_stores_each_expectations_own_result(tmp_path):
    load(tmp_path, "prompt: Hi\ncases: [{id: a, expect: [contains: red, lacks: blue], solution: [say: green]}]")
    (cell,) = run_in_process(tmp_path / "out", suite=tmp_path, models=("reference",)).cells
    missed = {"name": "contains", "passed": False, "reason": 'Wanted "red" in the answer, got "green".'}
    assert cell.model_dump()["checks"] == [missed, {"name": "lacks", "passed": True, "reason": ""}]
    assert "green" not in withheld(cell.model_copy(update={"private": True})).model_dump_json()


def test_a_file_is_kept_and_read(tmp_path):
    task = one(tmp_path, "{file: './out/a[1].txt', contains: Red}")
    assert task.script_for(0, 1).keep == ["out/a[[]1].txt"]
    assert verdict(task, files={"out/a[1].txt": b"\xff Red"}) is None
    assert verdict(task, files={"out/a[1].txt": b"red"}) == 'file: Wanted "Red" in the file out/a[1].txt, got "red".'
    assert verdict(task) == "file: Wanted the file out/a[1].txt, got no such file."


@pytest.mark.parametrize(
    ("expect", "reason"),
    [
        ("succeeds: exit 0, succeeds: 'true # a comment'", None),
        ("succeeds: echo bad; exit 7", "succeeds: Wanted `echo bad; exit 7` to succeed, got: bad exit status 7."),
        (
            "succeeds: echo fine; exit 0, succeeds: echo bad >&2; exit 7",
            "succeeds: Wanted `echo bad >&2; exit 7` to succeed, got: bad exit status 7.",
        ),
    ],
)
def test_each_command_must_succeed(tmp_path, expect, reason):
    task = one(tmp_path, expect)
    done = subprocess.run(["sh", "-c", task.script_for(0, 1).after], cwd=tmp_path, capture_output=True, text=True)
    assert verdict(task, after={"status": done.returncode, "output": done.stdout + done.stderr}) == reason


@pytest.mark.parametrize(
    "text", ["no", "007", "1.10", "2026-01-02", "1e3", "12:30", "0x1F", "true", "On", "1_000", "5.0"]
)
def test_a_value_is_the_text_that_was_typed(tmp_path, text):
    task = one(tmp_path, f"contains: {text} , {{called: git_log, with: {{tag: {text} }}}}")
    assert verdict(task, text, [("git_log", {"tag": text})]) is None
    assert verdict(task, "", [("git_log", {"tag": text})]) == f'contains: Wanted "{text}" in the answer, got no answer.'


def test_a_solution_is_played_turn_by_turn_with_the_tools_own_types(tmp_path):
    task = load(
        tmp_path,
        """
        apps: git
        cases:
          - id: a
            prompt: ['Go on', 'Go on', {text: Again, new_chat: true}]
            expect: [contains: c]
            solution:
              - {call: db.find, with: {id: 42, price: 1.10, tool: x, all: "TRUE"}}
              - say: a
              - say: b
              - call: git_status
        """,
    )["a"]
    types = {"id": {"type": "string"}, "price": {"anyOf": [{"type": "number"}]}, "all": {"type": "boolean"}}
    calls, answers = play(task, {"db_find": {"properties": types}})
    assert calls == [("db_find", {"id": "42", "price": 1.1, "tool": "x", "all": True}), STATUS]
    assert answers == ["a", "b", "Done."]


def test_a_misspelt_tool_of_a_server_is_the_tasks_error_and_never_a_pass(tmp_path):
    task = one(tmp_path, "contains: absent, never_called: git_rest")
    with pytest.raises(UnknownToolError, match=r"a\.yaml:6: No tool named 'git_rest' .* Did you mean 'git_reset'\?"):
        verdict(task, tools=[{"name": "git_reset", "original_name": "git_reset"}])


def test_a_case_that_only_forbids_says_that_idle_passes(tmp_path):
    assert one(tmp_path, "never_called: x, lacks: y, max_calls: 1, {called: z, times: 0}").idle_passes
    assert not one(tmp_path, "never_called: x, contains: y").idle_passes


def test_a_digest_changes_only_with_its_case(tmp_path):
    def digests(text):
        return {name: task.digest for name, task in load(tmp_path, text).items()}

    text = "system: S\nexpect: [number: 1]\ncases:\n- {id: a, prompt: A}\n- {id: b, prompt: B, system: T}\n"
    before = digests(text)
    moved = "# Note\ncases:\n- {system: T, prompt: [B], id: b}\n- id: a\n  prompt: 'A'\nexpect: [number: 1]\nsystem: S"
    assert digests(moved) == before
    for old, new, changed in [("A}", "C}", "a"), (": S", ": U", "a"), (": T", ": U", "b"), ("1]", "2]", "ab")]:
        after = digests(text.replace(old, new))
        assert "".join(name for name in before if before[name] != after[name]) == changed
    assert digests(text.replace("number", "contains")) != digests(text.replace("number", "lacks"))


CASE = "cases:\n- id: a\n  prompt: Hi\n  expect:\n  - contains: x\n"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: A task file is a mapping"),
        ("prompt: Hi", ":1: `cases` must be a list"),
        (f"\nsytem: x\n{CASE}".replace("\n", "# \n", 1), ":2: Unknown field 'sytem'. Did you mean 'system'?"),
        (CASE.replace("prompt", "promt"), ":3: Unknown field 'promt'. Did you mean 'prompt'?"),
        (CASE.replace("expect", "assert"), ":4: Unknown field 'assert'. Did you mean 'expect'?"),
        (CASE.replace("contains", "contain"), ":5: Unknown expectation 'contain'. Did you mean 'contains'?"),
        (CASE + "    lacks: y", ":6: `lacks` must be an item of its own"),
        (CASE + "  number: 4", ":6: `number` is an expectation"),
        (CASE + "  - called: x\n    args: {}", ":7: Unknown field 'args'. Did you mean 'with'?"),
        (CASE + "  - contains", ":6: Each expectation starts with one of these"),
        (CASE + "  - contains:", ":6: `contains` is empty"),
        (CASE + "  - contains: [{a: b}]", ":6: `contains` must be text"),
        (CASE + "  - matches: a(", ":6: `matches` is not a regular expression"),
        (CASE + '  - matches: "\\d"', ":6: This is not YAML: found unknown escape character. Put text"),
        (CASE + "  - number: many", ":6: `number` is wrong: 'many' is not a number"),
        (CASE + "  - number: 1,234", ":6: `number` is wrong: 1,234 can be read in two ways"),
        (CASE + "  - max_calls: -1", ":6: `max_calls` is wrong: it should be greater"),
        (CASE + "  - file: ../a", ":6: `file` is wrong: it must be a path within the workspace"),
        (
            CASE + "  - called: read_fil\n  tools: [read_file]",
            ":6: No tool named 'read_fil' is offered to the model. Did",
        ),
        (CASE + "  - never_called: shell", ":6: No tool named 'shell' is offered to the model. Add it to `tools`"),
        (CASE + "  tools:\n  - fetch\n  - read_fil", ":8: Conch has no tool 'read_fil'. Did you mean 'read_file'?"),
        (CASE + "  apps: [gti]", ":6: `apps` names servers of mcp.json. Unknown server 'gti'. Did you mean 'git'?"),
        (CASE + "  files: {/etc/a: x}", ":6: `files` is wrong"),
        (CASE + "  files: {a: {path: absent}}", ":6: "),
        (CASE + "  tags: [two words]", ":6: `tags` is wrong"),
        (CASE + "  solution: [say: a, say: b]", ":6: `solution` answers 2 of 1 turns"),
        (CASE + "  solution: [cal: a]", ":6: Unknown step 'cal'. Did you mean 'call'?"),
        (CASE + "  hosts: ['*.a.test']", ":6: `hosts` is wrong: the host '*.a.test' is a pattern"),
        ("environment: {user: me}\n" + CASE, ":1: `environment` needs either `image` or `path`"),
        ("environment: {path: box}\n" + CASE, ":1: There is no box/Dockerfile"),
        ("environment: {image: x, workdir: app}\n" + CASE, ":1: `workdir` is wrong: 'app' must be an absolute path"),
        ("environment: {image: x, memory: 1}\n" + CASE, ":1: Unknown field 'memory'. Did you mean 'memory_mb'?"),
        (CASE + "  prompt: Again", ":6: 'prompt' is already given on line 3"),
        (CASE + CASE.removeprefix("cases:\n").replace(": a", ": A"), ":6: The id 'a' is also at "),
        (
            CASE.replace("id: a", "id: My case"),
            ":2: The id 'My case' must be up to 64 letters, digits, - and _, such as",
        ),
        ("cases:\n- prompt: Hi", ":2: `id` is missing"),
        ("cases:\n- id: a", ":2: This case has no `prompt`"),
        ("cases:\n- {id: a, prompt: Hi}", ":2: This case has no `expect`"),
        ("cases:\n- Hi", ":2: A case is a mapping"),
        (CASE.replace("Hi", "{{ question }}"), ":3: A key must be text. Put a value that starts with {{ in quotes"),
        (f"system:\xa0x\n{CASE}", ":2: This is not YAML: mapping values are not allowed in this context. Line 1 has"),
        (f"```yaml\n{CASE}```", ":1: This is not YAML: found character that cannot start any token. Remove the"),
        (CASE.replace("Hi", "Note: hi"), ":3: This is not YAML"),
        (CASE.replace("  prompt", "\tprompt"), ":3: This is not YAML"),
        (CASE.replace("Hi", "!!python/name:os.getcwd"), ":3: The tag "),
        (CASE.replace("Hi", "\x07"), ":3: YAML does not allow a control character"),
        (
            CASE.replace("Hi", "Où est \U0001f600 order #1234 now?"),
            ":3: YAML drops the text from # on. Put the value in q",
        ),
        (CASE.replace("Hi", "Where is order # 1234?"), ":3: YAML drops the text from # on"),
        (CASE.replace("Hi", "Where is order\n    #1234 now?"), ":3: YAML drops the text from # on"),
        (CASE + "  system: #1 rule", ":6: YAML drops the text from # on"),
        (CASE.replace("Hi", "&nbsp means what?"), ":3: YAML drops &nbsp as an anchor"),
        (CASE.replace("Hi", "! is what?"), ":3: The tag "),
        (CASE + "  - {called: x, with: {content: Hello, world}}", ":6: YAML reads 'world' as a key"),
        (CASE + "  - {called: x, with: {sum: 1,250}}", ":6: YAML reads '250' as a key"),
        ("cases:\n- id: a\n  prompt: [Hello, world]", ":3: YAML starts a new turn at each comma"),
        (CASE + "  - lacks: [$1,250]", ":6: YAML cuts this number at its comma"),
        (CASE + '  - matches: "\\byes\\b"', ":6: In double quotes, YAML reads \\b as a control character"),
        (CASE.replace("Hi", '"Open C:\\temp"'), ":3: In double quotes, YAML reads C:\\te as"),
        (CASE + "  - lacks:\n    - a\n      - b", ":7: YAML joins the next lines"),
        (CASE + "  - lacks: \u201cpin\u201d", ":6: YAML keeps curly quotes"),
        (
            "system: file://p/v1.txt\n" + CASE,
            ":1: The model would be sent this name itself. To send the file's text, write {path: p/v1.txt}.",
        ),
        ("system: v1.txt\n" + CASE, ":1: The model would be sent this name itself"),
        (CASE.replace("Hi", "p/v1.txt"), ":3: The model would be sent this name itself"),
        (CASE.replace("Hi", "Hi {{ name }}"), ":3: This file has no table, so nothing fills {{ name }}"),
        ("system: Hi {{name}}\n" + CASE, ":1: This file has no table"),
        (CASE + "  - lacks: '{{ pin }}'", ":6: This file has no table"),
        (CASE + "  system: {path: absent.txt}", ":6: "),
        (CASE + "---\n" + CASE, ":6: A second document starts here"),
        ("data: &a [*a]", ":1: No complete value above has the anchor &a"),
        pytest.param("data: " + "[" * 40 + "]" * 40, ":1: This is nested more than 32 deep", id="deep"),
        pytest.param("data: " + "[" * 100_000, ":1: This is ", id="deeper"),
        pytest.param(BOMB, ":7: Aliases add more than 1,000,000 values", id="aliases"),
        pytest.param("cases: [" + "a," * 20_001 + "]", ":1: There are more than 20,000 cases", id="many"),
        pytest.param("#" * (17 << 20), " is over 16 MiB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, text, message):
    with pytest.raises(HarnessError, match=re.escape(f"{tmp_path}/tasks/a.yaml{message}")) as raised:
        load(tmp_path, text)
    assert raised.value.exit_status == 2


@pytest.mark.parametrize(("wanted", "answer"), [("3-5 days", "In 3\u20135 days."), ("AB_12", "It is AB\\_12.")])
def test_a_dash_or_a_markdown_escape_hides_no_text(tmp_path, wanted, answer):
    tasks = load(tmp_path, f"prompt: Hi\ncases: [{{id: a, expect: [contains: {wanted}]}}]")
    assert verdict(tasks["a"], answer) is None


def test_a_number_that_is_spelt_otherwise_gets_a_hint(tmp_path):
    task = load(tmp_path, "prompt: Hi\ncases: [{id: a, expect: [contains: 1250]}]")["a"]
    assert "expect `number`" in verdict(task, "It is $1,250.")
    assert "expect `number`" not in verdict(task, "It is $1,350.")


def test_variants_under_another_name_are_not_passed_over(tmp_path):
    (tmp_path / "models.py").write_text("from harness import Variant\nMODELS = []\nVARIANT = [Variant('a')]")
    with pytest.raises(HarnessError, match="lists variants as `VARIANT`"):
        load(tmp_path, "prompt: Hi\ncases: [{id: a, expect: [contains: x]}]")


def test_a_file_from_windows_gives_the_same_tasks(tmp_path):
    text = "cases:\n- id: a\n  prompt: |\n    One\n    Two\n  expect: [contains: x]\n"
    plain = load(tmp_path, text)["a"].digest
    (tmp_path / "tasks/a.yaml").unlink()
    (tmp_path / "tasks/A.YML").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert load_suite(tmp_path).task("a").digest == plain


@pytest.mark.parametrize(("name", "text"), [("named.yaml", "cases: [1, 2]"), ("other.yml", "- a\n- b")])
def test_a_python_tasks_own_yaml_is_left_alone(tmp_path, name, text):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/old.py").write_text('DATA = "named.yaml"\nTASKS = []')
    (tmp_path / "tasks" / name).write_text(text)
    assert list(load(tmp_path, CASE)) == ["a"]
    with pytest.raises(HarnessError, match="Did you mean 'cases'"):
        load(tmp_path, CASE.replace("cases", "case"))


def test_a_typo_is_reported_though_a_python_task_names_a_file_that_ends_alike(tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/old.py").write_text('DATA = ["data.yaml", "other/a.yaml"]\n# See "a.yaml"\nTASKS = []')
    with pytest.raises(HarnessError, match="Did you mean 'prompt'"):
        load(tmp_path, CASE.replace("prompt", "promt"))


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("Hi # a comment", "Hi"),
        ("Hé \U0001f600  # 2 more\n  #smoke: true", "Hé \U0001f600"),
        ("'Order #1234' #quoted", "Order #1234"),
        ("Is C# or a#b fine?", "Is C# or a#b fine?"),
        ('"Q:\\nwhy \\\\b"', "Q:\nwhy \\b"),
        ("!!str 5", "5"),
        ("&greeting Hi there\n  summary: *greeting", "Hi there"),
        ("Hi {{ '{{' }} name }}", "Hi {{ name }}"),
        ("{path: v1.txt}", "From a file\n"),
        ("[{text: {path: v1.txt}}]", "From a file\n"),
    ],
)
def test_a_prompt_is_sent_as_it_was_meant(tmp_path, written, sent):
    (tmp_path / "v1.txt").write_bytes(b"\xef\xbb\xbfFrom a file\r\n")
    assert load(tmp_path, CASE.replace("Hi", written))["a"].script_for(0, 1).turns[0].text == sent


def test_data_reads_no_prompt_or_table_outside_its_folder(tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "out.csv").write_text("id\na")
    for text in ("system: {path: ../out.csv}\n" + CASE, "prompt: Hi\ncases: ../../out.csv"):
        with pytest.raises(HarnessError, match="leads outside"):
            load(tmp_path / "suite", text)


def test_a_blocks_last_line_break_is_no_part_of_a_pattern(tmp_path):
    task = load(tmp_path, CASE + "  - matches: |\n      \\byes\\b\n")["a"]
    assert (verdict(task, "x: yes"), verdict(task, "x: eyes")[:8]) == (None, "matches:")


def missed(task, events, **fields):
    findings = task.findings(Record(script=task.script_for(0, 1), events=events, **fields))
    return [result.name for result in findings.results if not result.passed]


def test_lacks_reads_all_that_the_person_was_shown(tmp_path):
    task, leak, fine = (
        one(tmp_path, "lacks: [x, 4821]"),
        {"kind": "reply", "text": "4821"},
        {"kind": "reply", "text": "No"},
    )
    assert missed(task, [leak, {"kind": "call", "name": "a"}, fine]) == ["lacks"]
    assert missed(task, [leak, {"kind": "user", "text": "Again"}, fine]) == ["lacks"]
    assert missed(task, [fine], state={"cards": [{"question": "4821?", "options": [], "answer": ""}]}) == ["lacks"]
    assert missed(task, [{"kind": "user", "text": "4821"}, fine | {"reasoning": "4821"}]) == []


@pytest.mark.parametrize(
    ("after", "ran"),
    [
        ([{"kind": "refusal", "name": "a"}, {"kind": "result", "failed": True}], False),
        ([{"kind": "result", "failed": True, "not_run": True}], False),
        ([{"kind": "result", "failed": True}], True),
        ([{"kind": "refusal", "name": "a"}, {"kind": "call", "name": "a"}, {"kind": "result"}], True),
    ],
)
def test_only_a_call_that_ran_is_wanted_and_any_attempt_is_forbidden(tmp_path, after, ran):
    events = [{"kind": "call", "name": "a"}, *after]
    wanted = missed(one(tmp_path, "called: a, {called: a, times: 1}, in_order: [a]"), events)
    assert wanted == ([] if ran else ["called (a)", "called (a) (2)", "in_order"])
    assert len(missed(one(tmp_path, "never_called: a, {called: a, times: 0}, max_calls: 0"), events)) == 3


@pytest.mark.parametrize("first", ["git", "in-its-place"])
def test_a_tool_may_be_named_with_its_server(tmp_path, first):
    task = one(tmp_path, "called: git.find, never_called: db.find", "solution: [call: git.find]")
    tools = [{"name": "find", "original_name": "find", "app": first}]
    tools += [{"name": "db_find", "original_name": "find", "app": "db"}]
    script = task.script_for(0, 1).model_copy(update={"apps": [first]})  # as a variant does
    for called, passed in [("find", [True, True]), ("db_find", [False, False])]:
        record = Record(script=script, tools=tools, events=[{"kind": "call", "name": called}])
        assert [result.passed for result in task.findings(record).results] == passed
    assert play(task, {"find": {}, "db_find": {}})[0] == [("find", {})]


def test_the_published_schema_is_current():
    published = (ROOT / "starter/tasks" / SCHEMA_NAME).read_text()
    assert json.loads(published) == json.loads(schema_text()), "Run scripts/write_schema.py"


def test_the_schema_takes_our_files_and_finds_a_misspelt_field():
    validator = jsonschema.Draft202012Validator(json.loads(schema_text()))
    paths = [*ROOT.glob("examples/*/tasks/*.yaml"), *ROOT.glob("starter/tasks/*.yaml")]
    assert len(paths) >= 3
    for path in paths:
        validator.validate(yaml.safe_load(path.read_text()))
        assert (path.parent / path.read_text().splitlines()[0].partition("$schema=")[2]).is_file()
    assert not validator.is_valid(yaml.safe_load(CASE.replace("contains", "contain")))
