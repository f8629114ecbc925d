"""A measure, its target, and the table that shows them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    measure: str
    readings: Sequence[float]  # one for each repeat
    parts: str = ""
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        value = median(self.readings)
        if self.at_least is not None:
            target, met = f"at least {self.at_least:g}", value >= self.at_least
        elif self.at_most is not None:
            target, met = f"at most {self.at_most:g}", value <= self.at_most
        else:
            return f"| {self.measure} | {spread(self.readings)} | | {self.parts} |"
        return f"| {self.measure} | {spread(self.readings)} | {target}: {'met' if met else 'MISSED'} | {self.parts} |"


def spread(readings: Sequence[float]) -> str:
    """The median, and the range if there were repeats."""
    middle, low, high = (f"{pick(readings):.{2 if median(readings) < 100 else 0}f}" for pick in (median, min, max))
    return f"{middle} ({low}-{high})" if len(readings) > 1 else middle


def ratio(measure: str, above: Sequence[float], below: Sequence[float], unit: str = "s", **target: float) -> Row:
    """Each repeat is divided by its own neighbour, so that a slow minute of the machine cancels out."""
    ratios = [one / other for one, other in zip(above, below, strict=True)]
    return Row(measure, ratios, f"{spread(above)} ÷ {spread(below)} {unit}", **target)


def print_table(rows: Iterable[Row]) -> None:
    """Row by row, since each takes minutes."""
    print("| Measure | Median (range) | Target | From |\n|---|---|---|---|", flush=True)
    for row in rows:
        print(row, flush=True)
