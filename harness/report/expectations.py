"""Writes the tables that every report has of the expectations, the labels that were confused, and the models' time."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from harness.analysis.expectations import Confusion, Subject, confusions, expectation_tallies
from harness.analysis.formatting import percent, percent_within
from harness.analysis.rates import tallies_interval
from harness.analysis.regressions.history import by_model
from harness.analysis.stats import Tally, percentile
from harness.checks.matching import plain_label
from harness.contract.results import Run

MAX_EXPECTATIONS = 50
MAX_MATRICES = 24
NO_LABEL = "(other)"


class Section(NamedTuple):
    title: str
    rows: list[list[str]]  # headings, then the rest
    note: str = ""
    is_matrix: bool = False  # its nth row's right answers are in its nth column of figures


def expectation_sections(run: Run, columns: Sequence[str], label: Callable[[str], str]) -> list[Section]:
    several_files = len({task.file for task in run.tasks if task.file}) > 1

    def title(subject: Subject) -> str:
        return f"{subject.file}: {subject.name}" if several_files else subject.name

    sections = [_rates(run, columns, label, title)]
    controls = run.controls
    matrices = [one for one in confusions(run, plain_label) if one.model in columns]
    matrices = [one for one in matrices if one.model not in controls] or matrices
    matrices.sort(key=lambda one: (one.subject, columns.index(one.model)))
    for one in islice(matrices, MAX_MATRICES):
        sections.append(
            Section(f"Confusion matrix of {title(one.subject)}, on {label(one.model)}", _matrix(one), is_matrix=True)
        )
    if len(matrices) > MAX_MATRICES:
        note = f"{len(matrices) - MAX_MATRICES:,} more matrices are left out. The run file has each cell's labels."
        sections[-1] = sections[-1]._replace(note=note)
    return [section for section in (*sections, _times(run, columns, label)) if len(section.rows) > 1]


def _rates(run: Run, columns: Sequence[str], label: Callable[[str], str], title: Callable[[Subject], str]) -> Section:
    tallies = expectation_tallies(run)
    subjects = list(tallies)
    note = "Each rate has its 95% interval, and counts the cells in which that expectation was checked."
    if run.judge:
        note += " A rubric's rate is the judge's own, with no correction for its mistakes."
    if len(subjects) > MAX_EXPECTATIONS:
        real = set(columns) - run.controls or set(columns)
        subjects.sort(key=lambda one: -sum(_total(tallies[one].get(model, {})).missed for model in real))
        note += f" These are the {MAX_EXPECTATIONS} of {len(subjects):,} that were missed most."
    rows = [["Expectation", *map(label, columns)]]
    for subject in sorted(subjects[:MAX_EXPECTATIONS], key=lambda one: one.file):
        rows.append([title(subject), *(_rate(tallies[subject].get(model, {})) for model in columns)])
    return Section("By expectation", rows, note)


def _total(tasks: dict[str, Tally]) -> Tally:
    return Tally(sum(one.passed for one in tasks.values()), sum(one.missed for one in tasks.values()))


def _rate(tasks: dict[str, Tally]) -> str:
    total = _total(tasks)
    return f"{total}, {percent_within(total.rate, tallies_interval(tasks))}" if tasks else "-"


def _matrix(confusion: Confusion) -> list[list[str]]:
    labels, counts = confusion.labels, confusion.counts
    answers: list[str | None] = [*labels, *([None] if any(got is None for _, got in counts) else [])]
    rows = [["Wanted \\ got", *(NO_LABEL if got is None else got for got in answers), "Recall", "Precision"]]
    for wanted in labels:
        row = [counts[wanted, got] for got in answers]
        totals = sum(row), sum(counts[other, wanted] for other in labels)
        shares = (percent(counts[wanted, wanted] / total if total else None) for total in totals)
        rows.append([wanted, *(f"{count:,}" for count in row), *shares])
    return rows


def _times(run: Run, columns: Sequence[str], label: Callable[[str], str]) -> Section:
    rows, cells = [["Model", "Median", "95th percentile", "Cells"]], by_model(run.cells)
    for model in columns:
        if times := [cell.model_seconds for cell in cells[model] if cell.measured and cell.model_seconds is not None]:
            rows.append([label(model), *(f"{percentile(times, rank):.2f}s" for rank in (50, 95)), f"{len(times):,}"])
    return Section("Model time", rows, "A cell's time at the provider, without waits, failed tries, tools or start-up.")
