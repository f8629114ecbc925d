"""Says how far a rate can be trusted. Trials of one item tend to agree, so the item is the unit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from harness.analysis.formatting import percent_within
from harness.analysis.stats import Tally, Z, widened, wilson
from harness.contract.results import Cell, Score

MIN_ITEMS = 5  # for a conclusion on a difference

ItemScores = Mapping[str, Score]  # by the item's id


def item_scores(cells: Iterable[Cell], rate: str) -> dict[str, Score]:
    """Add up one rate over each item's trials. An item with no samples is left out."""
    items: dict[str, Score] = defaultdict(Score)
    for cell in cells:
        score = cell.score(rate)
        if score.samples:
            items[cell.task] += score
    return dict(items)


def total(items: ItemScores) -> Score:
    return sum(items.values(), Score())


def interval(items: ItemScores) -> tuple[float, float]:
    """Return Wilson's 95% interval, on the number of independent samples that these are worth."""
    whole = total(items)
    return wilson(whole.hits / whole.samples, effective_samples(items))


def effective_samples(items: ItemScores) -> float:
    """Return the number of samples over the design effect.

    The design effect is the variance between items over the binomial one. Near 0% and 100% the data cannot show it,
    so it is drawn towards its worst value, at which an item counts once.
    """
    whole = total(items)
    share = whole.hits / whole.samples
    worst = sum(item.samples**2 for item in items.values()) / whole.samples
    effect = worst
    if len(items) > 1:
        between = sum((item.hits - share * item.samples) ** 2 for item in items.values())
        between *= len(items) / (len(items) - 1)
        effect = (between + worst) / (whole.samples * share * (1 - share) + 1)
    return whole.samples / min(max(effect, 1), worst)


def pass_interval(cells: Iterable[Cell]) -> tuple[float, float]:
    """Return the 95% interval of a pass rate, with each task's trials as one cluster. Some cell must be measured."""
    trials = defaultdict(list)
    for cell in cells:
        if cell.measured:
            trials[cell.task].append(cell)
    return tallies_interval({task: Tally.of(measured) for task, measured in trials.items()})


def tallies_interval(tasks: Mapping[str, Tally]) -> tuple[float, float]:
    """Return the same interval from each task's count. Every task must have a measured trial."""
    if all(tally.measured == 1 for tally in tasks.values()):  # the same answer, and far sooner for a large table
        return wilson(sum(tally.passed for tally in tasks.values()) / len(tasks), len(tasks))
    return interval({task: Score(hits=tally.passed, samples=tally.measured) for task, tally in tasks.items()})


def describe(items: ItemScores) -> str:
    """Write a rate with its interval and its count, as in "90% (60-98%), 63 of 70"."""
    if not items:
        return "no samples"
    whole = total(items)
    return f"{percent_within(whole.value, interval(items))}, {whole.hits:,} of {whole.samples:,}"


class RateDifference(NamedTuple):
    change: float
    noise: float | None  # half the 95% interval; `None` with too few items


def difference(before: ItemScores, after: ItemScores, comparisons: int = 1) -> RateDifference:
    """Compare two runs of the same items by a paired t-test, never surer than it would be of independent samples."""
    old, new, count = total(before), total(after), len(before)
    old_share, new_share = old.hits / old.samples, new.hits / new.samples
    if count < MIN_ITEMS:
        return RateDifference(new_share - old_share, None)
    paired_variance = 0.0
    for name in before:
        old_residual = (before[name].hits - old_share * before[name].samples) / old.samples
        new_residual = (after[name].hits - new_share * after[name].samples) / new.samples
        paired_variance += (new_residual - old_residual) ** 2
    paired_variance *= count / (count - 1)
    pooled = (old.hits + new.hits) / (old.samples + new.samples)
    independent_variance = pooled * (1 - pooled) * (1 / old.samples + 1 / new.samples)
    z = widened(Z, comparisons)
    noise = max(_student(z, count - 1) * sqrt(paired_variance), z * sqrt(independent_variance))
    return RateDifference(new_share - old_share, noise)


def mean_interval(items: Sequence[float]) -> tuple[float, float] | None:
    """Return Student's 95% interval for the mean of costs or times, or `None` with too few items."""
    if len(items) < MIN_ITEMS:
        return None
    mean, noise = fmean(items), _student(Z, len(items) - 1) * stdev(items) / sqrt(len(items))
    return max(mean - noise, 0), mean + noise


def _student(z: float, freedom: int) -> float:
    """Return the t at the same percentile as `z`, by Fisher's series: within 3% for z up to 3, from 4 degrees."""
    terms = z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return sum(term / freedom**power for power, term in enumerate(terms))
