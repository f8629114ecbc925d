"""The host's side of a workspace: the suite's files, `keep`, `after`, and what is stored of them."""

from pathlib import Path

import pytest

from harness.attempt import keep
from harness.attempt.keep import kept_files
from harness.attempt.records import read_record
from harness.attempt.setup import spec_to_send
from harness.cell.workspace import pack, write_files
from harness.contract.events import TOOLS
from harness.contract.outcomes import Fault
from harness.contract.spec import Say, Script, Spec
from harness.errors import UsageError
from harness.store.layout import Output, load_record
from harness.suite import files as suite_files
from harness.suite.apps.apps import Apps
from harness.suite.files import read_files
from tests.attempt.test_agents import PRELUDE
from tests.in_process import LOCKER, run_in_process
from tests.support import conch_eval, files_of, latest, leftovers, write_suite

HELLO = [Say(text="Hello")]


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "suite"
    write_files(folder, {"data/a.bin": b"\xff\r\n", "data/deep/run.sh": "true", "tasks/_": ""}, ["data/deep/run.sh"])
    return folder


def test_a_folder_is_read_whole_and_text_replaces_one_of_its_files(suite):
    read = read_files({"in/a.bin": "new", "in": Path("data"), "b": suite / "data/a.bin", ".": Path("data/deep")}, suite)
    assert read.contents == {"in/a.bin": "new", "in/deep/run.sh": b"true", "b": b"\xff\r\n", "run.sh": b"true"}
    assert read.executables == ["in/deep/run.sh", "run.sh"]


def test_a_path_made_from_the_tasks_own_file_is_found(suite, monkeypatch):
    monkeypatch.chdir(suite.parent)
    assert read_files({"a": Path("suite/data/a.bin")}, Path("suite")).contents == {"a": b"\xff\r\n"}


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("data/missing", "missing cannot be read: No such file"),
        ("../outside", "leads outside the suite"),
        ("linked", "leads outside the suite"),
        ("looped", "a link to a folder"),
        (".", "would show the model its checks"),
        ("tasks", "would show the model its checks"),
    ],
)
def test_a_path_that_is_not_the_suites_data_is_refused(suite, path, reason):
    (suite.parent / "outside").write_text("private")
    for name, target in (("linked", suite.parent / "outside"), ("looped", suite / "looped")):
        (suite / name).mkdir()
        (suite / name / "link").symlink_to(target)
    with pytest.raises(Fault, match=reason):
        read_files({"a": Path(path)}, suite)


@pytest.mark.parametrize(
    ("limit", "content"), [("MAX_FILES", Path("data")), ("MAX_BYTES", Path("data")), ("MAX_BYTES", b"12")]
)
def test_files_past_a_limit_are_refused(suite, monkeypatch, limit, content):
    monkeypatch.setattr(suite_files, limit, 1)
    with pytest.raises(Fault, match="pass the limit"):
        read_files({"a": content}, suite)


def test_a_missing_file_is_bad_usage_before_any_cell_starts(tmp_path):
    task = "from pathlib import Path\n" + LOCKER.replace('f"It is {number}."', 'Path("data/locker.txt")')
    with pytest.raises(UsageError, match=r"The task locker cannot start.*locker\.txt cannot be read"):
        run_in_process(tmp_path / "out", suite=write_suite(tmp_path / "s", tasks={"a": task}), models=["idle"])


@pytest.mark.parametrize(
    ("glob", "kept"),
    [
        ("*.csv", ["a.csv"]),
        ("./out/*.csv", ["out/b.csv"]),
        ("**/*.csv", ["a.csv", "out/b.csv", "out/deep/c.csv"]),
        ("out/**", ["out/b.csv", "out/deep/c.csv"]),
        ("out/deep/", ["out/deep/c.csv"]),
        ("[1].txt", ["[1].txt"]),
        ("link", []),
    ],
)
def test_keep_matches_as_a_shell_does_and_takes_only_regular_files(tmp_path, glob, kept):
    write_files(tmp_path, {name: name for name in ("a.csv", "out/b.csv", "out/deep/c.csv", "[1].txt")})
    (tmp_path / "link").symlink_to("a.csv")
    assert kept_files(pack(tmp_path), [glob]) == {name: name.encode() for name in kept}


@pytest.mark.parametrize("limit", ["MAX_KEPT_BYTES", "MAX_KEPT_FILES"])
def test_keeping_too_much_is_an_error(tmp_path, monkeypatch, limit):
    write_files(tmp_path, {"a": "text", "b": "text"})
    monkeypatch.setattr(keep, limit, 1)
    with pytest.raises(Fault, match="Narrow its globs"):
        kept_files(pack(tmp_path), ["*"])


def test_a_damaged_archive_or_list_of_tools_is_named():
    with pytest.raises(Fault, match="workspace is not valid"):
        kept_files(b"x" * 1024, ["*"])
    record, problems = read_record(Script(turns=HELLO), {TOOLS: b'[{"name": 1}]'})
    assert (record.tools, list(problems)) == (None, [TOOLS])


@pytest.mark.parametrize("fields", [{"after": "grep JUDGES a"}, {"keep": ["JUDGES"]}])
def test_the_cell_is_told_to_pack_its_workspace_and_not_why(fields):
    spec = Spec(script=Script(turns=HELLO, **fields), models={}, max_steps=1, max_seconds=1)
    sent = spec_to_send(spec, {}, Apps({}, {}))
    assert (b"JUDGES" in sent, Spec.model_validate_json(sent).script.needs_workspace) == (False, True)


TASKS = """
from pathlib import Path
from harness import *

def solve(chat):
    assert (chat.system, list(chat.tools)) == ("Be brief.", ["read_file", "write_file"])
    chat.call("shell", command="true")
    chat.call("write_file", path="out/sum.py", content=f"print({chat.call('read_file', path='made').text.strip()} + 1)")
    return "Done."

def check(record):
    record.called("write_file")
    expect_equal("the files", record.files, {"out/sum.py": b"print(3 + 1)", "in/a.bin": b"\\xff\\r\\n"})
    expect_equal("the result", (record.after.status, record.after.output), (7, "4\\nno records, no key\\n"))

def task(name, check=check, **fields):
    script = Script(turns=[Say(text="Go")], system="Be brief.", tools=["read_file", "write_file"], **fields)
    return Task(id=name, summary="", script=lambda random: script, check=check, solve=solve)

AFTER = "python out/sum.py; [ -z $(ls /out) ] && " \
    "! grep -qz ^[A-Z_]*KEY /proc/[0-9]*/environ && echo no records, no key; exit 7"
TASKS = [
    task(
        "whole",
        files={"in": Path("data")},
        setup="wc -c < in/a.bin > made",
        after=AFTER,
        keep=["out/*", "**/*.bin"],
        refusals_fail=False,
    ),
    task("bad-setup", setup="echo no luck; exit 3"),
    task("bad-files", files={"a": "", "a/b": ""}),
]
"""


@pytest.mark.container
def test_a_workspace_from_setup_to_after_and_again_from_the_stored_run(tmp_path, engine):
    suite = write_suite(tmp_path / "suite", tasks={"all": TASKS})
    write_files(suite, {"data/a.bin": b"\xff\r\n"})
    conch_eval("run", "--suite", suite, "--models", "reference", cwd=tmp_path)
    run = latest(tmp_path)
    cells = {cell.task: cell for cell in run.cells}
    assert (cells["whole"].status, cells["whole"].reason, len(cells["whole"].refusals)) == ("pass", "", 1)
    assert (cells["bad-setup"].status, cells["bad-files"].status) == ("error", "error")
    assert "exited with status 3. Its last lines: no luck" in cells["bad-setup"].reason
    assert "file 'a/b' cannot be written" in cells["bad-files"].reason
    folder = files_of(tmp_path, cells["whole"])
    assert (load_record(folder).after.status, list(folder.glob("*.tar"))) == (7, [])
    assert not leftovers(engine, run.id)

    (suite / "data/a.bin").unlink()
    conch_eval("repro", "reference.whole.1", "--suite", suite, cwd=tmp_path)
    (again,) = Output(tmp_path / ".evals").root.glob("repro/*/1")
    assert (load_record(again).after, load_record(again).files) == (
        load_record(folder).after,
        load_record(folder).files,
    )

    (suite / "tasks/all.py").write_text(TASKS.replace('called("write_file")', 'called("write_flie")'))
    assert "Did you mean 'write_file'" in conch_eval("recheck", "--suite", suite, cwd=tmp_path).said


AGENT = """
given = turn()
open("/workspace/note", "w").write(given["system"] + call("read_file", path="made"))
answer("Done.")
"""
AGENT_TASK = """
from harness import *

def check(record):
    expect_equal("the result", (record.files, record.after.output), ({"note": b"Mine:made"}, "/workspace\\nMine:made"))

fields = dict(system="Mine:", tools=["read_file"], setup="printf made > made", after="pwd; cat note", keep=["note"])
TASK = Task(id="note", summary="", script=lambda random: Script(turns=[Say(text="Go")], **fields), check=check)
"""


@pytest.mark.container
def test_an_agent_gets_the_scripts_prompt_and_its_files_reach_the_check(tmp_path, image):
    row = f'Model("a", "openai", ["m"], agent=Agent("{image}", ["python", "-c", {PRELUDE + AGENT!r}]))'
    suite = write_suite(tmp_path / "suite", row, {"note": AGENT_TASK})
    conch_eval("run", "--suite", suite, "--models", "idle@a", cwd=tmp_path)
    (cell,) = latest(tmp_path).cells
    assert (cell.status, cell.reason) == ("pass", "")
