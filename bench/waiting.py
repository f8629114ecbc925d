"""The measures that need a provider on loopback: what a model call gains on its way, and cells that only wait."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from bench.ours import timed_run
from bench.peers import guest
from harness.gateway.controls.control import Control, idle
from harness.store.layout import load_record
from harness.suite.load import load_suite
from harness.suite.solving import Chat, Solve

PAUSE_SECONDS = 1.0
_TASK = """from harness import Say, Script, Task
TASK = Task(id="calls", summary="", script=lambda random: Script(turns=[Say(text="Go")]), check=lambda record: None)
"""


def added_milliseconds(image: str) -> tuple[float, float]:
    """To a whole call, and to the first chunk of a stream that then pauses: from a cell, less from the host."""
    caller = guest("caller")
    with _provider(idle) as url, _suite(url, f"agent=Agent({image!r}, {caller!r})") as suite:
        alone = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        direct = json.loads(subprocess.check_output([sys.executable, *caller[1:]], env=alone))
        (suite / "tasks/calls.py").write_text(_TASK, encoding="utf-8")
        with timed_run("--suite", suite, "--tasks", "calls") as made:
            relayed = json.loads(load_record(made.output.require_cell_folder(made.run.id, made.run.cells[0])).answer)
    return relayed["call"] - direct["call"], relayed["first_chunk"] - direct["first_chunk"]


def seconds_for_waiting_cells(cells: int, wait: float) -> float:
    """`app-tool`, all at once, on a model that thinks for `wait` seconds before its first reply."""
    solve = load_suite().task("app-tool").solve
    assert solve

    def slow(chat: Chat) -> str:
        try:
            return solve(chat)
        except BaseException:  # which is how a solution asks for a tool
            time.sleep(wait)
            raise

    with (
        _provider(slow) as url,
        _suite(url) as suite,
        timed_run("--suite", suite, "--trials", cells, "--jobs", cells) as made,
    ):
        return made.seconds


@contextmanager
def _suite(url: str, more: str = "") -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        row = f'Model("bench", "compatible", ["bench"], base_url={url!r}, {more})'
        Path(name, "models.py").write_text(f"from harness import Agent, Model\nMODELS = [{row}]\n", encoding="utf-8")
        Path(name, "tasks").mkdir()
        reused = 'from harness import load_suite\nTASK = load_suite().task("app-tool")\n'
        Path(name, "tasks/reused.py").write_text(reused, encoding="utf-8")
        yield Path(name)


@contextmanager
def _provider(solve: Solve) -> Iterator[str]:
    control = Control("compatible", solve)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self._reply("application/json", b'{"data": [{"id": "bench"}]}', pause=0)

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            stream = control(httpx.Request("POST", self.path, content=body)).content
            self._reply("text/event-stream", stream, pause=PAUSE_SECONDS * (b'"pause"' in body))

        def _reply(self, kind: str, body: bytes, pause: float) -> None:
            self.send_response(200)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            # After the first words: the event before them holds none, and the gateway waits for some.
            cut = sum(len(event) + 2 for event in body.split(b"\n\n")[:2]) if pause else 0
            self.wfile.write(body[:cut])
            time.sleep(pause)
            self.wfile.write(body[cut:])

        def log_message(self, *_: object, **__: object) -> None: ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
