"""Times the real command, as a user starts it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.contract.results import Run
from harness.errors import SetupError
from harness.store.layout import Output

COMMAND = Path(sys.executable).with_name("conch-eval")


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class TimedRun(Timed):
    run: Run
    output: Output


def timed(*command: object, environment: Mapping[str, str] | None = None) -> Timed:
    with tempfile.TemporaryFile("w+") as said:
        began = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], stdout=said, stderr=said, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            said.seek(0)
            raise SetupError(f"A timed command exited {process.returncode}:\n{said.read()[-2000:]}")
    return Timed(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


@contextmanager
def timed_run(*arguments: object, environment: Mapping[str, str] | None = None) -> Iterator[TimedRun]:
    """A run in a new folder, so it has no baseline. It counts only if every cell passes."""
    with tempfile.TemporaryDirectory() as out:
        took = timed(COMMAND, "run", "--strict", "--out", out, *arguments, environment=environment)
        output = Output(Path(out))
        run = output.load()
        if odd := [cell for cell in run.cells if cell.status != "pass"]:
            raise SetupError(f"{odd[0].id} did not pass, so its time means nothing. {odd[0].reason}")
        yield TimedRun(took.seconds, took.peak_mb, run, output)


def seconds_a_cell(task: str, cells: int, jobs: int) -> float:
    with timed_run("--models", "reference", "--tasks", task, "--trials", cells, "--jobs", jobs) as made:
        return made.seconds / cells
