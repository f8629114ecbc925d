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
GUESTS = Path(__file__).with_name("guests")


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float
    cpu_seconds: float


@dataclass(frozen=True)
class TimedRun(Timed):
    run: Run
    output: Output


def timed(*command: object, environment: Mapping[str, str] | None = None, gate_may_fail: bool = False) -> Timed:
    """Run a command to its end. Raises `SetupError`, with its last output, if it fails."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            said = log.read()
            is_failed_gate = process.returncode == 1 and "Traceback" not in said
            if not (gate_may_fail and is_failed_gate):
                raise SetupError(f"A timed command exited {process.returncode}:\n{said[-2000:]}")
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return Timed(seconds, usage.ru_maxrss * bytes_a_unit / 1e6, usage.ru_utime + usage.ru_stime)


@contextmanager
def timed_run(*arguments: object) -> Iterator[TimedRun]:
    """Time `conch-eval run` in a new output folder, so it has no baseline. Raises unless every cell passes."""
    with tempfile.TemporaryDirectory() as out:
        took = timed(COMMAND, "run", "--strict", "--out", out, *arguments)
        output = Output(Path(out))
        run = output.load()
        for cell in run.cells:
            if cell.status != "pass":
                raise SetupError(f"{cell.id} did not pass, so its time means nothing. {cell.reason}")
        yield TimedRun(took.seconds, took.peak_mb, took.cpu_seconds, run, output)


@contextmanager
def temporary_suite(task_source: str, base_url: str, agent: str = "None") -> Iterator[Path]:
    """Write a suite with one task, and one row named `bench`. `agent` is that row's agent, as Python source."""
    with tempfile.TemporaryDirectory() as name:
        suite = Path(name)
        row = f'Model("bench", "compatible", ["bench"], base_url={base_url!r}, agent={agent}, price=Price(0, 0))'
        (suite / "models.py").write_text(
            f"from harness import Agent, Model, Price\nMODELS = [{row}]\n", encoding="utf-8"
        )
        (suite / "tasks").mkdir()
        (suite / "tasks/task.py").write_text(task_source, encoding="utf-8")
        yield suite


def guest_source(name: str) -> str:
    return (GUESTS / f"{name}.py").read_text(encoding="utf-8")


def guest_command(*names: str) -> list[str]:
    """Return a command that runs these guests in one process in the cell's image, which does not hold their files."""
    return ["/opt/venv/bin/python", "-c", "\n".join(guest_source(name) for name in names)]
