"""Where each model stands on the plot of pass rate against cost."""

from math import ceil, floor, log10
from statistics import fmean
from typing import NamedTuple

from harness.analysis.formatting import usd
from harness.analysis.stats import interval
from harness.report.summary import Summary

FREE, PAID, RIGHT, TOP, BOTTOM = 68, 120, 400, 16, 216  # a log scale has no zero, so free stands apart


class Point(NamedTuple):
    model: str
    text: str
    x: float
    y: float
    low: float
    high: float


class Plot(NamedTuple):
    points: list[Point]
    costs: list[tuple[float, str]]
    rates: list[tuple[float, str]]
    unpriced: list[str]


def plot(summary: Summary) -> Plot:
    means, unpriced = {}, []
    for name in summary.columns:
        costs = [cell.cost_usd for cell in summary.totals[name].cells if cell.measured]
        if name in summary.controls or not costs:
            continue
        if None in costs:
            unpriced.append(name)
        else:
            means[name] = fmean(cost or 0 for cost in costs)
    paid = [log10(cost) for cost in means.values() if cost > 0] or [-2]
    first = floor(min(paid))
    last = max(ceil(max(paid)), first + 1)

    def x(cost: float) -> float:
        return round(PAID + (log10(cost) - first) / (last - first) * (RIGHT - PAID), 1) if cost > 0 else FREE

    def y(rate: float) -> float:
        return round(BOTTOM - rate * (BOTTOM - TOP), 1)

    points = []
    for name, cost in means.items():
        total = summary.totals[name]
        low, high = interval(total.tally)
        points.append(Point(name, f"{total.rate}, {usd(cost)}", x(cost), y(total.tally.rate or 0), y(low), y(high)))
    return Plot(
        points,
        costs=[(FREE, "free"), *((x(10**power), f"${10**power:g}") for power in range(first, last + 1))],
        rates=[(y(quarter / 4), f"{quarter * 25}%") for quarter in range(5)],
        unpriced=unpriced,
    )
