"""Defines `experiment`, and the upload of its results."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

from typer import Argument, Exit, Option

from harness.cli import completion
from harness.cli.env_file import variables_with
from harness.cli.flags import names
from harness.cli.launch import exit_status, make_and_print, show_plan
from harness.errors import HarnessError, UsageError, unknown
from harness.plan.settings import ExperimentSettings, Settings

if TYPE_CHECKING:
    from harness.contract.results import Run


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
    from harness.contract.chat_setup import Mode
    from harness.langfuse_client import NO_KEYS, has_keys

    if (mode := (mode or "").strip().lower() or None) and mode not in get_args(Mode):
        raise unknown("mode", mode, get_args(Mode))
    dataset = (langfuse_dataset or "").strip() or None
    settings = replace(
        settings,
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
    """Upload a stored experiment to Langfuse, and say how much went."""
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
