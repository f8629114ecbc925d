"""Measures the gate of `run --against`, by giving its own rule the cells of models whose pass rates are known.

Usage: python scripts/simulate_against.py [--runs 1000] [--seed 0]
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

from harness.analysis.against import Weighing
from harness.analysis.rules import Rules
from harness.contract.against import Comparison
from harness.contract.outcomes import RULES
from harness.contract.results import Cell, ModelInfo, Run

CASES = 100
USUAL = [0.9] * CASES


class Edit(NamedTuple):
    name: str
    before: Sequence[float]  # each case's chance of a pass
    after: Sequence[float]
    at_most: float = 1  # the share of runs in which the gate may fail
    at_least: float = 0
    trials: int = 1


PROMISED = [
    Edit("Harmless, at 90%", USUAL, USUAL, at_most=0.05),
    Edit("One case from always to never", [1, *USUAL[1:]], [0, *USUAL[1:]], at_least=0.95),
    Edit("All from 90% to 75%", USUAL, [0.75] * CASES, at_least=0.8),
]
OTHERS = [  # which get a quarter as many runs
    Edit("Harmless, at 50%", [0.5] * CASES, [0.5] * CASES),
    Edit("Harmless, 10 cases at 70%", [0.7] * 10, [0.7] * 10),
    Edit("Harmless, at 90%, 3 trials", USUAL, USUAL, trials=3),
    Edit("One case from 90% to never", USUAL, [0, *USUAL[1:]]),
    Edit("One case from always to 30%", [1, *USUAL[1:]], [0.3, *USUAL[1:]]),
    Edit("All from 90% to 80%", USUAL, [0.8] * CASES),
]


def simulate(edit: Edit, random: Random) -> tuple[Comparison, int]:
    """Return the comparison that a run ends with, and how many cells it took."""
    run = Run(id="simulated", trials=edit.trials, models=[ModelInfo(name="model")])
    made: Counter[int] = Counter()

    def run_both(case: int) -> None:
        made[case] += 1
        for before, chance in ((True, edit.before[case]), (False, edit.after[case])):
            cause, rerun = "passed" if random.random() < chance else "missed", before or made[case] > edit.trials
            fields = {"model": "model", "task": str(case), "trial": made[case], "rerun": rerun, "before": before}
            cell = Cell.model_validate({"id": "cell", "status": RULES[cause].status, "cause": cause, **fields})
            (run.reruns if rerun else run.cells).append(cell)

    wanted = [*range(len(edit.before))] * edit.trials
    while wanted:
        for case in wanted:
            run_both(case)
        weighing = Weighing(run, Rules())
        wanted = [int(rerun.task) for rerun in weighing.wanted()]
    return weighing.comparison(), len(run.all_cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options, missed = parser.parse_args(), 0
    print("| Edit | The gate fails | Cells: mean, most | One run of both | Target |\n|---|---|---|---|---|")
    for edit in PROMISED + OTHERS:
        random = Random(f"{options.seed}/{edit.name}")
        ends = [simulate(edit, random) for _ in range(options.runs if edit in PROMISED else options.runs // 4)]
        failed, cells = fmean(comparison.worse for comparison, _ in ends), [count for _, count in ends]
        once, target = 2 * len(edit.before) * edit.trials, ""
        if edit in PROMISED:
            is_met = edit.at_least <= failed <= edit.at_most
            target = f"at least {edit.at_least:.0%}" if edit.at_least else f"at most {edit.at_most:.0%}"
            if edit is PROMISED[0]:
                is_met, target = is_met and max(cells) <= 2 * once, f"{target}, in {2 * once} cells"
            target += ": met" if is_met else ": MISSED"
            missed += not is_met
        print(f"| {edit.name} | {failed:.1%} | {fmean(cells):.0f}, {max(cells)} | {once} | {target} |", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
