"""`make bench` and `make bench-scale`."""

import argparse
import compileall
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.ours import COMMAND, seconds_a_cell, timed, timed_run
from bench.peers import Inspect, bare, guest
from bench.phases import phases
from bench.table import Row, print_table, ratio
from bench.waiting import PAUSE_SECONDS, added_milliseconds, seconds_for_waiting_cells
from harness.errors import HarnessError
from harness.images.build import Builder
from harness.paths import PACKAGE
from harness.run.plan import new_run_id
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.config import Seal
from harness.sandbox.docker.engine import DockerEngine
from harness.suite.load import load_suite

CELLS = 12
WAITING_CELLS, WAIT_SECONDS = 16, 60


class Bench:
    def __init__(self, engine: DockerEngine, seal: Seal, image: str, repeats: int) -> None:
        self._engine = engine
        self._seal = seal
        self._image = image
        self._repeats = repeats

    def inspect(self) -> Iterator[Row]:
        inspect = Inspect(self._image)
        inspect.seconds_a_sample(1, 1)  # so that no side pays for a cold disk or for unpacking its tools
        for jobs in (1, 4):
            theirs, floor, ours = self._in_turn(
                lambda jobs=jobs: inspect.seconds_a_sample(CELLS, jobs),
                lambda jobs=jobs: self._bare([*guest("agent"), "alone"], jobs),
                lambda jobs=jobs: seconds_a_cell("app-tool", CELLS, jobs),
            )
            yield ratio(f"Inspect AI ÷ ours, `app-tool`, `--jobs {jobs}`", theirs, ours, at_least=5)
            yield ratio(f"A bare container ÷ ours, `app-tool`, `--jobs {jobs}`", floor, ours)

    def browser(self) -> Iterator[Row]:
        ours, floor = self._in_turn(lambda: seconds_a_cell("form", CELLS, 1), lambda: self._bare(guest("page"), 1))
        yield ratio("`form` ÷ a bare container that loads one page", ours, floor, at_most=2.5)

    def relay(self) -> Iterator[Row]:
        call, chunk = zip(*(added_milliseconds(self._image) for _ in range(self._repeats)), strict=True)
        yield Row("Milliseconds that the relay and gateway add to a call", call, at_most=5)
        held = f"one held back would show {PAUSE_SECONDS * 1000:g}"
        yield Row("Milliseconds added to a stream's first chunk", chunk, held, at_most=50)

    def waiting(self) -> Iterator[Row]:
        took = [seconds_for_waiting_cells(WAITING_CELLS, WAIT_SECONDS)]
        yield ratio(f"{WAITING_CELLS} cells at once ÷ the wait of each", took, [WAIT_SECONDS], at_most=1.75)

    def start(self) -> Iterator[Row]:
        imports = (sys.executable, "-c", "import typer; from pydantic import BaseModel")
        for word in ("--help", "list"):
            sides = (lambda word=word: timed(COMMAND, word).seconds, lambda: timed(*imports).seconds)
            ours, floor = self._in_turn(*sides, times=5)
            yield ratio(f"`{word}` ÷ importing typer and pydantic", ours, floor, at_most=2)

    def image(self) -> Iterator[Row]:
        yield Row("The default image, MB", [self._engine.api.inspect_image(self._image)["Size"] / 1e6], at_most=1000)

    def scale(self) -> Iterator[Row]:
        seconds, memory = [], []
        for trials in (110, 1100):  # of the lightest task, so that whatever grows on the host shows most
            with timed_run("--models", "reference", "--tasks", "ask", "--trials", trials) as made:
                seconds.append([made.seconds / len(made.run.cells)])
                memory.append([made.peak_mb])
        yield ratio("Time a cell, at 1,100 cells ÷ at 110", seconds[1], seconds[0], at_most=1.25)
        yield ratio("Host memory, at 1,100 cells ÷ at 110", memory[1], memory[0], "MB", at_most=1.25)
        yield Row("Host memory at 1,100 cells, MB", memory[1], at_most=250)

    def _bare(self, command: list[str], jobs: int) -> float:
        return bare(self._engine, self._seal, self._image, command, CELLS, jobs)

    def _in_turn(self, *sides: Callable[..., float], times: int = 1) -> list[tuple[float, ...]]:
        """The readings of each side. The sides take turns, so that they share the machine's moods."""
        return list(zip(*([side() for side in sides] for _ in range(self._repeats * times)), strict=True))


def print_phases(engine: DockerEngine) -> None:
    app, form = (phases(engine, task, 5) for task in ("app-tool", "form"))
    print("\n| Seconds | `app-tool` | `form` |\n|---|---|---|")
    for name in app:
        print(f"| {name} | {app[name]:.2f} | {form[name]:.2f} |")


def main() -> None:
    usual = ["inspect", "browser", "relay", "waiting", "start", "image", "phases"]
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("--only", nargs="+", choices=[*usual, "scale"], default=usual)
    parser.add_argument("--repeats", type=int, choices=range(1, 21), default=3, metavar="N")
    asked, engine = parser.parse_args(), DockerEngine()
    compileall.compile_dir(PACKAGE, quiet=1)  # as pip does for an install that is not editable
    image = Builder(engine, lambda line: print(line, file=sys.stderr)).build(load_suite())
    print(f"Docker {engine.info['ServerVersion']}, {engine.info['NCPU']} cores, {engine.info['Driver']}\n")
    backend = DockerBackend(engine)
    with tempfile.TemporaryDirectory() as folder, backend.owning(new_run_id(), Path(folder, "lock")):
        bench = Bench(engine, backend.seal, image, asked.repeats)
        print_table(row for name in asked.only if name != "phases" for row in getattr(bench, name)())
    if "phases" in asked.only:
        print_phases(engine)


try:
    main()
except HarnessError as error:
    sys.exit(str(error))
