"""A server's secret is stored as a marker, and the verdict is as if nothing had been removed."""

import base64
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.gateway.markers import Markers
from harness.gateway.redact import Redactor, spellings_of
from harness.plan.settings import Settings
from harness.run.recheck import recheck
from harness.store.cell_files import read_exchanges
from harness.store.layout import Output
from harness.suite.load import load_suite
from tests.in_process import run_in_process
from tests.support import conch_eval, latest, write_suite

LONG = 'https://stock.example/v1/items?a="é"&b=\\'
TOKEN = "from-the-variables"
ENV = {"CITY": "Manchester", "URL": LONG, "T": "Bearer ${T}", "U": "${U:-fallback}", "ACCOUNT": "12345678"}


class Suite:
    """One case, and a model that reads a file with `arguments` and then gives `answer`."""

    def __init__(self, tmp_path, provider, answer, expect, apps=("stock",), arguments=None, prompt="Which?"):
        def solve(chat):
            chat.call("read_file", path="a", **(arguments or {}))
            return answer

        self.folder, self.out = write_suite(tmp_path / "suite", tasks={"_none": ""}), tmp_path / "out"
        case = {"id": "which", "prompt": prompt, "expect": expect}
        (self.folder / "tasks/a.yaml").write_text(json.dumps({"apps": list(apps), "cases": [case]}))
        (self.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"stock": {"command": "x", "env": ENV}}}))
        self.server = provider("deepseek", solve)

    def run(self, **settings):
        variables = self.server.env | {"T": TOKEN}
        self.made = run_in_process(self.out, env=variables, suite=self.folder, models=["deepseek:fake"], **settings)
        (cell,) = self.made.cells
        self.files = Output(self.out).cell_folder(self.made.id, cell)
        return cell

    def recheck(self, variables):
        suite = load_suite(self.folder)
        ((_, today),) = recheck(self.made, Settings(out=self.out, suite=suite.folder), variables)
        return today

    def stored(self):
        """Returns every file's text, and each streamed reply put together."""
        texts = [path.read_text() for path in self.out.rglob("*") if path.is_file()]
        for exchange in read_exchanges(self.files):
            texts.append("".join(re.findall(r'"content": ?"((?:[^"\\]|\\.)*)"', exchange.body)))
        return "\n".join(texts).lower()


@pytest.mark.parametrize(("expect", "status"), [("contains", "pass"), ("lacks", "fail")])
@pytest.mark.parametrize(
    ("value", "apps", "marker"),
    [
        ("Manchester", ["stock"], "[secret:stock/city]"),
        (LONG, ["stock"], "[secret:stock/url]"),
        ("fallback", ["stock"], "[secret:stock/u]"),
        (TOKEN, ["stock"], "[secret:$t]"),
        (TOKEN, [], "[secret:$t]"),
    ],
)
def test_a_check_reads_the_secret_and_nothing_stores_it(tmp_path, provider, value, apps, marker, expect, status):
    suite = Suite(
        tmp_path, provider, f"I think that it is {value} today.", [{expect: value}], apps, prompt=f"Is it {value}?"
    )
    assert suite.run().status == status
    assert marker in suite.stored()
    assert not [spelling for spelling in spellings_of(value) if spelling.lower() in suite.stored()]
    today = suite.recheck({"T": TOKEN})
    assert (today.status, value in today.model_dump_json()) == (status, False)


def test_a_written_value_is_only_a_word_in_a_cell_without_its_server(tmp_path, provider):
    suite = Suite(tmp_path, provider, "Manchester", [{"contains": "Manchester"}], apps=[])
    assert (suite.run().status, "[secret:" in suite.stored()) == ("pass", False)


@pytest.mark.parametrize("typed", ["[secret:stock/CITY]", "[secret::stock/CITY]", "[secret:$UNSET]", "[key removed]"])
def test_a_model_that_types_a_marker_gains_nothing(tmp_path, provider, typed):
    suite = Suite(tmp_path, provider, typed, [{"contains": "Manchester"}])
    assert (suite.run().cause, suite.recheck({"T": TOKEN}).cause) == ("missed", "missed")


def test_a_secret_that_is_a_number_in_a_call_is_put_back_as_one(tmp_path, provider):
    called = {"called": "read_file", "with": {"account": 12345678}}
    suite = Suite(tmp_path, provider, "Done.", [called], arguments={"account": 12345678})
    assert (suite.run().status, "12345678" in suite.stored()) == ("pass", False)


@pytest.mark.parametrize(
    ("answer", "cause"), [(TOKEN, "run-again"), (f"Bearer {TOKEN}", "run-again"), ("Manchester", "passed")]
)
def test_without_todays_value_a_record_that_held_it_must_be_run_again(tmp_path, provider, answer, cause):
    suite = Suite(tmp_path, provider, answer, [{"lacks": "from"}])
    suite.run()
    assert suite.recheck({}).cause == cause


def test_an_old_mark_in_the_answer_opens_and_must_be_run_again(tmp_path, provider):
    suite = Suite(tmp_path, provider, "It is [key removed].", [{"lacks": "Manchester"}])
    suite.run()
    (suite.files / "observed.json").unlink()  # as release 0.1.0 stored it
    assert suite.recheck({"T": TOKEN}).cause == "run-again"


def test_replies_that_held_secrets_are_reused(tmp_path, provider):
    expect = [{"contains": "Manchester"}, {"contains": LONG}]
    suite = Suite(tmp_path, provider, f"Manchester [secret:x] {LONG}", expect, arguments={"url": LONG})
    suite.run()
    again = suite.run(reuse="latest")
    assert (again.status, again.reused, len(suite.server.chats)) == ("pass", True, 2)


MARKERS = Markers(Redactor([]), {"a b/C": LONG, "$N": "12345678", "s/K": "--BEGIN\nAbCdEfGhIjKlMnOpQrStUv\n--END"})
PIECES = st.sampled_from([*spellings_of(LONG), "12345678", "[secret:", ":", "#]", "$N]", "$N 1]", "[", "9", " "])
TEXTS = st.lists(PIECES, max_size=6).map("".join)


@given(st.recursive(TEXTS | st.sampled_from([7, 912345678]), lambda one: st.lists(one) | st.dictionaries(TEXTS, one)))
def test_what_is_hidden_is_restored_exactly(value):
    assert MARKERS.restored(MARKERS.hide(value)) == (value, set())
    assert not Redactor([LONG, "12345678"]).finds_any(str(MARKERS.hide(value)))


@pytest.mark.parametrize(
    ("said", "cleaned"),
    [
        ('got "it is 123456…"', 'got "it is [secret:$N]…"'),
        ('got "...45678 now"', 'got "...[secret:$N] now"'),
        ("got abcdefghijklmnopqrs.", "got [secret:s/K]."),
        ("Wanted 1234, got [secret:$N].", "Wanted 1234, got [secret:$N]."),
    ],
)
def test_a_reason_keeps_no_part_of_a_secret_that_it_cut_or_folded(said, cleaned):
    assert re.sub(r" \d+]", "]", MARKERS.clean(said)) == cleaned


SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("stock")

@server.tool()
def depot(city: str) -> str:
    return f"Open with {os.environ['T']}" if city == os.environ["CITY"] else "No such depot."

server.run()
"""
TASK = """
import os
from harness import *

def check(record):
    expect_equal("the answer", record.answer, "Open with Bearer " + os.environ.get("T", ""))
    expect_equal("the output", record.after.output, record.files["city"].decode())
    expect_equal("the file", record.files["city"], b"Manchester")

script = Script(turns=[Say(text="Manchester?")], apps=["stock"], files={"city": b"Manchester"}, keep=["city"],
                after="cat city")
TASK = Task(id="depot", summary="", script=lambda random: script, check=check,
            solve=lambda chat: chat.call("depot", city="Manchester").text)
"""


@pytest.mark.container
def test_a_real_servers_secret_passes_through_run_repro_and_recheck(tmp_path):
    suite = tmp_path / "suite"
    texts = {"fixtures/stock.py": SERVER, "tasks/depot.py": TASK}
    entry = {"command": "python", "args": ["fixtures/stock.py"], "env": ENV}
    for name, text in (texts | {"mcp.json": json.dumps({"mcpServers": {"stock": entry}})}).items():
        (suite / name).parent.mkdir(parents=True, exist_ok=True)
        (suite / name).write_text(text)
    said = conch_eval("run", "--suite", suite, "--models", "reference", cwd=tmp_path, env={"T": TOKEN}).said
    (cell,) = latest(tmp_path).cells
    assert cell.status == "pass", said
    again = conch_eval("repro", cell.id, cwd=tmp_path, env={"T": TOKEN})
    assert (again.returncode, "differ" in again.said) == (0, False), again.said
    assert "1 checked again, 0 changed" in conch_eval("recheck", cwd=tmp_path, env={"T": TOKEN}).said
    assert "Run it again" in conch_eval("recheck", cwd=tmp_path).said
    stored = said + again.said + "".join(path.read_text() for path in tmp_path.glob(".evals/**/*.*") if path.is_file())
    assert not any(text in stored for text in ("Manchester", base64.b64encode(b"Manchester").decode(), TOKEN))


def test_a_reason_keeps_the_origin_of_a_secret_url_and_nothing_more():
    url = "https://shop.example.test:8443/s/a-long-secret-in-the-path"
    clean = Markers(Redactor([]), {"$URL": url}).clean
    assert clean("The server at https://shop.example.test:8443 refused.").endswith("example.test:8443 refused.")
    assert clean(f"Got {url}.") == "Got [secret:$URL]."
    assert "long-secret" not in clean(f"Got {url[:-3].upper()}…").lower()
