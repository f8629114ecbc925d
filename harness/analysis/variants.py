"""Says whether a variant helped, by comparing its cells with the base's cells of the same task and trial.

A task's trials, and its results on several models, tend to agree. So each task gives one number: the mean of its
paired differences. `scripts/simulate_variants.py` measures this rule: run it again after changing a number here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import ceil, fsum, sqrt
from statistics import fmean
from typing import NamedTuple

from harness.analysis.regressions.history import by_model
from harness.analysis.stats import widened
from harness.contract.results import COMPLETION, Better, Cell, ModelInfo, Run
from harness.contract.review import FlippedCase, PairedDifference, Unit, VariantComparison, VariantConclusion

BASE = "base"
STANDARD_ERRORS = 2.0  # a little over 1.96, so that the approximation stays within 5%
POWER_STANDARD_ERRORS = 0.84  # more that a true difference needs, to be found four times in five
MIN_DIFFERING_CASES = 6  # five cases all fall the same way by luck 1 time in 16
UNSEEN_CASES = 3  # the rule of three: what was never seen in n cases may still happen in 3 of n
SMALL_DIFFERENCE = 0.05  # five points of a rate, or that share of a cost or of the steps


class CellPair(NamedTuple):
    """Holds two measured cells that met the same values on the same model."""

    base: Cell
    variant: Cell


class Measure(NamedTuple):
    name: str
    unit: Unit
    better: Better
    read: Callable[[Cell], float | None]  # `None` where the cell does not give it


class MeanDifference(NamedTuple):
    mean: float
    low: float
    high: float


PASS_RATE = Measure("passRate", "rate", "higher", lambda cell: cell.status == "pass")
COST = Measure("meanCostUsd", "usd", "lower", lambda cell: cell.full_cost_usd)
STEPS = Measure("meanSteps", "steps", "lower", lambda cell: cell.steps)
MODEL_TIME = Measure("meanModelSeconds", "seconds", "lower", lambda cell: cell.model_seconds)


def compare_variants(run: Run) -> list[VariantComparison]:
    """Compare each variant with its base: over all models if there are several, on each model, then on each control.

    The intervals are widened for the number of comparisons, among those on one model and among those over several.
    """
    rates = [_rate_measure(name, better) for name, better in run.rates.items() if name != COMPLETION]
    measures = [PASS_RATE, *rates, COST, STEPS, MODEL_TIME]
    cells = by_model(run.cells)
    comparisons = []
    pairs_of_models = defaultdict(list)
    columns = list(_columns_to_compare(run))
    measured = {cell.model for cell in run.cells if cell.measured} - set(run.controls)
    on_one_model = sum(column.name in measured for _, _, column in columns)
    for row, base, column in columns:
        pairs = _pair_cells(cells[base.name], cells[column.name])
        if not pairs:
            continue
        variant, against = column.variant or BASE, base.variant or BASE
        comparisons.append(
            VariantComparison(
                variant=variant,
                against=against,
                rows=[row],
                control=column.control,
                differences=_differences(pairs, measures, 1 if column.control else on_one_model),
                flipped=list(_flipped_cases(pairs)),
            )
        )
        if not column.control:
            pairs_of_models[variant, against].append((row, pairs))
    over_several = sum(len(models) > 1 for models in pairs_of_models.values())
    for (variant, against), models in pairs_of_models.items():
        if len(models) > 1:
            rows = [row for row, _ in models]
            differences = _differences([pair for _, pairs in models for pair in pairs], measures, over_several)
            comparisons.append(VariantComparison(variant=variant, against=against, rows=rows, differences=differences))
    return sorted(comparisons, key=lambda comparison: (comparison.control, len(comparison.rows) == 1))


def _rate_measure(name: str, better: Better) -> Measure:
    return Measure(name, "rate", better, lambda cell: cell.score(name).value)


def columns_by_row(run: Run) -> dict[str, list[ModelInfo]]:
    """Return each row's columns, with its base first. With no base in the run, the first variant stands for it."""
    rows = defaultdict(list)
    for model in run.models:
        rows[model.row or model.name].append(model)
    return {row: sorted(columns, key=lambda column: column.variant is not None) for row, columns in rows.items()}


def _columns_to_compare(run: Run) -> Iterator[tuple[str, ModelInfo, ModelInfo]]:
    for row, (base, *others) in columns_by_row(run).items():
        for column in others:
            yield row, base, column


def _pair_cells(base_cells: list[Cell], variant_cells: list[Cell]) -> list[CellPair]:
    measured = {(cell.task, cell.trial): cell for cell in base_cells if cell.measured}
    pairs = []
    for cell in variant_cells:
        if cell.measured and (cell.task, cell.trial) in measured:
            pairs.append(CellPair(measured[cell.task, cell.trial], cell))
    return pairs


def _by_task(pairs: Sequence[CellPair]) -> dict[str, list[CellPair]]:
    tasks = defaultdict(list)
    for pair in pairs:
        tasks[pair.base.task].append(pair)
    return tasks


def _flipped_cases(pairs: Sequence[CellPair]) -> Iterator[FlippedCase]:
    for task, trials in _by_task(pairs).items():
        base_passed = sum(pair.base.status == "pass" for pair in trials)
        variant_passed = sum(pair.variant.status == "pass" for pair in trials)
        if base_passed == variant_passed:
            continue
        statuses = ("fail", "pass") if variant_passed > base_passed else ("pass", "fail")
        example = next(pair for pair in trials if (pair.base.status, pair.variant.status) == statuses)
        yield FlippedCase(
            task=task,
            trials=len(trials),
            base_passed=base_passed,
            variant_passed=variant_passed,
            base_cell=example.base.id,
            variant_cell=example.variant.id,
        )


def _differences(pairs: Sequence[CellPair], measures: Sequence[Measure], comparisons: int) -> list[PairedDifference]:
    """Compare the pairs on each measure that some pair gives on both sides."""
    differences = []
    for measure in measures:
        known = [pair for pair in pairs if None not in (measure.read(pair.base), measure.read(pair.variant))]
        if known:
            differences.append(_difference(known, measure, widened(STANDARD_ERRORS, comparisons)))
    return differences


def _difference(pairs: Sequence[CellPair], measure: Measure, z: float) -> PairedDifference:
    base_means, variant_means, changes = [], [], []
    for trials in _by_task(pairs).values():
        base_means.append(fmean(measure.read(pair.base) or 0 for pair in trials))
        variant_means.append(fmean(measure.read(pair.variant) or 0 for pair in trials))
        changes.append(round(variant_means[-1] - base_means[-1], 12))  # a rounding error is no difference
    is_rate = measure.unit == "rate"
    mean, low, high = mean_difference(changes, is_rate=is_rate, z=z)
    base, variant = fmean(base_means), fmean(variant_means)
    conclusion: VariantConclusion = "cannot tell"
    more_cases = detectable = None
    if low > 0 or high < 0:
        conclusion = "better" if (mean > 0) == (measure.better == "higher") else "worse"
    elif is_rate or any(changes):
        scale = 1 if is_rate else max(base, variant)
        more_cases, detectable = _cases_to_tell(changes, max(abs(mean), SMALL_DIFFERENCE * scale), z)
    return PairedDifference(
        measure=measure.name,
        unit=measure.unit,
        cases=len(changes),
        base=base,
        variant=variant,
        change=mean,
        low=low,
        high=high,
        verdict=conclusion,
        more_cases=more_cases,
        detectable=detectable,
        estimated=measure is COST and any(pair.base.cost_estimated or pair.variant.cost_estimated for pair in pairs),
    )


def mean_difference(changes: Sequence[float], *, is_rate: bool, z: float = STANDARD_ERRORS) -> MeanDifference:
    """Return the mean of one change for each case, with a 95% interval.

    If the two sides are equal, each change is as likely to be a gain as a loss, so the variance of their sum is the
    sum of their squares. For one trial a case, this is McNemar's test with its continuity correction.
    """
    total = fsum(changes)
    sizes = [abs(change) for change in changes if change]
    margin = z * sqrt(fsum(size**2 for size in sizes)) + min(sizes, default=0)
    if len(sizes) < MIN_DIFFERING_CASES:
        margin = max(margin, abs(total), UNSEEN_CASES if is_rate else 0)
    low, high = (total - margin) / len(changes), (total + margin) / len(changes)
    if is_rate:
        low, high = max(low, -1), min(high, 1)
    return MeanDifference(total / len(changes), low, high)


def _cases_to_tell(changes: Sequence[float], difference: float, z: float) -> tuple[int, float]:
    """Return how many more cases like these would show a difference of this size, and that size.

    If the run already had enough cases for it, the answer is for a smaller difference.
    """
    mean_square = fmean(change**2 for change in changes)
    smallest = min((abs(change) for change in changes if change), default=1)  # or else a whole case of a rate
    while True:
        variance = max(mean_square, difference * smallest)  # the cases must differ often enough to give that mean
        needed = ceil((z + POWER_STANDARD_ERRORS) ** 2 * variance / difference**2)
        if needed > len(changes):
            return int(float(f"{needed - len(changes):.2g}")), difference
        difference /= 2
