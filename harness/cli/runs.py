"""Defines the commands that make a run: `run`, `verify` and `experiment`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

from typer import Argument, Exit, Option

from harness.cli import completion
from harness.cli.env_file import variables_with
from harness.cli.flags import names
from harness.cli.suite_here import with_suite_here
from harness.errors import HarnessError, UsageError, unknown
from harness.plan.settings import ExperimentSettings, Settings

# With plain `reference`, these cover each wire format, each program and each cloud's routes.
_ALL_ENGINES = (
    "anthropic",
    "openai",
    "gemini",
    "claude-code",
    "codex",
    "bedrock",
    "vertex",
    "anthropic@vertex",
    "azure",
)

if TYPE_CHECKING:
    from harness.contract.results import Run


def run(settings: Settings) -> None:
    """Run tasks on models, and write the reports.

    \b
    Examples:
      conch-eval run --models claude,openai --tasks form,memory --trials 3
      conch-eval run --suite my-suite --models reference
      conch-eval run --dry-run
    """
    settings, variables = with_suite_here(settings), variables_with(settings.env_file)
    if settings.dry_run:
        show_plan(settings, variables)
        return
    raise Exit(exit_status(make_and_print(settings, variables)))


def verify(
    settings: Settings,
    engines: Annotated[list[str] | None, Option(metavar="all|A,B", help="Also solve through these providers.")] = None,
) -> None:
    """Show that every task passes on `reference`, and fails on `idle` and along each of its wrong paths."""
    from harness.cli.proof import controls_for, print_proof, wrong_path_reasons
    from harness.plan.columns import ENGINES
    from harness.run.suites import suite_for
    from harness.store.layout import Output

    settings = with_suite_here(settings)
    asked = [name.lower() for name in names("--engines", engines)]
    if wrong := [name for name in asked if name not in (*ENGINES, "all")]:
        raise unknown("engine", wrong[0], [*ENGINES, "all"])
    providers = [provider for name in asked for provider in (_ALL_ENGINES if name == "all" else [name])]
    loaded = suite_for(settings)
    reference, idle = controls_for(loaded)
    models = (reference, *(f"reference@{provider}" for provider in providers), idle)
    # A folder of its own, so that it is never the latest run or a baseline.
    out = Output(settings.out).own(settings.out / "verify")
    settings = replace(settings, models=models, variants=("base",), out=out, confirm=False, proving=True)
    variables = variables_with(settings.env_file)
    made = make(settings, variables)
    mistakes = None
    paths = tuple(wrong_path_reasons(made, loaded))
    if paths and not made.partial:
        mistakes = make(replace(settings, models=(reference,), tasks=paths), variables)
    sound = print_proof(made, mistakes, settings.out, loaded)
    raise Exit(exit_status(mistakes if mistakes and mistakes.partial else made, failed=not sound))


def experiment(
    settings: Settings,
    name: Annotated[str, Argument(metavar="NAME", help="As `list` shows it.", autocompletion=completion.experiments)],
    mode: Annotated[str | None, Option(metavar="adaptive|quick", help="Default: adaptive.")] = None,
    items: Annotated[list[str] | None, Option("--items", "--tasks", metavar="A,B", help="Default: all.")] = None,
    no_synthetic: Annotated[bool, Option("--no-synthetic", help="Run the private items alone.")] = False,
    langfuse: Annotated[bool, Option("--langfuse", help="Upload each generation and its scores.")] = False,
    langfuse_dataset: Annotated[str | None, Option(metavar="NAME", help="Add this dataset's items.")] = None,
) -> None:
    """Measure how often models do the right thing over a dataset, and write the reports.

    \b
    Examples:
      conch-eval experiment related-questions --models claude --trials 7
      conch-eval experiment source-cards --models reference --mode quick
    """
    from harness.cli.progress import plain_console
    from harness.contract.spec import Mode
    from harness.langfuse_client import NO_KEYS, has_keys

    if (mode := (mode or "").strip().lower() or None) and mode not in get_args(Mode):
        raise unknown("mode", mode, get_args(Mode))
    dataset = (langfuse_dataset or "").strip() or None
    settings = replace(
        with_suite_here(settings),
        experiment=ExperimentSettings(name.strip().lower(), cast("Mode | None", mode), not no_synthetic, dataset),
        tasks=names("--items", items),
        confirm=False,  # a rate is made steadier by trials, not by running its misses again
    )
    variables, errors = variables_with(settings.env_file), plain_console(stderr=True)
    if langfuse and not (langfuse := has_keys(variables)):
        errors.print(f"{NO_KEYS}, so nothing will be uploaded.")
    if settings.dry_run:
        show_plan(settings, variables)
        return
    made = make_and_print(settings, variables)
    if langfuse and not made.partial:
        try:
            upload(made, settings.out, settings.suite, variables)
        except HarnessError as error:
            errors.print(f"{error} The run is stored. Try again with: conch-eval export langfuse --run {made.id}")
    raise Exit(exit_status(made))


def upload(run: "Run", out: Path, suite: Path | None, variables: dict[str, str]) -> None:
    from harness.cli.progress import name_damaged_cells
    from harness.export import langfuse
    from harness.grants.runs import with_private_records
    from harness.langfuse_client import ENVIRONMENT, NO_KEYS, has_keys

    if run.experiment is None:
        raise UsageError(f"Run {run.id} is not an experiment's. Choose one that is with --run.")
    if not has_keys(variables):
        raise UsageError(f"{NO_KEYS}. Set them, or pass --env-file.")
    damaged: list[str] = []
    count = langfuse.upload(run, with_private_records(out, run.id, suite), variables, damaged.append)
    name_damaged_cells(damaged)
    print(f"Generations uploaded to Langfuse, in the environment {ENVIRONMENT}: {count}")


def make_and_print(settings: Settings, variables: dict[str, str]) -> "Run":
    from harness.cli.progress import plain_console
    from harness.cli.proof import print_next_steps
    from harness.report.terminal import print_summary

    made, console = make(settings, variables), plain_console()
    print_summary(made, console)
    console.print(f"\nReport: {settings.out / 'report.html'}")
    print_next_steps(made, settings.suite)
    return made


def make(settings: Settings, variables: dict[str, str]) -> "Run":
    from harness.cli.progress import TerminalProgress
    from harness.run.runner import run_suite

    with TerminalProgress() as progress:
        return run_suite(settings, variables, progress)


def exit_status(made: "Run", *, failed: bool | None = None) -> int:
    """Return the command's exit status. `failed` stands in for the run's gates."""
    if made.interrupted:
        return 130
    if made.review and made.review.against:  # an edit may be why every cell ends in an error
        return 1 if made.review.failed else 3 if made.review.against.unsettled else 0
    if {cell.status for cell in made.cells} - {"skipped"} == {"error"}:
        return 3
    return int(bool(made.review and made.review.failed) if failed is None else failed)


def show_plan(settings: Settings, variables: dict[str, str]) -> None:
    """Print what would run, what would be skipped, and what it is likely to cost."""
    from harness.analysis.forecast import expected_cost
    from harness.cli.progress import plain_console
    from harness.report.against import edit_line
    from harness.run.runner import planning
    from harness.run.schedule import is_waiting
    from harness.store.journal import Journal
    from harness.store.layout import Output

    console = plain_console()
    with planning(settings, variables) as ready:
        header = ready.plan.header
        earlier = Journal(Output(settings.out), header.id).cells()  # of a run that is resumed
        planned = [*ready.plan.cells(), *(ready.old.cells() if ready.old else ())]
        cells = [cell for cell in planned if is_waiting(earlier.get(cell.id))]
    for cell in (cell for cell in cells if not cell.unavailable):
        console.print(f"{cell.id}  {cell.model.model_id}")
    skipped: Counter[tuple[str, str]] = Counter()
    for cell in cells:
        if cell.unavailable:
            task = f"{cell.task.id}: " if cell.task.skip or cell.unavailable.cause == "not-granted" else ""
            skipped[cell.model.name, task + cell.unavailable.reason] += 1
    for (model, reason), count in skipped.items():
        console.print(f"{model}: {count} skipped. {reason}")
    if header.against and header.against.edits:  # again, since a long list of cells has scrolled it away
        console.print(
            "\n".join(["The edit:", *(f"- {edit_line(edit)}" for edit in header.against.edits)]), markup=False
        )
    console.print(f"Cells that would run: {len(cells) - skipped.total()}. Budget: ${header.own_budget:g}.")
    paid = [(cell.model.name, cell.task.id) for cell in cells if not (cell.unavailable or cell.model.free)]
    cost = expected_cost(paid, Output(settings.out).runs_of(header.suite)) if paid else "nothing"
    less = " Every reply that is reused makes it less." if paid and header.reuse else ""
    console.print(f"Expected cost: {cost}.{less}")
