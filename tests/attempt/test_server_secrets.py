"""Which of the values in `mcp.json` are removed from an answer."""

import json

import pytest

from tests.in_process import run_in_process
from tests.support import write_suite

LONG = "https://stock.example/v1/items"
SERVERS = {
    "stock": {"command": "x", "env": {"NODE_ENV": "production", "URL": LONG, "T": "${T}", "U": "${U:-fallback}"}}
}
TASK = """
from harness import *

def check(record):
    expect_equal("the answer", record.answer, {answer!r})

script = Script(turns=[Say(text="Which?")], apps={apps!r})
TASK = Task(id="which", summary="", script=lambda random: script, check=check)
"""


@pytest.mark.parametrize(
    ("answer", "apps", "removed"),
    [
        ("production", [], False),
        (LONG, [], False),
        ("fallback", [], False),
        ("from-the-environment", [], True),
        ("production", ["stock"], True),
        (LONG, ["stock"], True),
        ("fallback", ["stock"], True),
    ],
)
def test_a_value_is_removed_if_its_server_is_in_use_or_a_variable_gave_it(tmp_path, provider, answer, apps, removed):
    suite = write_suite(tmp_path / "suite", tasks={"which": TASK.format(answer=answer, apps=apps)})
    (suite / "mcp.json").write_text(json.dumps({"mcpServers": SERVERS}))
    server = provider("deepseek", lambda chat: answer)
    env = server.env | {"T": "from-the-environment"}
    (cell,) = run_in_process(tmp_path / "out", env=env, suite=suite, models=["deepseek:fake"]).cells
    assert cell.status == ("fail" if removed else "pass")
    assert ("was replaced by [key removed] before the check" in cell.reason) == removed
    (events,) = tmp_path.glob("out/runs/*/*/1/events.jsonl")
    assert (answer in events.read_text()) != removed
    if answer == LONG:  # the stream has it in pieces
        assert ("[key removed]" in events.with_name("exchanges.jsonl").read_text()) == removed
