"""What tests share: the real command, a provider on loopback, and small suites."""

import json
import logging
import os
import shlex
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from harness.gateway.model.control import Control, idle
from harness.gateway.model.providers import PROVIDERS
from harness.store.layout import Output
from harness.suite.load import load_suite

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-c", "from harness.cli import main; main()"]
TASKS = load_suite().tasks
CORE = [name for name, task in TASKS.items() if "core" in task.tags]


def command_environment(env=None):
    return os.environ | {"PYTHONPATH": str(ROOT), "COLUMNS": "200"} | (env or {})


def conch_eval(*arguments, cwd, env=None, timeout=1200):
    """Runs the command in `cwd`, so its output folder is `cwd/.evals`."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=command_environment(env), input="", capture_output=True, text=True, timeout=timeout
    )
    done.said = done.stdout + done.stderr
    assert "Traceback" not in done.said, done.said
    return done


@contextmanager
def logged():
    """Yields a list that gains each line of the product's log."""
    lines, log, handler = [], logging.getLogger("harness"), logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield lines
    finally:
        log.removeHandler(handler)


def first_example(page):
    """The arguments of each command in the first shell block of a page of the docs."""
    block = (ROOT / "docs" / page).read_text().split("```sh\n")[1].split("```")[0]
    return [shlex.split(line.removeprefix("conch-eval "), comments=True) for line in block.splitlines()]


def latest(cwd):
    return Output(cwd / ".evals").load()


def files_of(cwd, cell):
    return Output(cwd / ".evals").cell_folder(latest(cwd).id, cell)


def leftovers(engine, run_id):
    label = {"label": f"conch-eval.run={run_id}"}
    return engine.api.containers(all=True, filters=label) + (engine.api.volumes(filters=label)["Volumes"] or [])


def write_suite(folder, models="", tasks=None):
    """A suite with these rows of `models.py`, and the default tasks and fixtures unless tasks are given."""
    (folder / "tasks").mkdir(parents=True)
    (folder / "fixtures").symlink_to(ROOT / "fixtures")
    (folder / "models.py").write_text(f"from harness import *\nMODELS = [{models}]\n")
    if not tasks:
        (folder / "tasks/_back_office").symlink_to(ROOT / "tasks/_back_office")
    for name, source in (tasks or {path.stem: path.read_text() for path in (ROOT / "tasks").glob("*.py")}).items():
        (folder / "tasks" / f"{name}.py").write_text(source)
    return folder


def sse(*events):
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)


def streamed(body):
    """A streamed reply from text, or from an iterator of bytes that are sent as they come."""
    return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # text-only cells connect by the hundred


class FakeProvider:
    """A provider on loopback that plays `solve`. `intercept(request)` may answer first, with an `httpx.Response`."""

    def __init__(self, name, solve=idle, *, intercept=None, models=("fake",), key=None, cloud=None):
        self.requests = []
        self.key = key or f"sk-{os.urandom(20).hex()}"
        self._control = Control(name, solve, cloud)
        self._intercept = intercept or (lambda request: None)
        self._models = models
        self._server = _Server(("127.0.0.1", 0), self._handler())
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        provider = PROVIDERS[name]
        self.root = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.root + provider.url_path
        self.env = {provider.url_variable: self.url} | ({} if provider.local else {provider.key_variable: self.key})

    @property
    def chats(self):
        return [request for request in self.requests if request.method == "POST" and "/api/" not in request.url.path]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        self.requests.append(request)
        if response := self._intercept(request):
            return response
        if request.url.path.endswith("/models"):
            return httpx.Response(200, json={"data": [{"id": model} for model in self._models]})
        if request.url.path.endswith("/key"):
            return httpx.Response(200, json={"data": {}})
        if request.url.path == "/api/show":
            return httpx.Response(200, json={"parameters": "num_ctx 32768"})
        return self._control(request)

    def _handler(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                length = int(self.headers["content-length"] or 0)
                body = self.rfile.read(length)
                if len(body) < length:  # the client was killed as it sent this
                    return
                url = f"http://127.0.0.1{self.path}"
                response = answer(httpx.Request(self.command, url, headers=self.headers.items(), content=body))
                self.send_response(response.status_code)
                for name, value in response.headers.items():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                try:
                    self.end_headers()
                    for chunk in response.stream:
                        self.wfile.write(chunk)
                except ConnectionError:  # the gateway hung up, as it does when a cell ends
                    pass

            do_POST = do_GET

            def log_message(self, *_):
                pass

        return Handler
