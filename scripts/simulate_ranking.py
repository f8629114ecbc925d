"""Measures the ranking and the pass rate's interval: seeded runs of coin-flip cells, through the product's own code."""

import argparse
import random
from functools import cache
from itertools import product
from typing import NamedTuple

from harness.analysis.ranking import compare_models
from harness.analysis.rates import pass_interval
from harness.contract.outcomes import Status
from harness.contract.results import Cell, ModelInfo, Run


class Scenario(NamedTuple):
    """Describes the runs to draw."""

    rates: tuple[float, ...]  # one for each model
    tasks: int
    trials: int = 1
    # With `uneven`, each model draws its own chance for each task, mostly near 0 or 1, so a task's trials agree.
    # That is the hard setting: equal models then differ on many tasks.
    uneven: bool = False
    errors: float = 0  # the share of the first model's cells that measure nothing


@cache  # making cells would take most of the time
def _cell(model: int, task: int, trial: int, status: Status) -> Cell:
    return Cell(id="cell", model=str(model), task=str(task), trial=trial, status=status)


def draw_run(scenario: Scenario, draw: random.Random) -> Run:
    """Make one run."""
    cells = []
    for (model, rate), task in product(enumerate(scenario.rates), range(scenario.tasks)):
        chance = draw.betavariate(rate / 2, (1 - rate) / 2) if scenario.uneven else rate
        for trial in range(1, scenario.trials + 1):
            status: Status = "pass" if draw.random() < chance else "fail"
            if model == 0 and draw.random() < scenario.errors:
                status = "error"
            cells.append(_cell(model, task, trial, status))
    models = [ModelInfo(name=str(model)) for model in range(len(scenario.rates))]
    return Run(id="simulated", trials=scenario.trials, models=models, cells=cells)


def share_ordered(scenario: Scenario, runs: int, seed: int = 0) -> float:
    """Return the share of runs in which any pair of models was ordered."""
    draw = random.Random(f"{seed}/{scenario}")
    ordered = 0
    for _ in range(runs):
        ordered += any(pair.order for pair in compare_models(draw_run(scenario, draw)))
    return ordered / runs


def share_covered(scenario: Scenario, runs: int, seed: int = 0) -> float:
    """Return the share of runs of one model in which its interval held its true rate."""
    draw = random.Random(f"{seed}/{scenario}")
    covered = 0
    for _ in range(runs):
        low, high = pass_interval(draw_run(scenario, draw).cells)
        covered += low <= scenario.rates[0] <= high
    return covered / runs


def main() -> None:
    """Print how often equal models are ordered, a true gap is found, and an interval holds the true rate."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=2000, help="for each line")
    options = parser.parse_args()
    trial_settings = [(1, False), (5, False), (5, True)]
    print("Equal models are ordered")
    for models, tasks, (trials, uneven) in product((2, 5), (11, 30, 100), trial_settings):
        scenario = Scenario((0.7,) * models, tasks, trials, uneven, errors=0.1)
        print(f"  {scenario}: {share_ordered(scenario, options.runs, options.seed):.1%}", flush=True)
    print("A true gap is found")
    for rate, (tasks, trials) in product((0.5, 0.7, 0.8), ((11, 1), (30, 1), (30, 3), (100, 1))):
        scenario = Scenario((rate, 0.9), tasks, trials)
        print(f"  {scenario}: {share_ordered(scenario, options.runs, options.seed):.0%}", flush=True)
    print("The interval holds the true rate")
    for rate, tasks, (trials, uneven) in product((0.5, 0.9), (3, 11, 100), trial_settings):
        scenario = Scenario((rate,), tasks, trials, uneven)
        print(f"  {scenario}: {share_covered(scenario, options.runs, options.seed):.1%}", flush=True)


if __name__ == "__main__":
    main()
