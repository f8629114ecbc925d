"""Prints measures as Markdown tables, a row at a time, since a row may take minutes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Measurement:
    name: str
    readings: Sequence[float]  # one for each repeat
    source: str = ""  # what the readings were worked out from


def ratio(name: str, above: Sequence[float], below: Sequence[float], unit: str = "s") -> Measurement:
    """Divide each repeat by its own neighbour, so that a slow minute of the machine cancels out."""
    ratios = [one / other for one, other in zip(above, below, strict=True)]
    return Measurement(name, ratios, f"{spread(above)} ÷ {spread(below)} {unit}")


def spread(readings: Sequence[float]) -> str:
    """Return the median as text, with the range if there were repeats."""
    middle = median(readings)
    digits = 2 if middle < 100 else 0
    if len(readings) == 1:
        return f"{middle:.{digits}f}"
    return f"{middle:.{digits}f} ({min(readings):.{digits}f}-{max(readings):.{digits}f})"


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_measure(measure: Measurement) -> None:
    print_row(measure.name, spread(measure.readings), measure.source)
