"""Adds up each expectation's results, and the labels that `equals` and `json` wanted and got."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from harness.analysis.stats import Tally
from harness.contract.results import Run

MAX_LABELS = 12


class Subject(NamedTuple):
    file: str  # two task files may use one name for different things
    name: str


class Confusion(NamedTuple):
    subject: Subject
    model: str
    labels: list[str]
    counts: Counter[tuple[str, str | None]]  # by what was wanted and what was got, which is `None` for no label


def expectation_tallies(run: Run) -> dict[Subject, dict[str, dict[str, Tally]]]:
    """Return each expectation's results by model, and then by task."""
    files = {task.id: task.file for task in run.tasks}
    tallies: dict[Subject, dict[str, dict[str, Tally]]] = defaultdict(lambda: defaultdict(dict))
    none, passed, missed = Tally(0, 0), Tally(1, 0), Tally(0, 1)
    for cell in run.cells:
        if cell.measured and (file := files.get(cell.task)):
            for result in cell.checks:
                tasks = tallies[Subject(file, result.name)][cell.model]
                tasks[cell.task] = tasks.get(cell.task, none).plus(passed if result.passed else missed)
    return tallies


def confusions(run: Run, plain: Callable[[str], str]) -> Iterator[Confusion]:
    """Yield a matrix for each model and each subject that has a few labels. `plain` gives a label's one spelling."""
    files = {task.id: task.file for task in run.tasks}
    pairs: dict[Subject, dict[str, Counter[tuple[str, str]]]] = defaultdict(lambda: defaultdict(Counter))
    cases: dict[Subject, dict[str, str]] = defaultdict(dict)  # what each task wants
    for cell in run.cells:
        if cell.measured and not cell.private:
            for name, label in cell.labels.items():
                subject = Subject(files.get(cell.task, ""), name)
                pairs[subject][cell.model][label.wanted, label.got] += 1
                cases[subject][cell.task] = label.wanted
    for subject, models in pairs.items():
        spellings = set(cases[subject].values())
        if len(spellings) > 4 * MAX_LABELS:
            continue
        labels = {plain(wanted): wanted for wanted in sorted(spellings)}
        if not 2 <= len(labels) <= MAX_LABELS or len(labels) == len(cases[subject]):  # answers, and not classes
            continue
        for model, counted in models.items():
            counts: Counter[tuple[str, str | None]] = Counter()
            for (wanted, got), count in counted.items():
                row, column = labels[plain(wanted)], labels.get(plain(got))
                # Only a pass is on the diagonal. To `json`, Billing is not billing.
                counts[row, None if column == row and got != wanted else column] += count
            yield Confusion(subject, model, sorted(labels.values(), key=str.casefold), counts)
