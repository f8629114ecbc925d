"""`run` and `verify`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from harness.cli import options
from harness.cli.options import (
    DEFAULT_OUT,
    EnvFile,
    Jobs,
    Models,
    Out,
    SuiteFolder,
    Tasks,
    environment_with,
    names,
    shard_of,
)
from harness.errors import unknown
from harness.run.settings import Settings

if TYPE_CHECKING:
    from harness.contract.results import Run

# With plain `reference`, these cover each wire format and each program.
_ALL_ENGINES = ("anthropic", "openai", "gemini", "claude-code", "codex")


def run(
    models: Models = None,
    tasks: Tasks = None,
    smoke: Annotated[bool, Option("--smoke", help="Three quick tasks on the cheap row.")] = False,
    trials: Annotated[int | None, Option(min=1, help="Cells for each model and task. Default: 1.")] = None,
    seed: Annotated[int | None, Option(help="Draws the tasks' names, amounts and codes. Default: 0.")] = None,
    jobs: Jobs = None,
    max_usd: options.MaxUsd = None,
    out: Out = DEFAULT_OUT,
    baseline: options.Baseline = None,
    strict: options.Strict = False,
    dry_run: options.DryRun = False,
    require: options.Require = None,
    resume: options.Resume = False,
    shard: options.Shard = None,
    image: options.Image = None,
    suite: SuiteFolder = None,
    env_file: EnvFile = None,
    inject_key: options.InjectKey = False,
    runtime: options.Runtime = None,
    no_confirm: Annotated[bool, Option("--no-confirm", help="Do not rerun a cell that flipped.")] = False,
) -> None:
    """Run tasks on models, and write the reports.

    \b
    Examples:
      conch-eval run --models claude,openai --tasks form,memory --trials 3
      conch-eval run --suite my-suite --models reference
      conch-eval run --dry-run
    """
    settings = Settings(
        models=names("--models", models),
        tasks=names("--tasks", tasks),
        require=names("--require", require),
        shard=shard_of(shard),
        smoke=smoke,
        trials=trials,
        seed=seed,
        jobs=jobs,
        max_usd=options.dollars(max_usd),
        out=out,
        suite=suite,
        image=image.strip() if image else None,
        runtime=runtime,
        inject_key=inject_key,
        resume=resume,
        baseline=baseline,
        confirm=not no_confirm,
        strict=strict,
    )
    environment = environment_with(env_file)
    if dry_run:
        show_plan(settings, environment)
        return
    made = make_and_print(settings, environment)
    raise Exit(exit_status(made))


def verify(
    engines: Annotated[list[str] | None, Option(metavar="all|A,B", help="Also solve through these providers.")] = None,
    tasks: Tasks = None,
    jobs: Jobs = None,
    suite: SuiteFolder = None,
    out: Out = DEFAULT_OUT,
) -> None:
    """Show that every task passes on `reference` and fails on `idle`."""
    from harness.cli.progress import plain_console
    from harness.gateway.providers import PROVIDERS

    asked = [name.lower() for name in names("--engines", engines)]
    if wrong := [name for name in asked if name not in (*PROVIDERS, "all")]:
        raise unknown("engine", wrong[0], [*PROVIDERS, "all"])
    providers = [provider for name in asked for provider in (_ALL_ENGINES if name == "all" else [name])]
    models = ("reference", *(f"reference@{provider}" for provider in providers), "idle")
    # A folder of its own, so that it is never the latest run or a baseline.
    folder = out / "verify"
    made = _make(
        Settings(models=models, tasks=names("--tasks", tasks), jobs=jobs, suite=suite, out=folder, confirm=False), {}
    )
    console, unsound = plain_console(), 0
    for model in made.models:
        wanted = "fail" if model.name == "idle" else "pass"
        cells = [cell for cell in made.cells if cell.model == model.name]
        console.print(
            f"{model.name}: {sum(cell.status == wanted for cell in cells)} of {len(cells)} {wanted}, as they must"
        )
        for cell in (cell for cell in cells if cell.status != wanted):
            unsound += cell.cause != "unavailable"
            console.print(f"  {cell.id}: {cell.status}. {cell.reason or 'Its check passes a model that does nothing.'}")
    console.print(f"Not verified. Read a cell with: conch-eval show CELL --out {folder}" if unsound else "Verified.")
    raise Exit(exit_status(made, failed=bool(unsound)))


def make_and_print(settings: Settings, environment: dict[str, str]) -> "Run":
    from harness.cli.progress import plain_console
    from harness.report.terminal import print_summary

    made, console = _make(settings, environment), plain_console()
    print_summary(made, console)
    console.print(f"\nReport: {settings.out / 'report.html'}")
    return made


def _make(settings: Settings, environment: dict[str, str]) -> "Run":
    from harness.cli.progress import TerminalProgress
    from harness.run.runner import run_suite

    with TerminalProgress() as progress:
        return run_suite(settings, environment, progress)


def exit_status(made: "Run", *, failed: bool | None = None) -> int:
    """`failed` stands in for the run's gates."""
    from harness.run.runner import INTERRUPTED

    if made.partial == INTERRUPTED:
        return 130
    if {cell.status for cell in made.cells} - {"skipped"} == {"error"}:
        return 3
    return int(bool(made.review and made.review.failed) if failed is None else failed)


def show_plan(settings: Settings, environment: dict[str, str]) -> None:
    from harness.cli.progress import TerminalProgress, plain_console
    from harness.report.forecast import expected_cost
    from harness.run.runner import planning
    from harness.store.layout import Output

    console = plain_console()
    with planning(settings, environment, TerminalProgress()) as ready:
        cells, header = list(ready.plan.cells()), ready.plan.run
    for cell in (cell for cell in cells if not cell.unavailable):
        console.print(f"{cell.id}  {cell.player.model_id}")
    skipped = Counter((cell.player.name, cell.unavailable.reason) for cell in cells if cell.unavailable)
    for (model, reason), count in skipped.items():
        console.print(f"{model}: {count} skipped. {reason}")
    console.print(f"Cells that would run: {len(cells) - skipped.total()}. Budget: ${header.max_usd:g}.")
    paid = [(cell.player.name, cell.task.id) for cell in cells if not (cell.unavailable or cell.player.free)]
    cost = expected_cost(paid, Output(settings.out).runs_of(header.suite)) if paid else "nothing"
    console.print(f"Expected cost: {cost}.")
