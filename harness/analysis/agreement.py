"""Measures a judge against a person's labels, and corrects a rate for the judge's mistakes."""

from collections import Counter
from collections.abc import Iterable
from math import sqrt
from typing import NamedTuple

from harness.analysis.stats import Tally, Z, chance_of_fall, wilson

ENOUGH = 10  # labels of each kind. With fewer, even a judge that got them all right may be wrong one time in four.
LUCK = 0.05


class Figure(NamedTuple):
    value: float
    interval: tuple[float, float]


class Agreement(NamedTuple):
    """Counts what the judge passed and missed, among the answers that a person called good and bad."""

    good: Tally
    bad: Tally
    distinct: float = 1  # the share of labels that repeat no other. A repeat makes no interval narrower.

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]], distinct: float = 1) -> "Agreement":
        """Count pairs of the person's label and the judge's verdict."""
        count = Counter(pairs)
        good, bad = (Tally(count[label, True], count[label, False]) for label in (True, False))
        return cls(good, bad, distinct)

    @property
    def labels(self) -> int:
        return self.good.measured + self.bad.measured

    @property
    def sensitivity(self) -> Figure | None:
        return self._share(self.good.passed, self.good.measured)

    @property
    def specificity(self) -> Figure | None:
        return self._share(self.bad.missed, self.bad.measured)

    @property
    def kappa(self) -> Figure | None:
        """Return Cohen's kappa. Its interval is that of the agreement, rescaled, and so is wide even with no error."""
        agreed = self._share(self.good.passed + self.bad.missed, self.labels)
        if not (agreed and self.good.measured and self.bad.measured):
            return None
        good, passed = self.good.measured / self.labels, (self.good.passed + self.bad.passed) / self.labels
        chance = good * passed + (1 - good) * (1 - passed)
        kappa, low, high = (max(-1.0, (share - chance) / (1 - chance)) for share in (agreed.value, *agreed.interval))
        return Figure(kappa, (low, high))

    @property
    def too_few(self) -> bool:
        return min(self.good.measured, self.bad.measured) * self.distinct < ENOUGH

    @property
    def no_better_than_chance(self) -> bool:
        """Whether it passes bad answers as often as good ones, or enough labels fail to show that it does not."""
        if self.good.rate is None or self.bad.rate is None:
            return False
        return self.good.rate <= self.bad.rate or (not self.too_few and chance_of_fall(self.good, self.bad) > LUCK)

    def _share(self, hits: int, samples: int) -> Figure | None:
        return Figure(hits / samples, wilson(hits / samples, samples * self.distinct)) if samples else None


class Correction(NamedTuple):
    rate: float
    centre: float  # of its interval
    error: float  # the standard error


def corrected(share: float, samples: float, agreement: Agreement) -> Correction | None:
    """Estimate the true rate behind the share that a judge passed, or return `None` if its verdicts say nothing.

    The rate is Rogan and Gladen's. The interval is that of Lee and others (arXiv 2511.21140), except that its centre
    stays between 0 and 1, so that it never shrinks to nothing at either end.
    """
    good, bad = agreement.good, agreement.bad
    if good.rate is None or bad.rate is None or agreement.no_better_than_chance:
        return None
    sensitivity, specificity = (good.passed + 1) / (good.measured + 2), (bad.missed + 1) / (bad.measured + 2)
    skill = sensitivity + specificity - 1
    if skill <= 0:
        return None
    good_variance = sensitivity * (1 - sensitivity) / (good.measured + 2)
    bad_variance = specificity * (1 - specificity) / (bad.measured + 2)
    passed = (samples * share + Z**2 / 2) / (samples + Z**2)
    rate = (passed + specificity - 1) / skill
    centre = rate + 2 * Z**2 * (rate * good_variance - (1 - rate) * bad_variance)
    variance = passed * (1 - passed) / (samples + Z**2) + (1 - rate) ** 2 * bad_variance + rate**2 * good_variance
    return Correction(clipped((share - bad.rate) / (good.rate - bad.rate)), clipped(centre), sqrt(variance) / skill)


def clipped(share: float) -> float:
    return min(max(share, 0.0), 1.0)
