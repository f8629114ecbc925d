"""Estimates what a planned run will cost, from what the same cells cost before."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import fmean

from harness.analysis.formatting import listed, plural, usd
from harness.analysis.regressions.history import Pair
from harness.contract.results import Run

MAX_RUNS = 10


def expected_cost(planned: Sequence[Pair], newest_first: Iterable[Run]) -> str:
    """Say what the planned cells are likely to cost, with every attempt and helper counted.

    A task that a model has not run is taken to cost that model's mean.
    """
    pair_costs, model_costs = defaultdict(list), defaultdict(list)
    for run in islice(newest_first, MAX_RUNS):
        for cell in run.cells:
            is_priced = cell.saved_usd is not None and not any(attempt.unknown_cost for attempt in cell.attempts)
            if cell.measured and cell.attempts and is_priced:
                saved = cell.saved_usd if cell.reused_replies else 0  # or its own earlier attempts paid that
                cost = sum(attempt.spent_usd for attempt in cell.attempts) + (saved or 0)
                pair_costs[cell.model.lower(), cell.task].append(cost)
                model_costs[cell.model.lower()].append(cost)
    pair_means = {pair: fmean(costs) for pair, costs in pair_costs.items()}
    model_means = {model: fmean(costs) for model, costs in model_costs.items()}
    total, unpriced = 0.0, []
    for model, task in planned:
        if model.lower() in model_means:
            total += pair_means.get((model.lower(), task), model_means[model.lower()])
        else:
            unpriced.append(model)
    known = f"{usd(total)}, by earlier runs and before any rerun"
    if not unpriced:
        return known
    missing = f"unknown for {plural(len(unpriced), 'cell')}, since no earlier run priced {listed(unpriced)}"
    return missing if len(unpriced) == len(planned) else f"{known}; {missing}"
