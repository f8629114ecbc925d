"""How far an experiment's rate can be trusted. Trials of one item tend to agree, so the item is the unit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import sqrt
from typing import NamedTuple

from harness.analysis.formatting import percent_within
from harness.analysis.stats import Z, wilson
from harness.contract.results import Cell, Score

MIN_ITEMS = 5  # for a verdict on a difference

Clusters = Mapping[str, Score]  # by item


def clusters(cells: Iterable[Cell], rate: str) -> dict[str, Score]:
    items: dict[str, Score] = defaultdict(Score)
    for cell in cells:
        if (score := cell.score(rate)).samples:
            items[cell.task] += score
    return dict(items)


def total(items: Clusters) -> Score:
    return sum(items.values(), Score())


def interval(items: Clusters) -> tuple[float, float]:
    """Wilson's 95% interval, on the number of independent samples that these are worth.

    The design effect is the variance between items over the binomial one. Near 0% and 100% the data cannot show it,
    so it is drawn towards its worst value, at which an item counts once.
    """
    whole = total(items)
    share = whole.hits / whole.samples
    worst = sum(item.samples**2 for item in items.values()) / whole.samples
    between = sum((item.hits - share * item.samples) ** 2 for item in items.values())
    between *= len(items) / max(len(items) - 1, 1)
    effect = (between + worst) / (whole.samples * share * (1 - share) + 1) if len(items) > 1 else worst
    return wilson(share, whole.samples / min(max(effect, 1), worst))


def worded(items: Clusters) -> str:
    if not items:
        return "no samples"
    whole = total(items)
    return f"{percent_within(whole.value, interval(items))}, {whole.hits:,} of {whole.samples:,}"


class Difference(NamedTuple):
    change: float
    noise: float | None  # half the 95% interval; `None` with too few items


def difference(before: Clusters, after: Clusters) -> Difference:
    """A paired t-test over the same items, never surer than it would be of independent samples."""
    old, new, count = total(before), total(after), len(before)
    old_share, new_share = old.hits / old.samples, new.hits / new.samples
    if count < MIN_ITEMS:
        return Difference(new_share - old_share, None)
    paired = sum(
        (
            (after[name].hits - new_share * after[name].samples) / new.samples
            - (before[name].hits - old_share * before[name].samples) / old.samples
        )
        ** 2
        for name in before
    )
    pooled = (old.hits + new.hits) / (old.samples + new.samples)
    independent = pooled * (1 - pooled) * (1 / old.samples + 1 / new.samples)
    noise = max(_student(count - 1) * sqrt(paired * count / (count - 1)), Z * sqrt(independent))
    return Difference(new_share - old_share, noise)


def _student(freedom: int) -> float:
    """The 97.5th percentile of t, by Fisher's series: within 0.01 from 4 degrees of freedom."""
    return Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
