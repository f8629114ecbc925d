"""Prints a run's summary in the terminal. All text goes in as `Text`, so none of it is read as markup."""

import re
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.analysis.formatting import listed
from harness.contract.results import Run
from harness.report.against import EditReport, edit_line
from harness.report.comparison import EarlierRun, scores_in_both
from harness.report.summary import FINDING_HEADINGS, Summary
from harness.text import one_line

STATUS_STYLES = {"pass": "green", "fail": "red", "mixed": "yellow", "error": "magenta", "skipped": "dim", "-": "dim"}
MAX_LINES = 60  # of one list or table
MAX_COMPARISONS = 12  # of variants
MAX_TAGS = 20  # fewer than other rows, since a wide table is printed in several parts
MAX_SETTLED = 6  # tasks named in one line
GAP = 2  # between columns


def print_summary(run: Run, console: Console) -> None:
    summary = Summary(run)
    if summary.edit:
        _print_list(console, "Skipped", [f"{what}: {why}" for what, why in summary.skipped])
        _print_edit(summary.edit, console)
        _print_review(summary, console)
        return
    if summary.columns:
        _print_matrix(summary, console)
        _print_plain_table(console, summary.tags_table, MAX_TAGS)
        _print_plain_table(console, summary.tags_pass_hat_table, MAX_TAGS)
        _print_plain_table(console, summary.totals_table)
    for section in summary.expectations:
        console.print("", Text(one_line(section.title), "bold"), sep="\n", soft_wrap=True)
        _print_plain_table(console, section.rows)
    misses = []
    # Beside `reference`, a miss of `idle` is the proof of a check. Alone, it is run to read the reasons.
    idle = {name for name in summary.controls if name.lower().startswith("idle")}
    expected = idle if summary.controls - idle else set()
    for cell in summary.misses:
        if cell.model in expected and cell.status == "fail":
            continue
        name = f"{cell.id} (control)" if cell.model in summary.controls else cell.id
        misses.append(f"{name} {cell.status}: {cell.reason}")
    _print_list(console, "Misses and errors", misses)
    if len(misses) < len(summary.misses):
        console.print("\nThe control idle does nothing, so it is meant to fail. report.html has its misses.")
    _print_list(console, "Skipped", [f"{what}: {why}" for what, why in summary.skipped])
    _print_plain_table(console, summary.rates_table)
    _print_ranking(summary, console)
    _print_review(summary, console)


def print_comparison(run: Run, earlier: EarlierRun, console: Console) -> None:
    summary = Summary(run)
    if summary.shows_pass_rate:
        _print_plain_table(console, scores_in_both(earlier, summary))
    _print_plain_table(console, summary.rates_table)
    _print_review(summary, console)


def print_rates(run: Run, console: Console) -> None:
    _print_plain_table(console, Summary(run).rates_table)


def _print_review(summary: Summary, console: Console) -> None:
    """Print the comparisons, then the headline: last, because the end is what stays on the screen."""
    _print_variants(summary, console)
    for kind, findings in summary.findings.items():
        lines = [f"{summary.label(finding.model)} on {finding.task}: {finding.detail}" for finding in findings]
        _print_list(console, FINDING_HEADINGS[kind], lines)
    _print_list(console, "Against the earlier run", summary.rate_change_lines)
    _print_list(console, "Failed gates", [summary.gate_line(gate) for gate in summary.failed_gates])
    _print_list(console, "Warnings", summary.review.warnings)
    _print_list(console, "Notes", summary.review.notes)
    console.print()
    console.print(Text(_line_start(summary.headline, 500), f"bold {STATUS_STYLES[summary.tone]}"), soft_wrap=True)
    for line in summary.lead:
        console.print(Text(_line_start(line)), soft_wrap=True)
    console.print(Text(_line_start(summary.facts, 800), "dim"), soft_wrap=True)


def _print_edit(edit: EditReport, console: Console) -> None:
    """Print the most urgent cases last, next to the verdict."""
    _print_list(console, "The edit", list(map(edit_line, edit.against.edits)))
    for group in reversed(edit.groups):
        lines = []
        for case in group.folded():
            change, title, before, after = case
            lines.append(f"{title}: {change.detail}")
            if before and case.has_answers:
                lines[-1] += f" Before: {one_line(before.answer, 100)!r}. After: {one_line(after.answer, 100)!r}."
                lines[-1] += f" {after.reason}" if after.reason not in change.detail else ""
        _print_list(console, group.heading, lines)
    if edit.advice:
        console.print("", Text("If that is intended, put this in accepted.json", "bold"), sep="\n", soft_wrap=True)
        console.print(Text("\n".join(edit.advice)), soft_wrap=True)


def _print_ranking(summary: Summary, console: Console) -> None:
    if summary.ranking is None:
        return
    _print_list(console, "Ranking", summary.ranking.verdicts)
    lines = []
    for title, tasks, left_out in summary.ranking.settled:
        more = len(tasks[MAX_SETTLED:]) + left_out
        lines.append(f"{title}: {', '.join(tasks[:MAX_SETTLED])}" + (f" and {more:,} more" if more else ""))
    _print_list(console, "Tasks that do not separate the models", lines)


def _print_variants(summary: Summary, console: Console) -> None:
    for section in summary.variants[:MAX_COMPARISONS]:
        lines = []
        for measure, base, variant, change, verdict in section.table[1:]:
            lines.append(f"{measure}: {base} to {variant}, {change}: {verdict}")
        worse = [case.task for case, _ in section.flipped if case.variant_passed < case.base_passed]
        better = [case.task for case, _ in section.flipped if case.variant_passed > case.base_passed]
        for direction, tasks in (("worse", worse), ("better", better)):
            if tasks:
                lines.append(f"Flipped for the {direction}: {listed(tasks)}")
        _print_list(console, f"Variant {section.title}", lines)
    _print_left_out(console, len(summary.variants) - MAX_COMPARISONS)


def _print_list(console: Console, heading: str, lines: Sequence[str]) -> None:
    if not lines:
        return
    console.print()
    console.print(Text(one_line(heading), "bold"), soft_wrap=True)
    for line in lines[:MAX_LINES]:
        # Unwrapped, a model's words never start a line, where a CI runner looks for its own commands.
        console.print(Text(f"- {one_line(line, 500)}"), soft_wrap=True)
    _print_left_out(console, len(lines) - MAX_LINES)


def _print_left_out(console: Console, count: int) -> None:
    if count > 0:
        console.print(Text(f"... and {count:,} more in report.html and the run file", "dim"))


def _print_matrix(summary: Summary, console: Console) -> None:
    tasks = summary.tasks
    if len(tasks) > MAX_LINES:  # the room goes to the tasks that a model missed
        missed = {cell.task for cell in summary.misses if cell.model not in summary.controls}
        tasks = sorted(tasks, key=lambda task: task not in missed)[:MAX_LINES]
    rows = [[Text(summary.noun), *(_table_text(summary.label(name)) for name in summary.columns)]]
    for task in tasks:
        groups = [summary.group(name, task) for name in summary.columns]
        rows.append([_table_text(task), *(Text(group.result, STATUS_STYLES[group.status]) for group in groups)])
    rows.append([Text("Passed", "bold"), *(Text(summary.totals[name].score, "bold") for name in summary.columns)])
    _print_table(console, rows)
    _print_left_out(console, len(summary.tasks) - len(tasks))


def _print_plain_table(console: Console, rows: list[list[str]], limit: int = MAX_LINES) -> None:
    if not rows:
        return
    shown = rows[: limit + 1]
    _print_table(console, [[_table_text(text) for text in row] for row in shown])
    _print_left_out(console, len(rows) - len(shown))


def _table_text(text: str) -> Text:
    return Text(_line_start(text))


def _line_start(text: str, limit: int = 300) -> str:
    """Make text safe where it may start a line: a CI runner obeys a line that starts with "::"."""
    return re.sub(":(?=:)", ": ", one_line(text, limit))


def _print_table(console: Console, rows: list[list[Text]]) -> None:
    """Columns that do not fit go on to another table, which repeats the first: nothing is squeezed or cut."""
    widths = [max(cell_len(text.plain) for text in column) for column in zip(*rows, strict=True)]
    pages = [[0]]
    for index in range(1, len(widths)):
        used = sum(widths[taken] + GAP for taken in pages[-1])
        if len(pages[-1]) > 1 and used + widths[index] > console.width:
            pages.append([0])
        pages[-1].append(index)
    for page in pages:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index in page:
            table.add_column(rows[0][index], overflow="fold")
        for row in rows[1:]:
            table.add_row(*(row[index] for index in page))
        console.print("", table)
