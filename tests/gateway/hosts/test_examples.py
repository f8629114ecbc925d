"""Two programs that nobody here wrote, from examples/ as they are, in real containers."""

import os
import socket
import subprocess
import sys
import time

import pytest

from harness.store.cell_files import read_connections, read_remote_messages
from harness.store.layout import Output
from tests.support import ROOT, conch_eval

pytestmark = [pytest.mark.container, pytest.mark.example]
FETCH, REMOTE = ROOT / "examples/fetch-server", ROOT / "examples/remote-server"
TOKEN = "a-token-for-the-parcels"


def verified(suite, cwd, env=None):
    """Returns what `verify` said, and the reference cell's id and folder."""
    done = conch_eval("verify", "--suite", suite, cwd=cwd, env=env)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Verified."), done.said
    output = Output(cwd / ".evals/verify")
    run = output.load()
    return done.said, run.cells[0].id, output.cell_folder(run.id, run.cells[0])


def test_mcp_server_fetch_reaches_a_named_listener(tmp_path, listen):
    listener = listen((FETCH / "pages/ferries.html").read_bytes(), port=8471)
    said, cell, folder = verified(FETCH, tmp_path)
    assert "may reach these hosts: 127.0.0.1:8471." in said
    assert "/ferries.html" in [path for path, _ in listener.requests]
    assert {(one.host, one.outcome) for one in read_connections(folder)} == {(listener.host, "connected")}

    again = conch_eval("repro", cell, "--out", ".evals/verify", cwd=tmp_path)
    assert (again.returncode, "The recorded cell depended on 127.0.0.1:8471." in again.said) == (0, True), again.said


@pytest.fixture
def fastmcp(tmp_path_factory):
    """The example's server, in an environment of its own."""
    venv = tmp_path_factory.mktemp("fastmcp")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--requirement", REMOTE / "requirements.txt"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"PORT": str(port), "PARCELS_TOKEN": TOKEN}
    log = venv / "log.txt"
    with log.open("w") as file:
        server = subprocess.Popen([venv / "bin/python", REMOTE / "server.py"], env=environment, stderr=file)
    try:
        while "Uvicorn running" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        server.url = f"http://127.0.0.1:{port}/mcp"
        yield server
    finally:
        server.kill()
        server.wait()


def test_a_fastmcp_server_with_a_bearer_token(tmp_path, fastmcp):
    env = {"PARCELS_URL": fastmcp.url, "PARCELS_TOKEN": TOKEN}
    said, cell, folder = verified(REMOTE, tmp_path, env)
    assert "The server parcels is remote, at http://127.0.0.1:" in said
    assert "tools/call" in [line.message.get("method") for line in read_remote_messages(folder)]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]

    wrong = env | {"PARCELS_TOKEN": "another-token"}
    refused = conch_eval("repro", cell, "--live", "--out", ".evals/verify", cwd=tmp_path, env=wrong)
    assert "live: error. The remote server parcels at http://127.0.0.1:" in refused.stdout
    assert "refused the request with HTTP 401" in refused.stdout

    fastmcp.kill()
    again = conch_eval("repro", cell, "--out", ".evals/verify", cwd=tmp_path)
    assert (again.returncode, "No departure from the record." in again.stdout) == (0, True), again.said
