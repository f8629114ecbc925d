"""Runs many cells under injected faults, and checks that none is lost, paid for twice, left running or wrongly scored.

    .venv/bin/python scripts/soak.py                # 300 cells on Docker
    .venv/bin/python scripts/soak.py --in-process   # 10,000 cells over the tests' back end
    .venv/bin/python scripts/soak.py --text-only    # 10,000 cells that share containers, on Docker

A provider on loopback fails at random, containers are killed, and so is the controller, which is then resumed. The
provider's model misses on purpose for some values, so each cell's right verdict is known. Exits 1 if any check fails.
It needs Linux, since it reads the controller's memory from /proc.
"""

import argparse
import contextlib
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import docker.errors
import httpx

sys.path.insert(0, str(Path(__file__).parent.parent))

from harness.contract.exchange import EXCHANGES, Charge, Exchange
from harness.contract.results import Cell
from harness.sandbox.backend import RUN_LABEL
from harness.sandbox.docker.engine import DockerEngine
from harness.store.cell_files import read_events
from harness.store.files import read_lines
from harness.store.layout import Output
from harness.suite.load import load_suite
from tests.in_process import LOCKER, solve_locker
from tests.support import COMMAND, FakeProvider, command_environment, latest, leftovers, sse, streamed, write_suite

CELLS_PER_CONTAINER_KILL = 20
JOBS = 4
FAULTS = {
    "429": lambda: httpx.Response(429, headers={"retry-after-ms": "10"}, json={}),
    "503 page": lambda: httpx.Response(503, html="<h1>Unavailable</h1>"),
    "error in a 200": lambda: streamed(sse({"error": {"code": 502, "message": "upstream"}})),
    "cut stream": lambda: streamed(sse({"choices": [{"delta": {"content": "It is"}}]})),
    "damaged event": lambda: streamed(sse({"choices": [{"delta": {"content": "It is"}}]}, '{"choices": [{"del')),
}
CONTAINER_KILLS = 20  # in a long run of text-only cells
TEXT_ONLY = """
from harness import *

def script(random):
    number = random.randrange(10**11, 10**12)
    turns = [Say(text=f"Note {number}."), Say(text=f"Repeat {number}.")]
    return Script(turns=turns, system="", tools=[], expected={"number": number})

def check(record):
    if record.answer != f"Noted {record.expected['number']}.":
        raise Miss("That is not the number.")

TASK = Task(id="locker", summary="Repeats a number", script=script, check=check)
"""
# The in-process controller kills its own cells, and shortens the waits between tries.
IN_PROCESS_CONTROLLER = f"""
import asyncio, os, random, sys
from pathlib import Path
from harness.gateway.model import forward
from tests.in_process import InProcessBackend
from tests.in_process import run_in_process

def sometimes_kill(container):
    if random.random() < 1 / {CELLS_PER_CONTAINER_KILL}:
        asyncio.get_running_loop().call_later(random.random() * 0.02, container.kill)

forward.FIRST_WAIT = 0.005
suite, trials, resume = Path(sys.argv[1]), int(sys.argv[2]), Path(".evals/runs").exists()
backend = InProcessBackend(sometimes_kill)
settings = dict(suite=suite, trials=trials, resume=resume, jobs={JOBS}, max_usd=1000)
run_in_process(Path(".evals"), env=dict(os.environ), backend=backend, **settings)
"""


def misses(number):
    return number % 7 == 0


def imperfect_model(chat):
    text = solve_locker(chat)
    return "It is 0." if misses(int(re.search(r"\d+", text)[0])) else text


class Soak:
    task, fault_rate, flags = LOCKER, 0.06, ("--jobs", str(JOBS))
    cells_per_container_kill = CELLS_PER_CONTAINER_KILL

    def __init__(self, folder, cells, engine):
        self.folder, self.cells, self.engine = folder, cells, engine
        self.random = random.Random(0)
        self.injected = Counter()
        self.memory = []  # for each life of the controller, its size in MiB as it went
        self.provider = FakeProvider("mistral", self.answer, intercept=self._fault)
        row = 'Model("soak", "mistral", ["fake"], price=Price(1, 1))'
        self.suite = write_suite(folder / "suite", row, {"locker": self.task})

    def answer(self, chat):
        return imperfect_model(chat)

    def _fault(self, request):
        if request.method == "POST" and self.random.random() < self.fault_rate:
            name = self.random.choice(list(FAULTS))
            self.injected[name] += 1
            return FAULTS[name]()
        return None

    @property
    def run_folder(self):
        return next(self.folder.glob(".evals/runs/*/"), None)

    def _journalled(self):
        journal = self.run_folder / "journal.jsonl" if self.run_folder else None
        return journal.read_bytes().count(b"\n") if journal and journal.exists() else 0

    def _command(self):
        if not self.engine:
            return [sys.executable, "-c", IN_PROCESS_CONTROLLER, self.suite, str(self.cells)]
        plan = ["--resume"] if self.run_folder else ["--suite", self.suite, "--trials", str(self.cells)]
        return [*COMMAND, "run", *plan, *self.flags]

    def live(self, until):
        """One life of the controller: to the end, or until that many attempts have been journalled."""
        output = subprocess.DEVNULL if self.engine else None
        environment = command_environment(self.provider.env)
        process = subprocess.Popen(self._command(), cwd=self.folder, env=environment, stdout=output, stderr=output)
        self.memory.append([])
        while process.poll() is None:
            done = self._journalled()
            size = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            if size:
                self.memory[-1].append(int(size[1]) / 1024)
            if until is not None and done >= until:
                process.kill()
                self.injected["controller killed"] += 1
                break
            if self.engine and done // self.cells_per_container_kill > self.injected["container killed"]:
                self._kill_a_container()
            time.sleep(0.5)
        return process.wait()

    def _kill_a_container(self):
        running = self.engine.api.containers(filters={"label": f"{RUN_LABEL}={self.run_folder.name}"})
        if running:
            with contextlib.suppress(docker.errors.APIError):  # it has just ended
                self.engine.api.kill(self.random.choice(running)["Id"])
                self.injected["container killed"] += 1

    def checks(self, status):
        run = latest(self.folder)
        task = load_suite(self.suite).task("locker")
        wrongly_scored = []
        for cell in run.cells:
            right = "fail" if misses(task.script_for(run.seed, cell.trial).expected["number"]) else "pass"
            if cell.status not in (right, "error"):
                wrongly_scored.append(cell.id)
        verdicts = Counter(cell.id for cell in read_lines(self.run_folder / "journal.jsonl", Cell) if cell.measured)
        charges = [charge for log in self.run_folder.rglob(EXCHANGES) for charge in read_lines(log, Charge)]
        errors = sum(cell.status == "error" for cell in run.cells)
        last_life = self.memory[-1]
        early, late = max(last_life[: len(last_life) // 4 + 1]), max(last_life)

        print(f"injected: {dict(self.injected)}")
        print(f"verdicts: {dict(Counter(cell.cause for cell in run.cells))}")
        print(f"attempts: {dict(Counter(attempt.cause for attempt in run.attempts))}")
        print(f"memory in the controller's last life: {early:.0f} MiB early, {late:.0f} MiB at most")
        checks = {
            "the run ended whole, with exit 0": status == 0 and run.partial is None,
            "every planned cell is there once": [cell.trial for cell in run.cells] == list(range(1, self.cells + 1)),
            "every verdict is the right one": not wrongly_scored,
            "at most 3% of the cells are errors": errors <= 0.03 * self.cells,
            "no measured cell ran again": set(verdicts.values()) == {1},
            "the spend is the sum of every exchange": abs(run.spent_usd - sum(c.cost_usd or 0 for c in charges)) < 1e-6,
        }
        if self.engine:  # in process, the controller itself exits 1 if a cell is left running
            checks["no container or volume is left"] = not leftovers(self.engine, run.id)
            checks |= self.memory_checks(early, late)
        return checks

    def memory_checks(self, early, late):
        return {"memory is flat": late <= early * 1.25}


class TextOnlySoak(Soak):
    """Each cell has two turns and a number of its own, which every reply to it repeats."""

    # A fault pauses all requests to its provider for a second, and here there are many more of them.
    task, fault_rate, flags = TEXT_ONLY, 0.004, ()

    def __init__(self, folder, cells, engine):
        super().__init__(folder, cells, engine)
        self.cells_per_container_kill = max(100, cells // CONTAINER_KILLS)
        self.served = defaultdict(list)  # by its prompt, in which lives of the controller each answer was given

    def answer(self, chat):
        self.served[chat.prompt.text].append(len(self.memory))
        time.sleep(0.1)  # so that a kill meets replies on their way
        number = int(re.search(r"\d+", chat.prompt.text)[0])
        return f"{'Not' if misses(number) else 'Noted'} {number}."

    def memory_checks(self, early, late):
        return {"the controller stays under 400 MB": max(map(max, self.memory)) * 2**20 < 400e6}

    def checks(self, status):
        checks, run, output = super().checks(status), latest(self.folder), Output(self.folder / ".evals")
        strays = 0
        for cell in (cell for cell in run.cells if cell.measured):
            said = [event.text for event in read_events(output.cell_folder(run.id, cell))]
            numbers = re.findall(r"\d+", " ".join(said))
            strays += len(numbers) != 4 or len(set(numbers)) != 1
        paid = Counter()
        for log in self.run_folder.rglob(EXCHANGES):
            answers = (one for one in read_lines(log, Exchange) if one.cost_usd and not (one.cause or one.abandoned))
            paid.update(one.request["messages"][-1]["content"] for one in answers)
        again = [lives for lives in self.served.values() if len(lives) > 1]
        print(f"requests: {len(self.served)}, of which {len(again)} were on their way when the controller was killed")
        return checks | {
            "no cell was given another's reply": not strays,
            "no reply that had come was paid for again": set(paid.values()) == {1},
            "only a killed controller repeats a request": all(len(set(lives)) == len(lives) for lives in again),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--in-process", action="store_true")
    kind.add_argument("--text-only", action="store_true")
    parser.add_argument("--cells", type=int)
    parser.add_argument("--kills", type=int, default=10)
    options = parser.parse_args()
    cells = options.cells or (10_000 if options.in_process or options.text_only else 300)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        engine = None if options.in_process else DockerEngine()
        soak = (TextOnlySoak if options.text_only else Soak)(Path(folder), cells, engine)
        # All in the first half, so that the last life is long enough to show a leak.
        for kill in range(1, options.kills + 1):
            soak.live(until=kill * cells // (2 * options.kills))
        checks = soak.checks(soak.live(until=None))
    for name, held in checks.items():
        print(f"{'ok    ' if held else 'FAILED'} {name}")
    print(f"{cells} cells in {time.monotonic() - began:.0f} s")
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
