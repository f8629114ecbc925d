"""`mcp.json` as people have it, what enters an image, and how a server's failure is told."""

import asyncio
import json
import shutil
import sys
from contextlib import AsyncExitStack

import pytest

from conch.events import Stopped
from conch.home import Home
from conch.tools.apps import start_apps
from harness.errors import UsageError
from harness.images.contents import code_files, requirement_files
from harness.suite.apps.apps import Apps
from harness.suite.apps.servers import read_servers
from harness.suite.load import load_suite
from tests.support import ROOT, conch_eval, files_of, latest

SECRET = "a-token-of-their-own"


def apps_of(folder, entry, environment=None):
    (folder / "mcp.json").write_text("\ufeff" + json.dumps({"mcpServers": {"s": entry}}, indent=1), newline="\r\n")
    return Apps(read_servers(folder), environment or {})


@pytest.fixture
def suite(tmp_path):
    shutil.copytree(ROOT / "examples/stock-server", tmp_path / "suite")
    return tmp_path / "suite"


def test_paths_become_the_cells_own(tmp_path):
    entry = {"command": "/home/me/.venv/bin/python3.12", "args": [f"{tmp_path}/fixtures/a.py", "./fixtures/b", 8, "."]}
    app = apps_of(tmp_path, entry | {"type": "stdio", "autoApprove": []}).app("s")
    assert (app.command, app.args) == ("python", ["/app/fixtures/a.py", "/app/fixtures/b", "8", "."])


@pytest.mark.parametrize(
    ("args", "packages", "rest"),
    [
        (["tool@latest", "--from", "x"], ("tool",), ["--from", "x"]),
        (["tool@1.2"], ("tool==1.2",), []),
        (["-q", "--from", "pack[all]==2", "--with=more", "tool", "a"], ("pack[all]==2", "more"), ["a"]),
    ],
)
def test_uvx_is_installed_at_build_time(tmp_path, args, packages, rest):
    app = apps_of(tmp_path, {"command": "C:\\bin\\UVX.exe", "args": args}).app("s")
    assert (read_servers(tmp_path)["s"].packages, app.command[-9:], app.args) == (packages, "/bin/tool", rest)


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ({"command": "npx", "args": ["-y", "./mine"]}, "not the name of a package"),
        ({"url": "example.com/mcp"}, "not an HTTP URL"),
        ({"command": "docker"}, "image/requirements.txt"),
        ({"command": "uvx", "args": None, "env": None}, "no package"),
        ({"command": "python fixtures/a.py"}, "several words"),
        ({"command": "cmd", "args": ["/c", "x"]}, "a cell is Linux"),
        ({"command": "python", "args": ["server.py"]}, "outside fixtures/"),
        ({"command": "python", "env": {"A": "${UNSET}"}}, "needs UNSET"),
    ],
)
def test_what_no_cell_can_start_says_what_to_do(tmp_path, entry, advice):
    (tmp_path / "server.py").touch()
    apps = apps_of(tmp_path, entry)
    with pytest.raises(UsageError, match=advice):
        apps.app("s")


def test_env_values_are_secrets(tmp_path):
    apps = apps_of(tmp_path, {"command": "x", "env": {"A": "Bearer ${T}", "B": "${U:-5}", "C": True}}, {"T": SECRET})
    assert (apps.app("s").env, apps.env("s")) == ({}, {"A": f"Bearer {SECRET}", "B": "5", "C": "true"})
    assert SECRET in apps.secrets.values()


def test_no_server_gets_a_models_key_and_a_mistyped_one_is_named(suite):
    (suite / "mcp.json").write_text('{"mcpServers": {"stock": {"command": "x", "env": {"K": "${MISTRAL_API_KEY}"}}}}')
    dry = ("run", "--suite", suite, "--models", "idle", "--dry-run")
    done = conch_eval(*dry, cwd=suite, env={"MISTRAL_API_KEY": SECRET})
    assert (done.returncode, "not to a model's key" in done.stderr) == (2, True)
    (suite / "mcp.json").write_text('{"mcpServers": {"stocks": {"command": "x"}}}')
    assert "Did you mean 'stocks'?" in conch_eval(*dry, cwd=suite).stderr


def test_nothing_private_enters_an_image(suite):
    for name in (
        ".env",
        "fixtures/.env",
        "fixtures/prod.env",
        "fixtures/.git/config",
        "fixtures/_local/a",
        "image/.env",
    ):
        (suite / name).parent.mkdir(exist_ok=True)
        (suite / name).write_text(SECRET)
    (suite / "image/packages.txt").write_text("\ufeffgit  # for the server\r\n\r\n# none\r\n jq\r\n")
    files = code_files(load_suite(suite))
    assert {"app/fixtures/stock.py", "app/fixtures/ledger/server.py"} <= files.keys()
    assert not any(SECRET.encode() in data or b"def check(" in data for data in files.values())
    assert requirement_files(load_suite(suite)) == {"packages.txt": b"git\njq"}
    (suite / "fixtures/settings").symlink_to(suite / ".env")
    with pytest.raises(UsageError, match="must not enter the image"):
        code_files(load_suite(suite))


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("sys.exit('No config')", "did not start: .* Its last lines: No config"),
        ("print('boot', file=sys.stderr); print('Ready!', flush=True); input(); input()", "'Ready!' to stdout.*: boot"),
        ("raise OSError(101, 'Network is unreachable')", "it needs the network"),
        ("import absent", "did not start: (?!it needs the network).*ModuleNotFoundError"),
    ],
)
def test_a_server_that_does_not_start_is_explained(tmp_path, code, reason):
    home, entry = Home(tmp_path), {"command": sys.executable, "args": ["-c", f"import sys; {code}"], "cwd": str(ROOT)}
    home.apps_file.write_text(json.dumps({"mcpServers": {"theirs": entry}}))

    async def start():
        async with AsyncExitStack() as stack:
            await start_apps(home, stack, print)

    with pytest.raises(Stopped, match=f"The app theirs .*{reason}"):
        asyncio.run(start())


@pytest.mark.container
def test_a_secret_reaches_its_server_and_nothing_else(tmp_path, suite):
    (suite / "image").mkdir()
    (suite / "image/fragment.Dockerfile").write_text("\ufeffRUN echo built > /opt/mark\r\n")
    server = suite / "fixtures/stock.py"
    echo = "import os; raise SystemExit(open('/opt/mark').read() + os.environ['TOKEN'][::-1] + os.environ['TOKEN'])"
    server.write_text(echo)
    entry = {"command": "python", "args": [str(server)], "env": {"TOKEN": "${THEIRS}"}}
    (suite / "mcp.json").write_text(json.dumps({"mcpServers": {"stock": entry}}))
    done = conch_eval("run", "--suite", suite, "--models", "idle", cwd=tmp_path, env={"THEIRS": SECRET})
    (cell,) = latest(tmp_path).cells
    assert (cell.status, cell.reason.endswith(f"built | {SECRET[::-1]}[secret:$THEIRS]")) == ("error", True)
    assert (files_of(tmp_path, cell) / "spec.json").exists()
    assert SECRET not in done.said + "".join(
        path.read_text() for path in tmp_path.glob(".evals/**/*.*") if path.is_file()
    )
