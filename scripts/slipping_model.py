"""Checks that a model which slips from 95% to 60% on ten tasks fails the gate, and that a steady one does not.

    .venv/bin/python scripts/slipping_model.py

It makes ten steady runs in real cells, and then up to three in which the model has slipped. The model is a server on
loopback, and never misses a task twice in a row. Exits 1 unless the steady runs pass and the slip is one finding.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from harness.contract.results import Run
from harness.contract.review import EVERY_TASK
from harness.suite.solving import Chat
from tests.support import FakeProvider, conch_eval, latest

MODEL = "slipping"
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "islet", "juniper"]
STEADY_RUNS, SLIPPED_RUNS = 10, 3

# Makes one run of a suite with these variables set, and returns it and whether it failed its gate.
MakeRun = Callable[[Path, dict[str, str]], tuple[Run, bool]]


class SlippingModel:
    """Says the word that it is asked for, `rate` of the time."""

    def __init__(self, seed: int) -> None:
        self.rate = 0.95
        self._luck = {word: random.Random(f"{seed}/{word}") for word in WORDS}  # so the order of cells does not matter
        self._missed = dict.fromkeys(WORDS, False)

    def solve(self, chat: Chat) -> str:
        """Answer one cell. A pass always follows a miss, so the chance of a miss after a pass is raised to match."""
        word = chat.prompt.find(r"Say (\w+)")
        self._missed[word] = not self._missed[word] and self._luck[word].random() < (1 - self.rate) / self.rate
        return "No idea." if self._missed[word] else word


def write_suite(folder: Path, model_id: str) -> Path:
    """Write ten tasks that need no tool, and a row for the model."""
    (folder / "tasks").mkdir(parents=True, exist_ok=True)
    cases = [f"  - {{id: {word}, prompt: Say {word}., expect: [contains: {word}]}}\n" for word in WORDS]
    (folder / "tasks/words.yaml").write_text("cases:\n" + "".join(cases))
    (folder / "models.py").write_text(
        f'from harness import *\nMODELS = [Model("{MODEL}", "mistral", ["{model_id}"])]\n'
    )
    return folder


def play(folder: Path, make_run: MakeRun, seed: int = 0) -> list[str]:
    """Make the runs, print a line for each, and return what went wrong."""
    model = SlippingModel(seed)
    with closing(FakeProvider("mistral", model.solve, models=("steady", "slipped"))) as server:

        def night(model_id: str) -> tuple[Run, bool]:
            run, failed = make_run(write_suite(folder / "suite", model_id), server.env)
            passed = sum(cell.status == "pass" for cell in run.cells)
            print(f"{model_id}: {passed} of {len(run.cells)}, {len(run.reruns)} reruns, {'failed' if failed else 'ok'}")
            return run, failed

        for number in range(1, STEADY_RUNS + 1):
            if night("steady")[1]:
                return [f"Steady run {number} failed."]
        model.rate = 0.6
        for _ in range(SLIPPED_RUNS):
            run, failed = night("slipped")
            if failed:
                return _check_findings(run)
    return [f"{SLIPPED_RUNS} runs passed after the slip."]


def _check_findings(run: Run) -> list[str]:
    findings = [finding for finding in run.review.findings if finding.kind != "slower"] if run.review else []
    for finding in findings:
        print(f"{finding.kind}: {finding.model} on {finding.task}: {finding.detail}")
    if [(finding.kind, finding.model, finding.task) for finding in findings] != [("regression", MODEL, EVERY_TASK)]:
        return ["The slip was not reported as one pooled finding."]
    return []


def in_real_cells(suite: Path, variables: dict[str, str]) -> tuple[Run, bool]:
    """Make a run with the command itself."""
    done = conch_eval("run", "--suite", suite, "--models", MODEL, cwd=suite.parent, env=variables)
    if done.returncode not in (0, 1):
        sys.exit(done.said)
    return latest(suite.parent), done.returncode == 1


def main() -> None:
    """Play the runs in real cells."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="leave the suite and its runs in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        problems = play((options.keep or Path(scratch)).resolve(), in_real_cells, options.seed)
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
