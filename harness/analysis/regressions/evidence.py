"""Weighs passes and misses as evidence that a pass rate fell, or that it came back.

Evidence is a likelihood ratio: how many times likelier the results are with the change than without it. Unlike a
p-value, it may be looked at again after every rerun.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import exp, fsum, log

from harness.analysis.stats import Tally, log_comb

# The falls that are looked for, as what they multiply the odds of a miss by: from 90%, to 75%, to 38% and to 0.4%.
SIZES = (3, 15, 2000)
CACHED = 1 << 15  # pairs of counts: few differ, however many pairs there are
MAX_LOG = 600.0  # `exp` overflows soon after this

LogRatios = tuple[float, ...]  # the logarithm of one likelihood ratio for each of `SIZES`


@lru_cache(maxsize=CACHED)
def log_ratios(before: Tally, after: Tally) -> LogRatios:
    """Weigh how the misses are split between two periods, for a fall of each size against no fall.

    It takes the number of misses as given, as Fisher's exact test does, so it needs no guess at the true pass rate.
    """
    passed, missed = before.passed + after.passed, before.missed + after.missed
    all_ways = log_comb(passed + missed, after.measured)
    log_chances = {}  # of each number of misses that luck could have left in the later period
    for misses in range(max(0, after.measured - passed), min(missed, after.measured) + 1):
        log_chances[misses] = log_comb(missed, misses) + log_comb(passed, after.measured - misses) - all_ways
    ratios = []
    for size in SIZES:
        tilted = [chance + (misses - after.missed) * log(size) for misses, chance in log_chances.items()]
        ratios.append(-_log_sum(tilted))
    return tuple(ratios)


def log_mean(ratios: Sequence[float]) -> float:
    """Return the logarithm of the evidence for a fall of any of the sizes, which is their mean."""
    return _log_sum(ratios) - log(len(ratios))


def from_log(logarithm: float) -> float:
    return exp(min(logarithm, MAX_LOG))


@lru_cache(maxsize=CACHED)
def evidence_of_fall(before: Tally, after: Tally) -> float:
    """Return how many times likelier the two counts are if the pass rate fell between them."""
    return from_log(log_mean(log_ratios(before, after)))


def evidence_of_recovery(results: Tally, well: float, fallen: float) -> float:
    """Return how many times likelier `results` are at the old pass rate than at the fallen one."""
    return from_log(results.passed * log(well / fallen) + results.missed * log((1 - well) / (1 - fallen)))


def smoothed(passed: float, measured: int) -> float:
    """Estimate a pass rate that is never quite 0 or 1, so that no one result can settle a question."""
    return (passed + 0.5) / (measured + 1)


def _log_sum(logarithms: Sequence[float]) -> float:
    largest = max(logarithms)
    return largest + log(fsum(exp(logarithm - largest) for logarithm in logarithms))
