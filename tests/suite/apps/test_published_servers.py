"""Servers that `uvx` and `npx` would fetch, installed in a real image and run in a real cell."""

import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from harness.store.cell_files import read_events
from harness.store.layout import Output
from tests.support import ROOT, conch_eval

pytestmark = pytest.mark.container

SERVER = """#!/usr/bin/env node
const label = require("depot-label");
const answers = {
  initialize: async ({ protocolVersion }) => {
    await fetch("http://127.0.0.1:8400/before-the-app");
    return { protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "depots", version: "1" } };
  },
  "tools/list": async () => ({ tools: [{ name: "stock", inputSchema: { type: "object" } }] }),
  "tools/call": async () => {
    console.error(`Node ${process.versions.node} asks for the stock`);
    const reply = await fetch(process.argv[2]);
    return { content: [{ type: "text", text: label + (await reply.text()) }] };
  },
};
require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: await answers[method](params) }));
});
"""
PACKAGES = {
    "@example/depots": (
        {"version": "1.2.3", "bin": {"depots-mcp": "index.js"}, "dependencies": {"depot-label": "^2"}},
        SERVER,
    ),
    "depot-label": ({"version": "2.0.1"}, 'module.exports = "In stock: ";'),
}
TASK = """
apps: [depots]
site: [python, -m, http.server, --bind, 127.0.0.1, $PORT]
cases:
  - id: stock
    prompt: How many are in stock?
    expect: [called: stock, never_called: restock]
    solution: [call: stock, say: Done.]
"""


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


class Registry(BaseHTTPRequestHandler):
    """Serves the packages as npm's registry would, and at /stock the API that the server calls."""

    def do_GET(self):
        path = unquote(self.path[1:])
        name = path.removesuffix(".tgz")
        body = b"41"
        if name in PACKAGES:
            fields, code = PACKAGES[name]
            manifest = {"name": name, **fields}
            release = manifest | {"dist": {"tarball": f"http://{self.headers['Host']}/{name}.tgz"}}
            listing = {"dist-tags": {"latest": fields["version"]}, "versions": {fields["version"]: release}}
            body = json.dumps({"name": name, **listing}).encode()
            if path.endswith(".tgz"):
                body = tarball({"package.json": json.dumps(manifest), "index.js": code})
        self.send_response(200 if name in (*PACKAGES, "stock") else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def verify(suite, folder, *flags, env=None):
    """Gives the folder of the cell that `reference` played."""
    env = {"CONCH_EVAL_BUILD_NETWORK": "host"} | (env or {})  # these suites are only data, and install packages
    done = conch_eval("verify", "--suite", suite, *flags, cwd=folder, env=env)
    assert done.returncode == 0, done.said
    output = Output(folder / ".evals/verify")
    run = output.load()
    (cell,) = [cell for cell in run.cells if cell.model == "reference"]
    return output.cell_folder(run.id, cell)


def results(cell):
    return [event.text for event in read_events(cell) if event.kind == "result"]


def test_an_npx_server_is_installed_and_its_fetch_reaches_a_named_host(tmp_path, registry):
    suite = tmp_path / "suite"
    (suite / "tasks").mkdir(parents=True)
    (suite / "tasks/stock.yaml").write_text(TASK)
    servers = {
        "depots": {"command": "npx", "args": ["-y", "@example/depots@latest", f"http://{registry}/stock"]},
        "unused": {"command": "npx", "args": ["-y", "not-in-the-registry"]},
    }
    servers["depots"]["laterTools"] = ["restock"]
    (suite / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    cell = verify(suite, tmp_path, "--allow-hosts", registry, env={"NPM_CONFIG_REGISTRY": f"http://{registry}/"})
    assert results(cell) == ["In stock: 41"]
    assert (cell / "versions.txt").read_text() == "depots: @example/depots@1.2.3\ndepots: depot-label@2.0.1\n"
    site_log, _, node_version = (cell / "logs.txt").read_text().partition("The app depots:\nNode ")
    assert site_log.startswith("The site:\n")
    assert "GET /before-the-app" in site_log
    assert int(node_version.partition(".")[0]) >= 20


@pytest.mark.example
def test_the_time_server_on_an_old_sdk_passes_verify(tmp_path):
    cell = verify(ROOT / "examples/old-time-server", tmp_path)
    assert "T11:20:00+05:30" in results(cell)[0]
    assert "time: mcp==1.6.0\n" in (cell / "versions.txt").read_text()
