"""Sets two runs side by side, for `compare` and for the viewer."""

from collections.abc import Mapping
from typing import NamedTuple

from harness.analysis.formatting import percent_within
from harness.analysis.rates import tallies_interval
from harness.analysis.regressions.history import Pair, by_pair, history_before, spelt_as_in
from harness.analysis.stats import Tally
from harness.contract.results import Cell, Run
from harness.contract.review import Review
from harness.errors import UsageError
from harness.report.summary import Summary, Table


class EarlierRun(NamedTuple):
    """Holds all that a comparison needs of the earlier run, which for a large run is far less than its cells."""

    baseline: Run  # to review the later run against
    tallies: dict[Pair, Tally]

    @classmethod
    def of(cls, run: Run) -> "EarlierRun":
        """Count a run's results, and let go of the cells that a review would not read."""
        tallies = {pair: Tally.of(cells) for pair, cells in by_pair(run.cells).items()}
        if run.rates:  # which are compared cell by cell
            return cls(run, tallies)
        # With its results in its history, its cells say only which models it measured, and one of each does that.
        review = history_before(Run(id=f"after-{run.id}"), run).stored_in(Review())
        one_of_each = {cell.model: cell for cell in run.cells if cell.is_evidence}
        kept = {"cells": list(one_of_each.values()), "reruns": [], "review": review, "partial": None, "shard": None}
        return cls(run.model_copy(update=kept), tallies)


def require_comparable(before: Run, after: Run) -> None:
    if before.id == after.id:
        raise UsageError(f"A and B are both the run {after.id}. Give two different runs.")
    for run in (before, after):
        if run.against:
            raise UsageError(f"Run {run.id} was made with --against, so it is no part of a history. Give another run.")
    if before.suite != after.suite:
        raise UsageError(f"A is a run of {before.suite!r} and B of {after.suite!r}. Give two runs of one suite.")


def scores_in_both(earlier: EarlierRun, later: Summary) -> Table:
    """Return each model's score in two runs, over the tasks that both measured."""
    tallies = spelt_as_in(later.run, earlier.tallies)
    rows = [["Model", "Shared tasks", "A", "B", "A rate (95%)", "B rate (95%)"]]
    for model in later.columns:
        before, after = {}, {}
        for task in later.tasks:
            old, new = tallies.get((model, task), Tally()), later.group(model, task).tally
            if old.measured and new.measured:
                before[task], after[task] = old, new
        (old_score, old_rate), (new_score, new_rate) = _score_and_rate(before), _score_and_rate(after)
        rows.append([later.label(model), str(len(before)), old_score, new_score, old_rate, new_rate])
    return rows


class MovedPair(NamedTuple):
    before: Tally
    after: Tally
    cell_before: Cell
    cell_after: Cell


def moved_pairs(earlier: Summary, later: Summary) -> dict[str, list[MovedPair]]:
    """Return the pairs that did `worse` and those that did `better`, with the largest change first."""
    moved: dict[str, list[MovedPair]] = {"worse": [], "better": []}
    for pair, old_cells in spelt_as_in(later.run, earlier.cells_by_pair).items():
        new_cells = later.cells_by_pair.get(pair, [])
        before, after = Tally.of(old_cells), Tally.of(new_cells)
        if before.rate is None or after.rate is None or before.rate == after.rate:
            continue
        direction, was, now = ("worse", "pass", "fail") if after.rate < before.rate else ("better", "fail", "pass")
        olds = {cell.trial: cell for cell in old_cells if cell.status == was}
        news = {cell.trial: cell for cell in new_cells if cell.status == now}
        # The same trial on both sides, if one flipped, since with one seed it met the same values.
        flipped = sorted(olds.keys() & news.keys())
        old_trial, new_trial = (flipped[0], flipped[0]) if flipped else (min(olds), min(news))
        moved[direction].append(MovedPair(before, after, olds[old_trial], news[new_trial]))
    for pairs in moved.values():
        pairs.sort(key=lambda pair: -abs((pair.after.rate or 0) - (pair.before.rate or 0)))
    return moved


def _score_and_rate(tasks: Mapping[str, Tally]) -> tuple[str, str]:
    if not tasks:
        return "-", "-"
    total = Tally(sum(task.passed for task in tasks.values()), sum(task.missed for task in tasks.values()))
    return str(total), percent_within(total.rate, tallies_interval(tasks))
