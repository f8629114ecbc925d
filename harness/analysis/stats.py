"""Counts passes, and says how far a count can be trusted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import comb, erfc, exp, fsum, lgamma, sqrt
from statistics import NormalDist
from typing import NamedTuple

from harness.contract.results import Cell

Z = 1.96  # 95% intervals
MAX_EXACT_LEADS = 100  # past this many, counting every outcome is slow and the normal curve is close


class Tally(NamedTuple):
    passed: int = 0
    missed: int = 0

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> "Tally":
        passes = [cell.status == "pass" for cell in cells if cell.measured]
        return cls(sum(passes), len(passes) - sum(passes))

    @property
    def measured(self) -> int:
        return self.passed + self.missed

    @property
    def rate(self) -> float | None:
        return self.passed / self.measured if self.measured else None

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.passed + other.passed, self.missed + other.missed)

    def __str__(self) -> str:
        return f"{self.passed} of {self.measured}"


def interval(tally: Tally) -> tuple[float, float]:
    """Return the 95% interval of a pass rate whose trials are independent, such as those of one task."""
    return wilson(tally.rate or 0, tally.measured)


def wilson(share: float, samples: float) -> tuple[float, float]:
    """Return Wilson's 95% interval, which does not shrink to nothing at 0% and 100%."""
    weight = samples + Z**2
    centre = (share * samples + Z**2 / 2) / weight
    half = Z * sqrt(samples * share * (1 - share) + Z**2 / 4) / weight
    return max(0.0, centre - half), min(1.0, centre + half)


def percentile(samples: Sequence[float], rank: int) -> float:
    """Return the smallest sample that at least `rank` percent of them do not exceed."""
    return sorted(samples)[(len(samples) * rank + 99) // 100 - 1]


def pass_hat_k(tasks: Iterable[Tally], k: int) -> float | None:
    """Return the chance that k trials of a task all pass, averaged over the tasks that have k."""
    chances = [comb(task.passed, k) / comb(task.measured, k) for task in tasks if task.measured >= k]
    return sum(chances) / len(chances) if chances else None


def chance_of_fall(before: Tally, now: Tally) -> float:
    """Return how often luck alone leaves `now` with so few of the passes: Fisher's exact test, one-sided.

    It works in logarithms, because exact binomial coefficients take minutes at thousands of trials.
    """
    passed, missed = before.passed + now.passed, before.missed + now.missed
    all_ways = log_comb(passed + missed, now.measured)
    fewest = max(0, now.measured - missed)
    chance = fsum(
        exp(log_comb(passed, passes) + log_comb(missed, now.measured - passes) - all_ways)
        for passes in range(fewest, now.passed + 1)
    )
    return float(f"{chance:.9g}")  # so that 1 in 20 is 0.05, and not a hair over a limit


def chance_of_lead(leads: Iterable[int]) -> float:
    """Return how often luck alone gives either side so large a total lead: the paired sign-flip test, two-sided.

    If the sides are equal, each lead is as likely to have gone the other way. With leads of 1, this is McNemar's test.
    """
    nonzero = [lead for lead in leads if lead]
    total = abs(sum(nonzero))
    if len(nonzero) > MAX_EXACT_LEADS:
        spread = sqrt(sum(lead**2 for lead in nonzero))
        continuity = min(map(abs, nonzero))  # totals come in steps, and the curve does not
        return erfc(max(total - continuity, 0) / spread / sqrt(2))
    ways = {0: 1}  # how many choices of signs give each total
    for lead in nonzero:
        next_ways: dict[int, int] = defaultdict(int)
        for so_far, count in ways.items():
            next_ways[so_far + lead] += count
            next_ways[so_far - lead] += count
        ways = next_ways
    as_large = sum(count for outcome, count in ways.items() if abs(outcome) >= total)
    return as_large / sum(ways.values())


def widened(z: float, comparisons: int) -> float:
    """Return the standard errors at which several intervals all hold as often as one does at `z` (Bonferroni)."""
    return z if comparisons <= 1 else -NormalDist().inv_cdf(NormalDist().cdf(-z) / comparisons)


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for their number by Holm's method, and return them in the same order."""
    corrected = [1.0] * len(p_values)
    highest = 0.0
    smallest_first = sorted(range(len(p_values)), key=lambda index: p_values[index])
    for place, index in enumerate(smallest_first):
        highest = max(highest, p_values[index] * (len(p_values) - place))
        corrected[index] = min(highest, 1.0)
    return corrected


def log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
