import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from harness.attempt.attempt import RunContext, run_cell
from harness.attempt.setup import live_setup
from harness.contract.results import Cell
from harness.contract.spec import Say, Script, Spec
from harness.gateway.model.money import Budget
from harness.gateway.redact import Redactor
from harness.plan.plan import new_run_id
from harness.plan.resolver import ResolvedModel
from harness.run.loop import event_loop
from harness.sandbox.backend import PYTHON, RUN_LABEL
from harness.sandbox.docker.backend import DockerBackend
from harness.suite.model import Model
from tests.support import TASKS

# Every such cell first records one event, which the host has to keep.
PRELUDE = """
import json, os, struct, sys, time
os.chdir("/out")

def record(line):
    with open("events.jsonl", "ab") as file:
        file.write(line + b"\\n")

def done():
    record(b'{"kind": "end", "name": "done"}')

def send(body, number=1):
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    head = json.dumps({"method": "POST", "target": "/v1/messages", "headers": headers, "length": len(body)})
    payload = head.encode() + b"\\n" + body
    sys.stdout.buffer.write(struct.pack(">BII", 3, number, len(payload)) + payload)
    sys.stdout.buffer.flush()

def ask(body):
    send(body)
    kind = None
    while kind != 6:
        kind, _, length = struct.unpack(">BII", sys.stdin.buffer.read(9))
        sys.stdin.buffer.read(length)

record(b'{"kind": "user", "text": "so far"}')
"""


@pytest.fixture
def cell_running(engine, image, tmp_path):
    """Measures a real cell that runs `code` in place of the driver. Its files go to `tmp_path / "1"`."""

    def cell_running(code, *, max_seconds=120, text="Hello"):
        model = ResolvedModel(Model("idle", "anthropic", ["m"]), "m")
        script = Script(turns=[Say(text=text)])
        spec = Spec(script=script, models={"tested": model.for_cell("tested")}, max_steps=1, max_seconds=max_seconds)
        setup = live_setup(spec, image, {"tested": model}, None, inject_key=False)
        setup = replace(setup, command=(PYTHON, "-c", PRELUDE + code))
        task = replace(TASKS["memory"], check=lambda record: None)
        blank = Cell(id="idle.memory.1", model="idle", task="memory", trial=1, status="skipped")
        backend, run_id = DockerBackend(engine), new_run_id()
        with (
            tempfile.TemporaryDirectory() as folder,
            event_loop() as loop,
            backend.owning(run_id, Path(folder, "lock")),
        ):
            context = RunContext(backend, Budget(1), Redactor([]))
            cell = loop.run(run_cell(context, setup, task, blank, tmp_path / "1"))
            ours = {"label": f"{RUN_LABEL}={run_id}"}
            assert not engine.api.containers(all=True, filters=ours)
            assert not engine.api.volumes(filters=ours)["Volumes"]
        return cell

    return cell_running
