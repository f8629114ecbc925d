"""`mcp.json` as editors write it, and which of its entries are installed."""

import json

import pytest

from harness.errors import UsageError
from harness.grants.access import Grants
from harness.images.contents import npx_files, requirement_files
from harness.plan.resolver import ModelResolver
from harness.suite.apps.servers import read_servers
from harness.suite.load import load_suite
from tests.docs.test_guides import blocks
from tests.suite.apps.test_servers import SECRET, apps_of
from tests.support import ROOT

VS_CODE = r"""{
  // "servers": {"old": {}},
  "inputs": [],
  "servers": {
    "depots": { /* started by
                   the editor */
      "type": "stdio",
      "command": "${workspaceFolder}/.venv/bin/python",
      "args": ["${workspaceFolder}\\fixtures\\a.py", "--db=${workspaceFolder}/fixtures/b", "${env:TOKEN}", "a//b,]",],
      "cwd": "${workspaceFolder}",
      "envFile": "${workspaceFolder}/.env",
      "env": {"BOTH": "entry", "CACHE": "${userHome}${/}c", "GONE": null},
    },
  },
}"""


def suite_with(folder, files):
    files = {"tasks/a.yaml": "apps: [depots]\ncases: [{id: a, prompt: Hello, expect: [contains: a]}]"} | files
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return load_suite(folder)


@pytest.mark.parametrize("name", ["mcp.json", ".vscode/mcp.json", ".cursor/mcp.json"])
def test_an_editors_file_is_read_as_the_editor_reads_it(tmp_path, name):
    env_file = "\ufeffBOTH=file\r\nexport OWN='a ${B}'\r\nOPENAI_API_KEY=sk-in-the-file\r\nCOPY=sk-of-the-run\r\n"
    suite = suite_with(tmp_path, {name: VS_CODE, ".env": env_file})
    apps = ModelResolver(suite, {"TOKEN": SECRET, "MISTRAL_API_KEY": "sk-of-the-run"}, grants=Grants(["TOKEN"])).apps
    stored = apps.app("depots")
    assert SECRET not in stored.model_dump_json()
    assert SECRET in apps.secrets.values()
    assert apps.with_secrets("depots", stored).model_dump(exclude_defaults=True) == {
        "command": "python",
        "args": ["/app/fixtures/a.py", "--db=/app/fixtures/b", SECRET, "a//b,]"],
        "cwd": "/app",
        "env": {"BOTH": "entry", "OWN": "a ${B}", "CACHE": "/tmp/c"},
    }


def test_a_mistake_after_a_comment_is_given_its_own_line(tmp_path):
    (tmp_path / "mcp.json").write_text('/* one\ntwo */ {"servers": {\n  "a" {}}}')
    with pytest.raises(UsageError, match="line 3 column 7"):
        read_servers(tmp_path)


def test_a_shell_keeps_its_own_variables(tmp_path):
    apps = apps_of(tmp_path, {"command": "sh", "args": ["-c", "x ${FIXTURE_DATA} ${env:T}"]}, {"T": SECRET})
    assert apps.with_secrets("s", apps.app("s")).args == ["-c", f"x ${{FIXTURE_DATA}} {SECRET}"]


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ({"command": "x", "env": {"T": "Bearer ${input:api-token}"}}, r"Write \$\{env:API_TOKEN\} in its place"),
        ({"command": "x", "args": ["--token=${input:token}"]}, r"Write \$\{env:TOKEN\} in its place"),
        ({"command": "x", "args": ["${UNSET}"]}, "needs UNSET"),
        ({"command": "x", "envFile": "absent.env"}, "Cannot read .*absent.env"),
        ({"command": "x", "args": ["${workspaceFolder}/mcp.json"]}, "outside fixtures/"),
        ({"command": "x", "disabled": True}, "it is disabled"),
        ({"command": "uvx", "args": ["tool@${V}"]}, "cannot hold a variable"),
        ({"command": "uvx", "args": ["--python", "3.13", "tool"]}, "has Python 3.11"),
        ({"command": "npx", "args": ["-y"]}, "no package"),
    ],
)
def test_an_entry_that_cannot_be_honoured_says_what_to_write(tmp_path, entry, advice):
    with pytest.raises(UsageError, match=advice):
        apps_of(tmp_path, entry).app("s")


@pytest.mark.parametrize(
    ("args", "packages", "command", "rest"),
    [
        (["-y", "@a/tool@1.2", "-y"], ("@a/tool@1.2",), "main", ["-y"]),
        (["--yes", "-p", "a", "--package=b@^2", "--", "tool", "x"], ("a", "b@^2"), "bin/tool", ["x"]),
    ],
)
def test_npx_is_installed_at_build_time(tmp_path, args, packages, command, rest):
    app = apps_of(tmp_path, {"command": "C:\\nodejs\\npx.cmd", "args": args}).app("s")
    assert (read_servers(tmp_path)["s"].packages, app.command.split("/", 4)[4], app.args) == (packages, command, rest)


def test_only_the_entries_in_use_are_installed(tmp_path):
    servers = {name: {"command": "uvx", "args": [name]} for name in ("depots", "unused", "off", "drawn", "other")}
    servers["off"]["disabled"] = True
    servers["node"] = {"command": "npx", "args": ["unused"]}
    drawing = (
        "from harness import *\n"
        "def script(random): return Script(turns=[Say(text='a')], apps=[random.choice(['off', 'depots', 'drawn'])])\n"
        "TASK = Task(id='b', summary='b', script=script, check=print)"
    )
    models = "from harness import *\nMODELS = []\nVARIANTS = [Variant('v', apps={'depots': 'other'})]"
    files = {"mcp.json": json.dumps({"mcpServers": servers}), "tasks/b.py": drawing, "models.py": models}
    suite = suite_with(tmp_path, files)
    assert sorted(requirement_files(suite).values()) == [b"", b"depots", b"drawn", b"other"]
    assert npx_files(suite) == {}


def test_the_guide_shows_its_example_as_it_is():
    shown = [code for _, _, code in blocks("mcp.md")]
    for name in ("mcp.json", "tasks/time.yaml"):
        assert (ROOT / "examples/old-time-server" / name).read_text() in shown
