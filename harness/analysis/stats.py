"""Counts passes, and says how far a count can be trusted."""

from collections.abc import Iterable
from math import comb, exp, fsum, lgamma, sqrt
from typing import NamedTuple

from harness.contract.results import Cell

Z = 1.96  # 95% intervals


class Tally(NamedTuple):
    """Counts the passes and the misses among some measured cells."""

    passed: int = 0
    missed: int = 0

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> "Tally":
        """Count the cells that were measured."""
        passes = [cell.status == "pass" for cell in cells if cell.measured]
        return cls(sum(passes), len(passes) - sum(passes))

    @property
    def measured(self) -> int:
        """Count the passes and the misses together."""
        return self.passed + self.missed

    @property
    def rate(self) -> float | None:
        """Return the share that passed, or `None` if nothing was measured."""
        return self.passed / self.measured if self.measured else None

    def __str__(self) -> str:
        return f"{self.passed} of {self.measured}"


def interval(tally: Tally) -> tuple[float, float]:
    """Return the 95% interval of a pass rate."""
    return wilson(tally.rate or 0, tally.measured)


def wilson(share: float, samples: float) -> tuple[float, float]:
    """Return Wilson's 95% interval, which does not shrink to nothing at 0% and 100%."""
    weight = samples + Z**2
    centre = (share * samples + Z**2 / 2) / weight
    half = Z * sqrt(samples * share * (1 - share) + Z**2 / 4) / weight
    return max(0.0, centre - half), min(1.0, centre + half)


def pass_hat_k(tasks: Iterable[Tally], k: int) -> float | None:
    """Return the chance that k trials of a task all pass, averaged over the tasks that have k."""
    chances = [comb(task.passed, k) / comb(task.measured, k) for task in tasks if task.measured >= k]
    return sum(chances) / len(chances) if chances else None


def chance_of_fall(before: Tally, now: Tally) -> float:
    """Return how often luck alone leaves `now` with so few of the passes: Fisher's exact test, one-sided.

    It works in logarithms, because exact binomial coefficients take minutes at thousands of trials.
    """
    passed, missed = before.passed + now.passed, before.missed + now.missed
    all_ways = _log_comb(passed + missed, now.measured)
    fewest = max(0, now.measured - missed)
    chance = fsum(
        exp(_log_comb(passed, passes) + _log_comb(missed, now.measured - passes) - all_ways)
        for passes in range(fewest, now.passed + 1)
    )
    return float(f"{chance:.9g}")  # so that 1 in 20 is 0.05, and not a hair over a limit


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
