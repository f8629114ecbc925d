"""Runs many real cells under injected faults, and checks that nothing is lost, repeated or left behind.

    .venv/bin/python scripts/soak.py [--cells 300] [--kills 10]

A provider on loopback fails at random, containers are killed, and so is the controller, which is then resumed.
Exits 1 if any check fails. Linux only: it reads the controller's memory from /proc.
"""

import argparse
import contextlib
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import docker.errors
import httpx

sys.path.insert(0, str(Path(__file__).parent.parent))

from harness.contract.exchange import EXCHANGES, Charge
from harness.contract.results import Cell
from harness.sandbox.backend import RUN_LABEL
from harness.sandbox.docker.engine import DockerEngine
from harness.store.files import read_lines
from tests.support import (
    COMMAND,
    TASKS,
    FakeProvider,
    command_environment,
    latest,
    leftovers,
    sse,
    streamed,
    write_suite,
)

FAULT_RATE = 0.06
CELLS_PER_CONTAINER_KILL = 20
FAULTS = {
    "429": lambda: httpx.Response(429, headers={"retry-after": "1"}, json={}),
    "503 page": lambda: httpx.Response(503, html="<h1>Unavailable</h1>"),
    "error in a 200": lambda: streamed(sse({"error": {"code": 502, "message": "upstream"}})),
    "cut stream": lambda: streamed(sse({"choices": [{"delta": {"content": "It is"}}]})),
}


class Soak:
    def __init__(self, folder, cells):
        self.folder, self.cells = folder, cells
        self.engine, self.random = DockerEngine(), random.Random(0)
        self.injected = Counter()
        self.memory = []  # for each life of the controller: cells finished so far, and MiB
        self.provider = FakeProvider("mistral", TASKS["ask"].solve, intercept=self._fault)
        self.suite = write_suite(folder / "suite", 'Model("soak", "mistral", ["fake"], price=Price(1, 1))')

    def _fault(self, request):
        if request.method == "POST" and self.random.random() < FAULT_RATE:
            name = self.random.choice(list(FAULTS))
            self.injected[name] += 1
            return FAULTS[name]()
        return None

    @property
    def run_folder(self):
        return next(self.folder.glob(".evals/runs/*/"), None)

    def journal(self):
        return read_lines(self.run_folder / "journal.jsonl", Cell) if self.run_folder else []

    def live(self, until):
        """One life of the controller: to the end, or until that many cells have been journalled."""
        first = ["--suite", self.suite, "--tasks", "ask", "--trials", str(self.cells)]
        process = subprocess.Popen(
            [*COMMAND, "run", *(["--resume"] if self.run_folder else first)],
            cwd=self.folder,
            env=command_environment(self.provider.env),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.memory.append([])
        while process.poll() is None:
            done = len({cell.id for cell in self.journal()})
            if found := re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                self.memory[-1].append((done, int(found[1]) / 1024))
            if until is not None and done >= until:
                process.kill()
                self.injected["controller killed"] += 1
                break
            if done // CELLS_PER_CONTAINER_KILL > self.injected["container killed"]:
                self._kill_a_container()
            time.sleep(0.5)
        return process.wait()

    def _kill_a_container(self):
        if running := self.engine.api.containers(filters={"label": f"{RUN_LABEL}={self.run_folder.name}"}):
            with contextlib.suppress(docker.errors.APIError):  # it has just ended
                self.engine.api.kill(self.random.choice(running)["Id"])
                self.injected["container killed"] += 1

    def checks(self, status):
        run = latest(self.folder)
        passes = Counter(cell.id for cell in self.journal() if cell.status == "pass")
        charged = sum(one.cost_usd or 0 for log in self.run_folder.rglob(EXCHANGES) for one in read_lines(log, Charge))
        last_life = self.memory[-1]
        early, late = (max(size for _, size in part) for part in (last_life[: len(last_life) // 4], last_life))
        print(f"injected: {dict(self.injected)}")
        print(f"verdicts: {dict(Counter(cell.cause for cell in run.cells))}")
        print(f"attempts: {dict(Counter(attempt.cause for attempt in run.attempts))}")
        print(
            f"memory over the last {self.cells - last_life[0][0]} cells: {early:.0f} MiB early, {late:.0f} MiB at most"
        )
        return {
            "the run ended whole, with exit 0": status == 0 and run.partial is None,
            "every planned cell is there once": [cell.trial for cell in run.cells] == list(range(1, self.cells + 1)),
            "no fault was taken for a miss": {cell.status for cell in run.cells} <= {"pass", "error"},
            "no finished cell ran twice": set(passes.values()) == {1},
            "the spend is the sum of every exchange": abs(run.spent_usd - charged) < 1e-9,
            "no container or volume is left": not leftovers(self.engine, run.id),
            "memory is flat": late <= early * 1.25,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cells", type=int, default=300)
    parser.add_argument("--kills", type=int, default=10)
    options = parser.parse_args()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), options.cells)
        # All in the first half, so that the last life is long enough to show a leak.
        for kill in range(1, options.kills + 1):
            soak.live(until=kill * options.cells // (2 * options.kills))
        checks = soak.checks(soak.live(until=None))
    for name, held in checks.items():
        print(f"{'ok    ' if held else 'FAILED'} {name}")
    print(f"{options.cells} cells in {time.monotonic() - began:.0f} s")
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
