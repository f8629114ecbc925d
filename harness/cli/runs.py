"""Defines `run` and `verify`."""

from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from harness.cli.env_file import variables_with
from harness.cli.flags import names
from harness.cli.launch import exit_status, make, make_and_print, show_plan
from harness.errors import unknown
from harness.plan.settings import Settings

# With plain `reference`, these cover each wire format and each program.
_ALL_ENGINES = ("anthropic", "openai", "gemini", "claude-code", "codex")


def run(settings: Settings) -> None:
    """Run tasks on models, and write the reports.

    \b
    Examples:
      conch-eval run --models claude,openai --tasks form,memory --trials 3
      conch-eval run --suite my-suite --models reference
      conch-eval run --dry-run
    """
    variables = variables_with(settings.env_file)
    if settings.dry_run:
        show_plan(settings, variables)
        return
    raise Exit(exit_status(make_and_print(settings, variables)))


def verify(
    settings: Settings,
    engines: Annotated[list[str] | None, Option(metavar="all|A,B", help="Also solve through these providers.")] = None,
) -> None:
    """Show that every task passes on `reference`, and fails on `idle` and along each of its wrong paths."""
    from harness.cli.proof import print_proof, wrong_path_reasons
    from harness.gateway.model.providers import PROVIDERS
    from harness.run.suites import suite_for

    asked = [name.lower() for name in names("--engines", engines)]
    if wrong := [name for name in asked if name not in (*PROVIDERS, "all")]:
        raise unknown("engine", wrong[0], [*PROVIDERS, "all"])
    providers = [provider for name in asked for provider in (_ALL_ENGINES if name == "all" else [name])]
    models = ("reference", *(f"reference@{provider}" for provider in providers), "idle")
    # A folder of its own, so that it is never the latest run or a baseline.
    settings = replace(settings, models=models, variants=("base",), out=settings.out / "verify", confirm=False)
    variables = variables_with(settings.env_file)
    made, loaded = make(settings, variables), suite_for(settings)
    mistakes = None
    paths = tuple(wrong_path_reasons(made, loaded))
    if paths and not made.partial:
        mistakes = make(replace(settings, models=("reference",), tasks=paths), variables)
    sound = print_proof(made, mistakes, settings.out, loaded)
    raise Exit(exit_status(mistakes if mistakes and mistakes.partial else made, failed=not sound))
