"""A run's summary in the terminal. All text goes in as `Text`, so none of it is read as markup."""

from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.analysis.formatting import HEADINGS
from harness.contract.results import Run
from harness.report.group import Group
from harness.report.summary import Summary
from harness.text import one_line

STYLES = {"pass": "green", "fail": "red", "mixed": "yellow", "error": "magenta", "skipped": "dim", "-": "dim"}
MAX_LINES = 60  # of one list
GAP = 2  # between columns


def print_summary(run: Run, console: Console) -> None:
    summary = Summary(run)
    if summary.columns:
        _print_table(console, _matrix(summary))
        _print_table(console, _unstyled(summary.totals_table))
    misses = [
        f"{cell.id}{' (control)' * (cell.model in summary.controls)} {cell.status}: {cell.reason}"
        for cell in summary.misses
    ]
    _print_list(console, "Misses and errors", misses)
    _print_list(console, "Skipped", [f"{what}: {why}" for what, why in summary.skipped])
    print_rates(run, console)
    _print_review(summary, console)


def print_comparison(run: Run, baseline: Run, console: Console) -> None:
    """Each model's score in both runs, over the tasks that both measured, and then the review."""
    old, new = Summary(baseline), Summary(run)
    if run.experiment:
        print_rates(run, console)
        _print_review(new, console)
        return
    rows = [["Model", "Shared tasks", "A", "B", "A rate (95%)", "B rate (95%)"]]
    for name in new.columns:
        sides = [(old, next((one for one in old.columns if one.lower() == name.lower()), name)), (new, name)]
        tasks = [task for task in new.tasks if all(side.square(own, task).tally.measured for side, own in sides)]
        a, b = (Group([cell for task in tasks for cell in side.square(own, task).cells]) for side, own in sides)
        rows.append([new.label(name), str(len(tasks)), a.score, b.score, a.rate, b.rate])
    _print_table(console, _unstyled(rows))
    _print_review(new, console)


def print_rates(run: Run, console: Console) -> None:
    if rows := Summary(run).rates_table:
        _print_table(console, _unstyled(rows))


def _print_review(summary: Summary, console: Console) -> None:
    """The comparison, then the verdict: last, because the end is what stays on the screen."""
    for kind, findings in summary.findings.items():
        lines = [f"{summary.label(found.model)} on {found.task}: {found.detail}" for found in findings]
        _print_list(console, HEADINGS[kind], lines)
    _print_list(console, "Against the earlier run", summary.shift_lines)
    _print_list(console, "Failed gates", [summary.gate_line(gate) for gate in summary.failed_gates])
    _print_list(console, "Warnings", summary.review.warnings)
    _print_list(console, "Notes", summary.review.notes)
    console.print()
    console.print(Text(summary.verdict, f"bold {STYLES[summary.tone]}"), soft_wrap=True)
    for line in summary.lead:
        console.print(Text(one_line(line)), soft_wrap=True)
    console.print(Text(one_line(summary.facts), "dim"), soft_wrap=True)


def _print_list(console: Console, heading: str, lines: Sequence[str]) -> None:
    if not lines:
        return
    console.print()
    console.print(Text(heading, "bold"))
    for line in lines[:MAX_LINES]:
        # Unwrapped, a model's words never start a line, where a CI runner looks for its own commands.
        console.print(Text(f"- {one_line(line, 500)}"), soft_wrap=True)
    if len(lines) > MAX_LINES:
        console.print(Text(f"... and {len(lines) - MAX_LINES:,} more in the run file", "dim"))


def _matrix(summary: Summary) -> list[list[Text]]:
    rows = [[Text(summary.noun), *(Text(one_line(summary.label(name))) for name in summary.columns)]]
    for task in summary.tasks:
        squares = [summary.square(name, task) for name in summary.columns]
        rows.append([Text(one_line(task)), *(Text(square.result, STYLES[square.status]) for square in squares)])
    return [*rows, [Text("Passed", "bold"), *(Text(summary.totals[name].score, "bold") for name in summary.columns)]]


def _unstyled(rows: list[list[str]]) -> list[list[Text]]:
    return [[Text(one_line(text)) for text in row] for row in rows]


def _print_table(console: Console, rows: list[list[Text]]) -> None:
    """Columns that do not fit go on to another table, which repeats the first: nothing is squeezed or cut."""
    widths = [max(cell_len(text.plain) for text in column) for column in zip(*rows, strict=True)]
    pages = [[0]]
    for index in range(1, len(widths)):
        if len(pages[-1]) > 1 and sum(widths[taken] + GAP for taken in pages[-1]) + widths[index] > console.width:
            pages.append([0])
        pages[-1].append(index)
    for page in pages:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index in page:
            table.add_column(rows[0][index], overflow="fold")
        for row in rows[1:]:
            table.add_row(*(row[index] for index in page))
        console.print("", table)
