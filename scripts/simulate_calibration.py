"""Measures how often a corrected pass rate's interval holds the truth: seeded runs, through the product's own code."""

import argparse
import random
from functools import cache
from itertools import product
from typing import NamedTuple

from harness.analysis.agreement import Agreement
from harness.analysis.calibration import Calibration, Label, corrected_rates
from harness.analysis.rates import pass_interval
from harness.contract.results import Cell, CheckResult, Run

SENSITIVITY, SPECIFICITY = 0.83, 0.87  # GPT-4's, against people's labels of 1,489 answers


class Scenario(NamedTuple):
    rate: float  # the true share of cells that pass
    labels: int  # answers, drawn from the same run
    tasks: int = 500
    trials: int = 1  # with several, a task's trials mostly agree, and the judge errs alike on them
    by_code: float = 0  # the share of bad answers that a check by code fails, so that the judge never sees them
    rubrics: int = 1  # with several, a bad answer misses the first


class Coverage(NamedTuple):
    given: float  # the share of runs that have a corrected rate
    covered: float  # the share of those whose interval holds the true rate
    width: float
    uncorrected: float  # the share of runs in which the judge's own rate's interval does


@cache  # making cells would take most of the time
def _cell(task: int, verdicts: tuple[bool, ...]) -> Cell:
    checks = [CheckResult(name="rubric", passed=passed, rubric=str(number)) for number, passed in enumerate(verdicts)]
    status = "pass" if verdicts and all(verdicts) else "fail"
    return Cell.model_validate(
        {"id": "c", "model": "m", "task": str(task), "trial": 1, "status": status, "checks": checks}
    )


def draw_run(scenario: Scenario, draw: random.Random) -> tuple[Run, Calibration]:
    cells, judged = [], []
    for task in range(scenario.tasks):
        chance = draw.betavariate(scenario.rate / 2, (1 - scenario.rate) / 2) if scenario.trials > 1 else scenario.rate
        luck = [draw.random() for _ in range(scenario.rubrics)]
        for trial in range(scenario.trials):
            truths = (draw.random() < chance, *[True] * (scenario.rubrics - 1))
            verdicts = tuple(
                roll < SENSITIVITY if truth else roll > SPECIFICITY for truth, roll in zip(truths, luck, strict=True)
            )
            if not truths[0] and draw.random() < scenario.by_code:
                cells.append(_cell(task, ()))
            else:
                cells.append(_cell(task, verdicts))
                judged.append((trial, task, truths, verdicts))
    labels = [  # one answer of each task before a second of any, as `export labels` draws them
        Label(rubric=str(rubric), answer=f"{task}.{trial}", person=truths[rubric], judge=verdicts[rubric])
        for trial, task, truths, verdicts in sorted(judged)[: scenario.labels]
        for rubric in range(scenario.rubrics)
    ]
    return Run(id="simulated", cells=cells), Calibration(judge="simulated", labels=labels)


def coverage(scenario: Scenario, runs: int, seed: int = 0) -> Coverage:
    draw, intervals, uncorrected = random.Random(f"{seed}/{scenario}"), [], 0
    for _ in range(runs):
        run, calibration = draw_run(scenario, draw)
        low, high = pass_interval(run.cells)
        uncorrected += low <= scenario.rate <= high
        if not (rate := corrected_rates(run, calibration)["m"]).problem:
            intervals.append(rate.interval)
    covered = sum(low <= scenario.rate <= high for low, high in intervals) / len(intervals)
    width = sum(high - low for low, high in intervals) / len(intervals)
    return Coverage(len(intervals) / runs, covered, width, uncorrected / runs)


def kappa_coverage(rate: float, labels: int, runs: int, seed: int = 0) -> float:
    """Return how often kappa's interval holds the judge's true kappa."""
    pairs = list(product((True, False), repeat=2))
    weights = [rate * SENSITIVITY, rate * (1 - SENSITIVITY), (1 - rate) * (1 - SPECIFICITY), (1 - rate) * SPECIFICITY]
    passed = weights[0] + weights[2]
    chance = rate * passed + (1 - rate) * (1 - passed)
    truth, draw = (weights[0] + weights[3] - chance) / (1 - chance), random.Random(seed)
    kappas = [Agreement.of((a, b) for a, b in draw.choices(pairs, weights, k=labels)).kappa for _ in range(runs)]
    held = [kappa.interval[0] <= truth <= kappa.interval[1] for kappa in kappas if kappa]
    return sum(held) / len(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=1000, help="for each line")
    options = parser.parse_args()
    kinds = {
        "500 tasks": Scenario(0, 0),
        "100 tasks, all labelled at most": Scenario(0, 0, tasks=100),
        "40 tasks, 5 trials": Scenario(0, 0, tasks=40, trials=5),
        "200 tasks, code fails half of the bad": Scenario(0, 0, tasks=200, by_code=0.5),
        "200 tasks, 2 rubrics": Scenario(0, 0, tasks=200, rubrics=2),
    }
    for (name, kind), rate, labels in product(kinds.items(), (0.55, 0.9), (30, 100)):
        found = coverage(kind._replace(rate=rate, labels=labels), options.runs, options.seed)
        print(
            f"{name}, true rate {rate:.0%}, {labels} labels: given {found.given:.1%}, covers {found.covered:.1%}, "
            f"{found.width * 100:.0f} points wide. Uncorrected: covers {found.uncorrected:.1%}",
            flush=True,
        )
    for rate, labels in product((0.55, 0.9), (30, 100)):
        held = kappa_coverage(rate, labels, options.runs, options.seed)
        print(f"Kappa, true rate {rate:.0%}, {labels} labels: covers {held:.1%}")


if __name__ == "__main__":
    main()
