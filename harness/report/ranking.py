"""Writes the ranking of the models, in the words that every report uses."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from harness.analysis.formatting import listed, plural
from harness.analysis.ranking import ModelPair, compare_models, ranked_columns, settled_tasks
from harness.contract.results import Run

MAX_PAIRS = 105  # in the table: all those of 15 models
MAX_TASKS = 50  # named in one list
TABLE_HEADINGS = ["Pair", "Verdict", "Shared tasks", "Passed", "Tasks ahead", "Corrected p"]


class TaskList(NamedTuple):
    title: str
    tasks: list[str]  # the first `MAX_TASKS`
    left_out: int


class RankingSection(NamedTuple):
    pairs: list[ModelPair]
    verdicts: list[str]
    table: list[list[str]]  # headings, then the evidence for each pair
    note: str  # on how to read the table
    settled: list[TaskList]


def ranking_section(run: Run) -> RankingSection | None:
    """Write the ranking, or return `None` if fewer than two real models were measured."""
    pairs = compare_models(run)
    if not pairs:
        return None
    # Never sorted by score: a place in a list would suggest an order that the test may not support.
    shown = sorted(pairs, key=lambda pair: pair.order is None)[:MAX_PAIRS]
    return RankingSection(
        pairs=pairs,
        verdicts=_conclusions(pairs),
        table=[TABLE_HEADINGS, *map(_row, shown)],
        note=_note(run, len(pairs)),
        settled=_task_lists(run),
    )


def _conclusions(pairs: Sequence[ModelPair]) -> list[str]:
    """Write at most two sentences for each model: which it is better than, and which it cannot be told from."""
    beaten, undecided = defaultdict(list), defaultdict(list)
    for pair in pairs:
        if pair.order:
            better, worse = pair.order
            beaten[better].append(worse)
        else:
            undecided[pair.first].append(pair.second)
    sentences = [f"{model} is better than {listed(others)}." for model, others in beaten.items()]
    sentences += [f"Cannot tell {model} from {listed(others)}." for model, others in undecided.items()]
    return sentences


def _row(pair: ModelPair) -> list[str]:
    names = f"{pair.first} and {pair.second}"
    verdict = f"{pair.order[0]} is better" if pair.order else "cannot tell"
    if not pair.tasks:
        return [names, verdict, "0", "-", "-", "-"]
    passed = f"{pair.first_tally.passed:,} and {pair.second_tally.passed:,} of {pair.first_tally.measured:,}"
    ahead = f"{pair.first_ahead:,} and {pair.second_ahead:,}"
    p_value = f"{pair.p_value:.3f}" if pair.p_value >= 0.001 else "<0.001"
    return [names, verdict, f"{pair.tasks:,}", passed, ahead, p_value]


def _note(run: Run, pairs: int) -> str:
    note = (
        "Each pair is compared on the trials that both measured, and a task's trials count as one piece of evidence. "
        f"A model is called better only if p is at most 0.05, corrected for {plural(pairs, 'pair')}. "
        '"Cannot tell" does not mean that they are equal.'
    )
    if any(model.variant for model in run.models):
        note += f" One column stands for each model: {listed(ranked_columns(run), 4)}."
    if pairs > MAX_PAIRS:
        note += f" The table leaves out {plural(pairs - MAX_PAIRS, 'pair')}."
    return note


def _task_lists(run: Run) -> list[TaskList]:
    always, never = settled_tasks(run)
    titled = [
        (f"Passed by every model, every time ({len(always):,})", always),
        (f"Never passed by any model ({len(never):,})", never),
    ]
    return [TaskList(title, tasks[:MAX_TASKS], len(tasks[MAX_TASKS:])) for title, tasks in titled if tasks]
