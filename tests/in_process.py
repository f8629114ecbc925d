"""A back end that runs cells in this process, so that the scheduler, journal and budget are tested in milliseconds.

Its driver speaks the real relay protocol to the real gateway, on the Chat Completions wire. It has one tool,
`read_file`, which reads the script's `files`. It seals nothing.
"""

import asyncio
import contextlib
import itertools
import json
import os

from harness.contract.events import EVENTS, Event
from harness.contract.frames import Frame, FrameKind, FrameReader, RequestHead, ResponseHead
from harness.contract.outcomes import Fault
from harness.contract.spec import Spec
from harness.locks import holding
from harness.plan.settings import Settings
from harness.run.runner import run_suite
from harness.sandbox.archive import Volume
from harness.sandbox.backend import SHARED_DRIVER, EngineInfo, Exit
from tests.support import logged

IMAGE = "sha256:in-process"
READ_FILE = {
    "type": "function",
    "function": {"name": "read_file", "description": "Read a file.", "parameters": {"type": "object"}},
}


class Pipes:
    """A container's stdin and stdout."""

    stderr = b""

    def __init__(self):
        self.to_host, self.to_cell, self._frames = asyncio.Queue(), asyncio.Queue(), FrameReader()

    async def read(self):
        return await self.to_host.get()

    async def write(self, data):
        for frame in self._frames.feed(data):
            self.to_cell.put_nowait(frame)

    def close(self):
        pass


class InProcessContainer:
    def __init__(self, variables):
        self.stream, self.events, self.stopped = Pipes(), [], False
        self._variables = variables
        self._numbers = itertools.count(1)
        self._driver = asyncio.create_task(self._drive())
        self._driver.add_done_callback(lambda _: self.stream.to_host.put_nowait(b""))

    def kill(self):
        self._driver.cancel()

    async def stop(self, *, ended):
        self.stopped = True
        self._driver.cancel()
        await asyncio.wait([self._driver])
        return Exit(137 if self._driver.cancelled() else self._driver.result() or 0, out_of_memory=False)

    async def read_volume(self):
        return Volume({EVENTS: "".join(event.model_dump_json() + "\n" for event in self.events).encode()})

    async def _drive(self):
        self.spec = Spec.model_validate_json((await self.stream.to_cell.get()).payload)
        script, messages = self.spec.script, []
        if script.system:
            messages.append({"role": "system", "content": script.system})
        for say in script.turns:
            self._record("user", text=say.text)
            messages.append({"role": "user", "content": say.text})
            while True:
                reply = await self._ask(messages)
                if reply is None:
                    return self._record("end", name="provider-failed", text="The request failed.")
                messages.append(reply)
                self._record("reply", text=reply["content"])
                if not reply.get("tool_calls"):
                    break
                messages += map(self._use_tool, reply["tool_calls"])
        return self._record("end", name="done")

    def _use_tool(self, call):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        text = self.spec.script.files.get(arguments.get("path"), "No such file.")
        self._record("call", name=name, arguments=arguments)
        self._record("result", name=name, text=text)
        return {"role": "tool", "tool_call_id": call["id"], "content": text}

    async def _ask(self, messages):
        """The model's message, or `None` if the request failed."""
        model = self.spec.models["tested"]
        request = {"model": model.model, "stream": True, "messages": messages, "tools": [READ_FILE]}
        if model.temperature is not None:
            request["temperature"] = model.temperature
        body = json.dumps(request).encode()
        headers = {"authorization": f"Bearer {self._variables[model.key_variable]}"}
        head = RequestHead(method="POST", target="/v1/chat/completions", headers=headers, length=len(body))
        payload = head.model_dump_json().encode() + b"\n" + body
        self.stream.to_host.put_nowait(Frame(FrameKind.REQUEST, next(self._numbers), payload).encode())
        status, text = 0, ""
        while (frame := await self.stream.to_cell.get()).kind not in (FrameKind.END, FrameKind.ABORT):
            if frame.kind == FrameKind.HEAD:
                status = ResponseHead.model_validate_json(frame.payload).status
            elif frame.kind == FrameKind.DATA:
                text += frame.payload.decode()
        return _message(text) if status == 200 and frame.kind == FrameKind.END else None

    def _record(self, kind, **fields):
        self.events.append(Event(kind=kind, **fields))


class SharedInProcess(InProcessContainer):
    """A container that text-only cells share, each of which is played as above."""

    def __init__(self):
        super().__init__({})

    async def _drive(self):
        cells = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                kind, number, payload = await self.stream.to_cell.get()
                if kind == FrameKind.CELL_START:
                    line, _, spec = payload.partition(b"\n")
                    cells[number] = InProcessContainer(json.loads(line)[0])
                    cells[number].stream.to_cell.put_nowait(Frame(FrameKind.SPEC, 0, spec))
                    tasks.create_task(self._pass_on(number, cells[number]))
                elif kind == FrameKind.CELL:
                    await cells[number].stream.write(payload)
                else:
                    cells[number].kill()

    async def _pass_on(self, number, cell):
        def send(kind, payload=b""):
            self.stream.to_host.put_nowait(Frame(kind, number, payload).encode())

        try:
            while data := await cell.stream.read():
                send(FrameKind.CELL, data)
        finally:
            cell.kill()
        for name, content in (await cell.read_volume()).files.items():
            send(FrameKind.CELL, Frame(FrameKind.FILE, 0, f"{name}\n".encode() + content).encode())
        send(FrameKind.CELL_END)


def _message(stream):
    message = {"role": "assistant", "content": ""}
    for chunk in (json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data: {")):
        for delta in (choice["delta"] for choice in chunk["choices"]):
            for name in ("content", "reasoning", "reasoning_content"):
                if isinstance(delta.get(name), str):
                    message[name] = message.get(name, "") + delta[name]
            if "reasoning_details" in delta:
                message["reasoning_details"] = delta["reasoning_details"]
            for piece in delta.get("tool_calls", ()):
                if "id" in piece:
                    message.setdefault("tool_calls", []).append({key: piece[key] for key in ("id", "type", "function")})
                else:
                    message["tool_calls"][-1]["function"]["arguments"] += piece["function"]["arguments"]
    return message


class InProcessBackend:
    """Both a `Backend` and an `ImageStore`. `on_start(container)` may kill a cell, or raise `Fault` as an engine."""

    info = EngineInfo("In process", "1", None, cpus=2, memory_bytes=64 << 30, warnings=[])

    def __init__(self, on_start=lambda container: None):
        self.running, self.started, self.most_at_once = set(), 0, 0
        self._on_start = on_start

    def connect(self, runtime):
        return self, self

    def owning(self, run_id, lock):
        return holding(lock)

    @contextlib.asynccontextmanager
    async def start(self, described):
        container = SharedInProcess() if described.command == SHARED_DRIVER else InProcessContainer(described.variables)
        self.running.add(container)
        self.started += 1
        self.most_at_once = max(self.most_at_once, sum(not one.stopped for one in self.running))
        try:
            self._on_start(container)
            yield container
        finally:
            container.kill()
            self.running.remove(container)

    def remove_abandoned(self):
        return 0

    def build(self, suite, program=None):
        return IMAGE

    def find(self, reference):
        return reference


class Listener:
    """A `Progress` that keeps what it is told. `run_in_process` adds the log, as `said`."""

    def __init__(self):
        self.said, self.order = [], []

    def planned(self, count):
        pass

    def started(self, cell_id):
        pass

    def finished(self, cell):
        self.order.append(cell.id)


def run_in_process(out, *, env=None, backend=None, progress=None, **settings):
    """Makes a run as `conch-eval run` does, with `settings` as its flags.

    Unless they say otherwise each cell has a container of its own, which a test can count, look into or kill.
    """
    settings.setdefault("container_per_cell", True)
    backend = backend or InProcessBackend()
    environment = {"OLLAMA_HOST": os.environ.get("OLLAMA_HOST", "")} | (env or {})
    progress = progress or Listener()
    with logged() as progress.said:
        run = run_suite(Settings(out=out, **settings), environment, progress, backend.connect)
    assert not backend.running
    return run


# A task that the driver above can play: one tool call, then the answer.
LOCKER = """
from harness import *

def script(random):
    number = random.randint(1000, 9999)
    return Script(turns=[Say(text="Read it.")], files={"locker": f"It is {number}."}, expected={"number": number})

def check(record):
    expect_number(record.answer, record.expected["number"])

def solve(chat):
    return chat.call("read_file", path="locker").text

TASK = Task(id="locker", summary="Reads a file", script=script, check=check, solve=solve)
"""


def solve_locker(chat):
    return chat.call("read_file", path="locker").text


def at_start(numbers, act):
    """A back end that calls `act(container)` as each of the containers with these numbers starts."""
    backend = InProcessBackend(lambda container: act(container) if backend.started in numbers else None)
    return backend


def engine_lost(container):
    raise Fault("engine-lost", "The engine went away.")
