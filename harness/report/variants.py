"""Writes the comparison of a variant with its base, in the words that every report uses."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.analysis.formatting import percent, plural, usd
from harness.analysis.variants import COST, MODEL_TIME, PASS_RATE, STEPS
from harness.contract.review import FlippedCase, PairedDifference, Unit, VariantComparison

_MEASURE_NAMES = {PASS_RATE.name: "Pass rate", COST.name: "Cost a cell", STEPS.name: "Steps a cell"}
_MEASURE_NAMES[MODEL_TIME.name] = "Model time a cell"
_UNIT_NAMES = {"rate": " points", "usd": "", "steps": " steps", "seconds": "s"}
_TONES = {"better": "pass", "worse": "fail", "cannot tell": "mixed"}
MAX_CONCLUSIONS = 5  # under a report's headline


class VariantSection(NamedTuple):
    title: str
    tone: str
    table: list[list[str]]  # headings, then a measure, its two figures, their difference and the verdict
    flipped: list[tuple[FlippedCase, str]]  # each with its two scores; those that got worse come first


def variant_section(comparison: VariantComparison) -> VariantSection:
    pass_rate = comparison.differences[0]
    title = f"{_subject(comparison)}: {pass_rate.verdict} ({plural(pass_rate.cases, 'case')})"
    table = [["Measure", comparison.against, comparison.variant, "Difference (95%)", "Verdict"]]
    for difference in comparison.differences:
        name = _MEASURE_NAMES.get(difference.measure, difference.measure)
        if difference.estimated:
            name += " (estimated)"
        if difference.cases != pass_rate.cases:
            name += f", over {plural(difference.cases, 'case')}"
        figures = [_figure(value, difference.unit) for value in (difference.base, difference.variant)]
        table.append([name, *figures, _change_within(difference), _conclusion(difference)])
    flipped = sorted(comparison.flipped, key=lambda case: case.variant_passed > case.base_passed)
    described = [(case, _flip(case, comparison)) for case in flipped]
    return VariantSection(title, _TONES[pass_rate.verdict], table, described)


def widest_comparisons(comparisons: Sequence[VariantComparison]) -> list[VariantComparison]:
    """Return each variant's comparison over all the models that ran it."""
    widest: dict[tuple[str, str], VariantComparison] = {}
    for comparison in comparisons:  # one over several models comes before those of each model
        if not comparison.control:
            widest.setdefault((comparison.variant, comparison.against), comparison)
    return list(widest.values())


def variant_conclusions(comparisons: Sequence[VariantComparison]) -> list[str]:
    """Write one sentence for each variant, with its verdict on the pass rate."""
    sentences = []
    for comparison in widest_comparisons(comparisons)[:MAX_CONCLUSIONS]:
        pass_rate = comparison.differences[0]
        sentences.append(f"Variant {_subject(comparison)}: {pass_rate.verdict}, {_change_within(pass_rate)}.")
    return sentences


def _subject(comparison: VariantComparison) -> str:
    rows = comparison.rows
    where = f"on {rows[0]}" if len(rows) == 1 else f"over {len(rows)} models"
    if comparison.control:
        where += " (control)"
    return f"{comparison.variant} against {comparison.against}, {where}"


def _figure(value: float, unit: Unit) -> str:
    if unit == "rate":
        return percent(value)
    if unit == "seconds":
        return f"{value:.2f}s"
    return usd(value) if unit == "usd" else f"{value:.1f}"


def _amount(size: float, unit: Unit) -> str:
    """Write the size of a difference with enough digits that a small one never reads as zero."""
    if unit == "usd":
        return usd(size) if size >= 0.0001 else f"${size:.7f}"
    if unit == "seconds" and size < 0.001:
        return f"{size:.6f}"
    if unit == "rate":
        size *= 100
    return f"{size:,.0f}" if size >= 9.95 else f"{size:.2g}"


def _signed(change: float, unit: Unit) -> str:
    if not change:
        return "0"
    return ("+" if change > 0 else "-") + _amount(abs(change), unit)


def _change_within(difference: PairedDifference) -> str:
    unit = difference.unit
    change = _signed(difference.change, unit) + _UNIT_NAMES[unit]
    return f"{change} ({_signed(difference.low, unit)} to {_signed(difference.high, unit)})"


def _conclusion(difference: PairedDifference) -> str:
    if difference.verdict != "cannot tell":
        return difference.verdict
    if difference.more_cases is None or difference.detectable is None:
        return "the same in every case"
    size = _amount(difference.detectable, difference.unit) + _UNIT_NAMES[difference.unit]
    return f"cannot tell; about {plural(difference.more_cases, 'more case')} would show a difference of {size}"


def _flip(case: FlippedCase, comparison: VariantComparison) -> str:
    if case.trials == 1:
        now, before = ("passes", "fails") if case.variant_passed else ("fails", "passes")
        return f"{now} with {comparison.variant}, {before} with {comparison.against}"
    return (
        f"passes {case.variant_passed} of {case.trials} with {comparison.variant}, "
        f"{case.base_passed} of {case.trials} with {comparison.against}"
    )
