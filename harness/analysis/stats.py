"""Counting passes, and how far a count can be trusted."""

from collections.abc import Iterable
from math import comb, sqrt
from typing import NamedTuple

from harness.contract.results import Cell

Z = 1.96  # 95% intervals


class Tally(NamedTuple):
    passed: int = 0
    missed: int = 0

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> "Tally":
        statuses = [cell.status for cell in cells]
        return cls(statuses.count("pass"), statuses.count("fail"))

    @property
    def measured(self) -> int:
        return self.passed + self.missed

    @property
    def rate(self) -> float | None:
        return self.passed / self.measured if self.measured else None

    def __str__(self) -> str:
        return f"{self.passed} of {self.measured}"


def interval(tally: Tally) -> tuple[float, float]:
    return wilson(tally.rate or 0, tally.measured)


def wilson(share: float, samples: float) -> tuple[float, float]:
    """Wilson's interval, which stays honest at 0% and 100%."""
    weight = samples + Z**2
    centre = (share * samples + Z**2 / 2) / weight
    half = Z * sqrt(samples * share * (1 - share) + Z**2 / 4) / weight
    return max(0.0, centre - half), min(1.0, centre + half)


def pass_hat_k(tasks: Iterable[Tally], k: int) -> float | None:
    """The chance that k trials of a task all pass, averaged over the tasks that have k."""
    chances = [comb(task.passed, k) / comb(task.measured, k) for task in tasks if task.measured >= k]
    return sum(chances) / len(chances) if chances else None


def chance_of_fall(before: Tally, now: Tally) -> float:
    """Fisher's exact test, one-sided: how often luck alone leaves `now` with so few of the passes."""
    passed, missed = before.passed + now.passed, before.missed + now.missed
    ways = sum(comb(passed, few) * comb(missed, now.measured - few) for few in range(now.passed + 1))
    return ways / comb(passed + missed, now.measured)
