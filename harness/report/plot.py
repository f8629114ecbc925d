"""Places each model on the plot of pass rate against cost."""

from math import ceil, floor, log10
from statistics import fmean
from typing import NamedTuple

from harness.analysis.formatting import usd_total
from harness.analysis.rates import pass_interval
from harness.report.summary import Summary

FREE_X = 68  # a log scale has no zero, so a free model stands apart
LEFT, RIGHT, TOP, BOTTOM = 120, 400, 16, 216


class Point(NamedTuple):
    """Places one model. `low` and `high` are the ends of its interval's bar."""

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
    """Lay out the plot in the coordinates of the page's SVG. Controls are left out."""
    mean_costs, unpriced = {}, []
    for name in summary.columns:
        costs = [cell.full_cost_usd for cell in summary.totals[name].cells if cell.measured]
        if name in summary.controls or not costs:
            continue
        if None in costs:
            unpriced.append(name)
        else:
            mean_costs[name] = fmean(cost or 0 for cost in costs)
    powers = [log10(cost) for cost in mean_costs.values() if cost > 0] or [-2]
    first = floor(min(powers))
    last = max(ceil(max(powers)), first + 1)

    def x(cost: float) -> float:
        return round(LEFT + (log10(cost) - first) / (last - first) * (RIGHT - LEFT), 1) if cost > 0 else FREE_X

    def y(rate: float) -> float:
        return round(BOTTOM - rate * (BOTTOM - TOP), 1)

    points = []
    for name, cost in mean_costs.items():
        total = summary.totals[name]
        low, high = pass_interval(total.cells)
        text = f"{total.rate}, {usd_total(cost, estimated=any(cell.cost_estimated for cell in total.cells))}"
        points.append(Point(name, text, x(cost), y(total.tally.rate or 0), y(low), y(high)))
    return Plot(
        points,
        costs=[(FREE_X, "free"), *((x(10**power), f"${10**power:g}") for power in range(first, last + 1))],
        rates=[(y(quarter / 4), f"{quarter * 25}%") for quarter in range(5)],
        unpriced=unpriced,
    )
