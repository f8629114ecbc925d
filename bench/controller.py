"""Measures one controller that drives hundreds of streaming cells, over the tests' in-process back end.

No container is started, so what is measured is the scheduler, the gateway, the journal, the checks and the reports.
`python -m bench.controller SUITE OUT CELLS` is the program that is timed.
"""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench import streaming_model
from bench.model_server import running_model
from bench.ours import timed
from bench.table import Measurement, ratio
from harness.errors import SetupError

CELLS = 500
TOKENS_AN_EVENT = 4
_MARK = "CONCH_EVAL_BENCH_CONTROLLER"  # a variable that the controller and its workers have, and no other process

_MODELS = """from harness import Model, Price
MODELS = [Model("bench", "compatible", ["bench"], base_url={url!r}, key_variable="BENCH_KEY", price=Price(0.01, 0.01))]
"""
_TASK = """from harness import Miss, Say, Script, Task

def script(random):
    codes = [f"code-{random.randrange(10**9)}" for _ in range(3)]
    files = {f"page-{number}": code + "\\n" + "A line of the page.\\n" * 200 for number, code in enumerate(codes)}
    system = "A rule for the assistant.\\n" * 300
    return Script(system=system, turns=[Say(text="Give each page's code.")], files=files, expected={"codes": codes})

def check(record):
    if not all(code in record.answer for code in record.expected["codes"]):
        raise Miss("A code is missing.")

TASK = Task(id="pages", summary="", script=script, check=check)
"""


def controller(repeats: int, cells: int = CELLS, tokens_an_event: int = TOKENS_AN_EVENT) -> Iterator[Measurement]:
    """Measure the whole program, from its imports to its reports, against the time that the model takes in one cell."""
    seconds, cpu_seconds, peaks = [], [], []
    with model_and_suite(tokens_an_event) as suite:
        for _ in range(repeats):
            with tempfile.TemporaryDirectory() as out, _watching_memory(f"{_MARK}={out}") as readings:
                command = (sys.executable, "-m", "bench.controller", suite, out, cells)
                took = timed(*command, environment=os.environ | {_MARK: out})
            seconds.append(took.seconds)
            cpu_seconds.append(took.cpu_seconds)
            peaks.append(max([took.peak_mb, *readings]))

    model_seconds = [streaming_model.CELL_SECONDS] * repeats
    name = f"One controller with {cells} cells streaming at once"
    yield ratio(f"{name}: time ÷ the model's own", seconds, model_seconds)
    yield Measurement("Its peak memory, workers included, MB", peaks)
    yield ratio("Its CPU time ÷ the model's own time", cpu_seconds, model_seconds)


@contextmanager
def model_and_suite(tokens_an_event: int) -> Iterator[Path]:
    """Start the model in its own process, and yield a suite whose one row is that model."""
    with running_model("bench.streaming_model", tokens_an_event) as url, tempfile.TemporaryDirectory() as folder:
        Path(folder, "models.py").write_text(_MODELS.format(url=url), encoding="utf-8")
        Path(folder, "tasks").mkdir()
        Path(folder, "tasks/pages.py").write_text(_TASK, encoding="utf-8")
        yield Path(folder)


@contextmanager
def _watching_memory(variable: str) -> Iterator[list[float]]:
    """Yield a list that gains a reading each second: the megabytes of all the processes that have this variable."""
    readings: list[float] = []
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(1):
            readings.append(sum(_megabytes(process, variable) for process in Path("/proc").glob("[0-9]*")))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield readings
    finally:
        ended.set()
        thread.join()


def _megabytes(process: Path, variable: str) -> float:
    """Return a process's proportional set size, in which a page that workers share counts once in all."""
    with suppress(OSError):  # it has ended, or is another user's
        if variable.encode() in (process / "environ").read_bytes():
            for line in (process / "smaps_rollup").read_text(encoding="ascii").splitlines():
                if line.startswith("Pss:"):
                    return int(line.split()[1]) * 1024 / 1e6
    return 0


def _run_cells(suite: Path, out: Path, cells: int) -> None:
    from tests.in_process import InProcessBackend, run_in_process

    backend = InProcessBackend()
    key = {"BENCH_KEY": f"sk-{os.urandom(24).hex()}"}  # so that each event is searched for it, as in a real run
    run = run_in_process(out, env=key, backend=backend, suite=suite, trials=cells, jobs=cells)
    for cell in run.cells:
        if cell.status != "pass":
            raise SetupError(f"{cell.id} did not pass, so the time means nothing. {cell.reason}")
    if backend.most_at_once < cells:
        raise SetupError(f"Only {backend.most_at_once} of the {cells} cells ran at once.")


if __name__ == "__main__":
    _run_cells(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
