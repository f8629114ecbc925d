"""Measures the confirmation rule: seeded nights of coin-flip cells, through `wanted_reruns` and `review`."""

import argparse
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.analysis.reruns import wanted_reruns
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.outcomes import Status
from harness.contract.results import Cell, Run

PAIRS = 110
SETTLED = 14  # nights of history


@dataclass
class Night:
    """Counts what one night reported."""

    alarms: int  # pairs that fail the gate, those still standing from an earlier night included
    reruns: int
    new_misses: int  # what a plain comparison with the night before would report


class Nightly:
    """Makes one run after another, each with the last as its baseline."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)
        self._nights = 0
        self._last: Run | None = None

    def night(self, rates: Sequence[float], trials: int = 1) -> Night:
        """Make one run, where task i passes with chance `rates[i]`."""

        def cell(task: str, trial: int) -> Cell:
            passed = self._random.random() < rates[int(task)]
            status: Status = "pass" if passed else "fail"
            return Cell(id=f"m.{task}.{trial}", model="m", task=task, trial=trial, status=status, rerun=trial > trials)

        self._nights += 1
        cells = [cell(str(task), trial + 1) for task in range(len(rates)) for trial in range(trials)]
        run = Run(id=f"night-{self._nights}", trials=trials, cells=cells)
        trial = trials
        while wanted := wanted_reruns(run, self._last):
            trial += 1
            run.reruns += [cell(rerun.task, trial) for rerun in wanted]
        run.review = review(run, self._last, Rules())
        passed = {cell.id for cell in self._last.cells if cell.status == "pass"} if self._last else set()
        self._last = run
        return Night(
            alarms=sum(finding.kind == "regression" for finding in run.review.findings),
            reruns=len(run.reruns),
            new_misses=sum(cell.status == "fail" and cell.id in passed for cell in cells),
        )


def evenly(low: float, high: float) -> list[float]:
    """Spread the pairs' pass rates evenly over a range."""
    return [low + (high - low) * index / (PAIRS - 1) for index in range(PAIRS)]


def quiet_nights(rates: Sequence[float], nights: int, seed: str, trials: int = 1) -> list[Night]:
    """Play nights on which nothing changes, so that every alarm is false."""
    nightly = Nightly(seed)
    return [nightly.night(rates, trials) for _ in range(nights)]


def caught(before: float, after: float, history: int, seeds: Sequence[str], trials: int = 1) -> float:
    """Return the share of falls that are confirmed on their first night, after `history` runs of `trials` trials."""
    shares = []
    for seed in seeds:
        nightly = Nightly(seed)
        for _ in range(history):
            nightly.night([before] * PAIRS, trials)
        shares.append(nightly.night([after] * PAIRS).alarms / PAIRS)
    return fmean(shares)


def describe(nights: Sequence[Night], trials: int = 1) -> str:
    """Write the means of some nights."""
    extra = fmean(night.reruns for night in nights)
    return (
        f"{fmean(night.alarms for night in nights):.3f} false alarms a night, "
        f"{extra:.1f} extra cells ({extra / PAIRS / trials:.0%}); "
        f"a plain comparison gives {fmean(night.new_misses for night in nights):.1f}"
    )


def main() -> None:
    """Print the figures that docs/regressions.md gives."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nights", type=int, default=2000, help="settled nights for each mix of pass rates")
    parser.add_argument("--starts", type=int, default=200, help="fresh starts, for the first five nights")
    options = parser.parse_args()
    seeds = [f"{options.seed}/{start}" for start in range(options.starts)]
    for name, rates in {"90%": evenly(0.9, 0.9), "30% to 100%": evenly(0.3, 1)}.items():
        print(f"{PAIRS} cells at {name}")
        print("  settled:", describe(quiet_nights(rates, SETTLED + options.nights, seeds[0])[SETTLED:]))
        starts = [quiet_nights(rates, 5, seed) for seed in seeds]
        for night in range(5):
            print(f"  night {night + 1}:", describe([start[night] for start in starts]))
        nights = quiet_nights(rates, SETTLED + options.nights // 4, seeds[0], trials=5)[SETTLED:]
        print("  settled, five trials every night:", describe(nights, trials=5))
    print("Falls confirmed on their first night")
    for history in (1, 2, 3, 4, 5, 7, SETTLED):
        print(f"  95% to 0 after {history} nights: {caught(0.95, 0, history, seeds[:20]):.1%}")
    print(f"  95% to 0 after one run of five trials: {caught(0.95, 0, 1, seeds[:20], trials=5):.1%}")
    for before, after in ((0.95, 0.2), (0.95, 0.5), (0.7, 0), (0.5, 0)):
        print(f"  {before:.0%} to {after:.0%} after {SETTLED} nights: {caught(before, after, SETTLED, seeds[:20]):.1%}")


if __name__ == "__main__":
    main()
