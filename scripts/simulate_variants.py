"""Measures the verdict on variants: seeded runs of coin-flip cells, through the product's own comparison."""

import argparse
import random
from collections import Counter
from itertools import product
from typing import NamedTuple

from harness.analysis.variants import compare_variants
from harness.contract.outcomes import Status
from harness.contract.results import Cell, ModelInfo, Run


class Scenario(NamedTuple):
    """Describes the runs to draw."""

    cases: int
    trials: int
    base_rate: float
    variant_rate: float
    # With `uneven`, each side draws its own chance for each case, mostly near 0 or 1, so a case's trials agree.
    # That is the hard setting: the sides are equal on average, and unequal on many cases.
    uneven: bool = False


def draw_run(scenario: Scenario, draw: random.Random) -> Run:
    """Make one run of a model and its variant. Steps and costs are skewed, and alike on both sides."""
    cells = []
    for case in range(scenario.cases):
        usual_steps = draw.lognormvariate(1, 0.7)
        for name, rate in (("m", scenario.base_rate), ("m+v", scenario.variant_rate)):
            chance = draw.betavariate(rate / 2, (1 - rate) / 2) if scenario.uneven else rate
            for trial in range(1, scenario.trials + 1):
                status: Status = "pass" if draw.random() < chance else "fail"
                steps = usual_steps * draw.lognormvariate(0, 0.4)
                figures = {"status": status, "steps": round(steps), "cost_usd": steps**2 / 1000}
                cells.append(Cell(id="cell", model=name, task=str(case), trial=trial, **figures))
    models = [ModelInfo(name="m"), ModelInfo(name="m+v", row="m", variant="v")]
    return Run(id="simulated", trials=scenario.trials, models=models, cells=cells)


def share_called_different(scenario: Scenario, runs: int, seed: int = 0) -> dict[str, float]:
    """Return, for each measure, the share of runs whose verdict was better or worse."""
    draw = random.Random(f"{seed}/{scenario}")
    called: Counter[str] = Counter()
    for _ in range(runs):
        [comparison] = compare_variants(draw_run(scenario, draw))
        for difference in comparison.differences:
            called[difference.measure] += difference.verdict != "cannot tell"
    return {measure: times / runs for measure, times in called.items()}


def main() -> None:
    """Print how often equal variants are called different, and how often a true gain is found."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=1000, help="for each line; the power gets a quarter as many")
    options = parser.parse_args()
    print("Equal variants called different")
    trial_settings = [(1, False), (3, False), (3, True)]
    small_suites = product((5, 10, 30), trial_settings, (0.5, 0.9))
    large_suites = [(100, (1, False), 0.5), (100, (3, False), 0.5)]
    for cases, (trials, uneven), rate in [*small_suites, *large_suites]:
        shares = share_called_different(Scenario(cases, trials, rate, rate, uneven), options.runs, options.seed)
        figures = ", ".join(f"{measure} {share:.1%}" for measure, share in shares.items())
        print(f"  {cases} cases x {trials} at {rate:.0%}{', uneven' if uneven else ''}: {figures}", flush=True)
    print("A true gain in pass rate is found")
    for before, (cases, trials) in product((0.5, 0.7, 0.8), ((10, 1), (30, 1), (30, 3), (100, 1))):
        shares = share_called_different(Scenario(cases, trials, before, 0.9), options.runs // 4, options.seed)
        print(f"  {before:.0%} to 90%, {cases} cases x {trials}: {shares['passRate']:.0%}", flush=True)


if __name__ == "__main__":
    main()
