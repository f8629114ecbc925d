"""What a planned run is likely to cost, from what the same cells cost before."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import fmean

from harness.analysis.formatting import listed, plural, usd
from harness.analysis.history import Pair
from harness.contract.results import Run

MAX_RUNS = 10


def expected_cost(planned: Sequence[Pair], newest_first: Iterable[Run]) -> str:
    """A task that a model has not run is taken to cost that model's mean. Every attempt and helper counts."""
    costs: dict[Pair | str, list[float]] = defaultdict(list)
    for cell in (cell for run in islice(newest_first, MAX_RUNS) for cell in run.cells):
        if cell.measured and cell.attempts and not any(one.unknown_cost for one in cell.attempts):
            for key in ((cell.model.lower(), cell.task), cell.model.lower()):
                costs[key].append(sum(attempt.spent_usd for attempt in cell.attempts))
    samples = [(model, costs[model.lower(), task] or costs[model.lower()]) for model, task in planned]
    known = f"{usd(sum(fmean(some) for _, some in samples if some))}, by earlier runs and before any rerun"
    if not (unknown := [model for model, some in samples if not some]):
        return known
    missing = f"unknown for {plural(len(unknown), 'cell')}, since no earlier run priced {listed(unknown)}"
    return missing if len(unknown) == len(samples) else f"{known}; {missing}"
