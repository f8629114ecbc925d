"""Says which models are better than which, and which tasks no longer separate them.

A task's trials tend to agree, so each task gives a pair of models one number: how many more of its trials the first
passed. `scripts/simulate_ranking.py` measures this rule: run it again after changing a number here.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from harness.analysis.regressions.history import by_model
from harness.analysis.stats import Tally, chance_of_lead, holm
from harness.analysis.variants import columns_by_row
from harness.contract.results import Cell, Run

FALSE_ORDER = 0.05  # how often a run of equal models may order any pair of them

Passes = dict[tuple[str, int], bool]  # whether each measured cell passed, by its task and trial


class ModelPair(NamedTuple):
    """Compares two models on the trials that both measured."""

    first: str
    second: str
    first_tally: Tally
    second_tally: Tally
    tasks: int
    first_ahead: int  # the tasks on which the first passed more trials
    second_ahead: int
    p_value: float

    @property
    def order(self) -> tuple[str, str] | None:
        """Return the better model and then the worse, or `None` if the test cannot tell."""
        if self.p_value > FALSE_ORDER:
            return None
        if self.first_tally.passed > self.second_tally.passed:
            return self.first, self.second
        return self.second, self.first


class SettledTasks(NamedTuple):
    always_passed: list[str]
    never_passed: list[str]


def ranked_columns(run: Run) -> list[str]:
    """Return the column that stands for each real model that was measured, in the run's order.

    That column is the model's base. To rank its variants too would give one model several chances to win.
    """
    measured = {cell.model for cell in run.cells if cell.measured}
    bases = [columns[0] for columns in columns_by_row(run).values()]
    return [base.name for base in bases if not base.control and base.name in measured]


def compare_models(run: Run) -> list[ModelPair]:
    """Compare each pair of real models, in the run's order, with p-values corrected for the number of pairs."""
    cells = by_model(run.cells)
    passes = {name: _passes(cells[name]) for name in ranked_columns(run)}
    pairs = [_compare(first, second, passes) for first, second in combinations(passes, 2)]
    corrected = holm([pair.p_value for pair in pairs])
    return [pair._replace(p_value=p_value) for pair, p_value in zip(pairs, corrected, strict=True)]


def _passes(cells: Iterable[Cell]) -> Passes:
    return {(cell.task, cell.trial): cell.status == "pass" for cell in cells if cell.measured}


def _compare(first: str, second: str, passes: dict[str, Passes]) -> ModelPair:
    # Each trial draws its own values, so only the same trial of the same task is a fair match.
    shared = passes[first].keys() & passes[second].keys()
    leads: dict[str, int] = defaultdict(int)
    first_passed = second_passed = 0
    for task, trial in shared:
        first_pass, second_pass = passes[first][task, trial], passes[second][task, trial]
        first_passed += first_pass
        second_passed += second_pass
        leads[task] += first_pass - second_pass
    return ModelPair(
        first,
        second,
        first_tally=Tally(first_passed, len(shared) - first_passed),
        second_tally=Tally(second_passed, len(shared) - second_passed),
        tasks=len(leads),
        first_ahead=sum(lead > 0 for lead in leads.values()),
        second_ahead=sum(lead < 0 for lead in leads.values()),
        p_value=chance_of_lead(leads.values()),
    )


def settled_tasks(run: Run) -> SettledTasks:
    """Find the tasks that every real model measured, and that all of them always passed or always missed.

    A variant's or a rerun's other result keeps a task off the lists, since "always" would then be untrue.
    """
    ranked, controls = set(ranked_columns(run)), run.controls
    measured_by, statuses = defaultdict(set), defaultdict(set)
    for cell in run.all_cells:
        if cell.measured and cell.model not in controls:
            measured_by[cell.task].add(cell.model)
            statuses[cell.task].add(cell.status)
    shared = [task for task, models in measured_by.items() if models >= ranked]
    return SettledTasks(
        always_passed=[task for task in shared if statuses[task] == {"pass"}],
        never_passed=[task for task in shared if statuses[task] == {"fail"}],
    )
