"""Measures the relay, the start of a command, the image's size, and many cells at once."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

from bench.ours import COMMAND, guest_command, guest_source, temporary_suite, timed, timed_run
from bench.provider import PAUSE_SECONDS, loopback_provider
from bench.table import Measurement, ratio
from harness import Chat, load_suite
from harness.sandbox.docker.engine import DockerEngine
from harness.store.layout import load_record

WAITING_CELLS = 16
WAIT_SECONDS = 60

_EMPTY_TASK = """from harness import Say, Script, Task
TASK = Task(id="calls", summary="", script=lambda random: Script(turns=[Say(text="Go")]), check=lambda record: None)
"""
_APP_TASK = """from harness import load_suite
TASK = load_suite().task("app-tool")
"""


def relay(image: str, repeats: int) -> Iterator[Measurement]:
    """Measure what a model call gains on its way from a cell, over the same call made on the host."""
    agent = f"Agent({image!r}, {guest_command('caller')!r})"
    whole_calls, first_chunks = [], []
    with loopback_provider(lambda chat: "Done.") as url, temporary_suite(_EMPTY_TASK, url, agent) as suite:
        for _ in range(repeats):
            environment = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
            direct = json.loads(
                subprocess.check_output([sys.executable, "-c", guest_source("caller")], env=environment)
            )
            with timed_run("--suite", suite) as made:
                record = load_record(made.output.require_cell_folder(made.run.id, made.run.cells[0]))
            relayed = json.loads(record.answer)
            whole_calls.append(relayed["call"] - direct["call"])
            first_chunks.append(relayed["first_chunk"] - direct["first_chunk"])

    yield Measurement("Milliseconds that the relay and gateway add to a call", whole_calls)
    held_back = f"one held back would show {PAUSE_SECONDS * 1000:g}"
    yield Measurement("Milliseconds added to a stream's first chunk", first_chunks, source=held_back)


def start(repeats: int) -> Iterator[Measurement]:
    """Measure two quick commands against importing the libraries that they cannot do without."""
    for argument in ("--help", "list"):
        ours, imports = [], []
        for _ in range(5 * repeats):
            ours.append(timed(COMMAND, argument).seconds)
            imports.append(timed(sys.executable, "-c", "import typer; from pydantic import BaseModel").seconds)
        yield ratio(f"`{argument}` ÷ importing typer and pydantic", ours, imports)


def image_size(engine: DockerEngine, image: str) -> Iterator[Measurement]:
    yield Measurement("The default image, MB", [engine.api.inspect_image(image)["Size"] / 1e6])


def waiting(image: str) -> Iterator[Measurement]:
    """Measure many cells at once, on a model that takes a long time over its first reply."""
    solve = load_suite().task("app-tool").solve
    assert solve

    def solve_slowly(chat: Chat) -> str:
        if not chat.results:
            time.sleep(WAIT_SECONDS)
        return solve(chat)

    with (
        loopback_provider(solve_slowly) as url,
        temporary_suite(_APP_TASK, url) as suite,
        timed_run("--suite", suite, "--image", image, "--trials", WAITING_CELLS, "--jobs", WAITING_CELLS) as made,
    ):
        seconds = made.seconds
    yield ratio(f"{WAITING_CELLS} cells at once ÷ the wait of each", [seconds], [WAIT_SECONDS])


def scale(image: str) -> Iterator[Measurement]:
    """Measure a run against one a tenth of its size. The lightest task shows best whatever grows on the host."""
    with timed_run("--models", "reference", "--tasks", "ask", "--image", image, "--trials", 110) as small:
        small_seconds = small.seconds / len(small.run.cells)
    with timed_run("--models", "reference", "--tasks", "ask", "--image", image, "--trials", 1100) as large:
        large_seconds = large.seconds / len(large.run.cells)
    yield ratio("Time a cell, at 1,100 cells ÷ at 110", [large_seconds], [small_seconds])
    yield ratio("Host memory, at 1,100 cells ÷ at 110", [large.peak_mb], [small.peak_mb], unit="MB")
    yield Measurement("Host memory at 1,100 cells, MB", [large.peak_mb])
