"""Holds what the commands that make a run share: its progress, its dry run and its exit status."""

from collections import Counter
from typing import TYPE_CHECKING

from harness.plan.settings import Settings

if TYPE_CHECKING:
    from harness.contract.results import Run


def make_and_print(settings: Settings, variables: dict[str, str]) -> "Run":
    """Make a run, and print its summary."""
    from harness.cli.progress import plain_console
    from harness.report.terminal import print_summary

    made, console = make(settings, variables), plain_console()
    print_summary(made, console)
    console.print(f"\nReport: {settings.out / 'report.html'}")
    return made


def make(settings: Settings, variables: dict[str, str]) -> "Run":
    """Make a run, with its progress on the terminal."""
    from harness.cli.progress import TerminalProgress
    from harness.run.runner import run_suite

    with TerminalProgress() as progress:
        return run_suite(settings, variables, progress)


def exit_status(made: "Run", *, failed: bool | None = None) -> int:
    """Return the command's exit status. `failed` stands in for the run's gates."""
    if made.interrupted:
        return 130
    if {cell.status for cell in made.cells} - {"skipped"} == {"error"}:
        return 3
    return int(bool(made.review and made.review.failed) if failed is None else failed)


def show_plan(settings: Settings, variables: dict[str, str]) -> None:
    """Print what would run, what would be skipped, and what it is likely to cost."""
    from harness.analysis.forecast import expected_cost
    from harness.cli.progress import plain_console
    from harness.run.runner import planning
    from harness.store.layout import Output

    console = plain_console()
    with planning(settings, variables) as ready:
        cells, header = list(ready.plan.cells()), ready.plan.header
    for cell in (cell for cell in cells if not cell.unavailable):
        console.print(f"{cell.id}  {cell.model.model_id}")
    skipped: Counter[tuple[str, str]] = Counter()
    for cell in cells:
        if cell.unavailable:
            task = f"{cell.task.id}: " if cell.task.skip or cell.unavailable.cause == "not-granted" else ""
            skipped[cell.model.name, task + cell.unavailable.reason] += 1
    for (model, reason), count in skipped.items():
        console.print(f"{model}: {count} skipped. {reason}")
    console.print(f"Cells that would run: {len(cells) - skipped.total()}. Budget: ${header.own_budget:g}.")
    paid = [(cell.model.name, cell.task.id) for cell in cells if not (cell.unavailable or cell.model.free)]
    cost = expected_cost(paid, Output(settings.out).runs_of(header.suite)) if paid else "nothing"
    less = " Every reply that is reused makes it less." if paid and header.reuse else ""
    console.print(f"Expected cost: {cost}.{less}")
