"""Defines `run` and `verify`."""

from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from harness.cli.flags import RunFlags, with_run_flags
from harness.cli.launch import exit_status, make, make_and_print, show_plan
from harness.cli.options import (
    AllowEnv,
    AllowHosts,
    EnvFile,
    Jobs,
    Models,
    ModelsFile,
    Namespace,
    Out,
    Registry,
    Runtime,
    Sandbox,
    SuiteFolder,
    Tasks,
    environment_with,
    names,
)
from harness.errors import unknown
from harness.paths import DEFAULT_OUT
from harness.plan.settings import Settings
from harness.sandbox.choice import choose_sandbox

# With plain `reference`, these cover each wire format and each program.
_ALL_ENGINES = ("anthropic", "openai", "gemini", "claude-code", "codex")


@with_run_flags
def run(
    flags: RunFlags,
    models: Models = None,
    tasks: Tasks = None,
    smoke: Annotated[bool, Option("--smoke", help="Three quick tasks on the cheap row.")] = False,
    trials: Annotated[int | None, Option(min=1, help="Cells for each model and task. Default: 1.")] = None,
    seed: Annotated[int | None, Option(help="Draws the tasks' names, amounts and codes. Default: 0.")] = None,
    no_confirm: Annotated[bool, Option("--no-confirm", help="Do not rerun a cell that flipped.")] = False,
) -> None:
    """Run tasks on models, and write the reports.

    \b
    Examples:
      conch-eval run --models claude,openai --tasks form,memory --trials 3
      conch-eval run --suite my-suite --models reference
      conch-eval run --dry-run
    """
    settings = replace(
        flags.settings(),
        models=names("--models", models),
        tasks=names("--tasks", tasks),
        smoke=smoke,
        trials=trials,
        seed=seed,
        confirm=not no_confirm,
    )
    environment = environment_with(flags.env_file)
    if flags.dry_run:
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
    env_file: EnvFile = None,
    allow_hosts: AllowHosts = None,
    allow_env: AllowEnv = None,
    models_file: ModelsFile = None,
    image: Annotated[str | None, Option(metavar="DIGEST|FILE", help="Run on this image; build none.")] = None,
    runtime: Runtime = None,
    sandbox: Sandbox = None,
    namespace: Namespace = None,
    registry: Registry = None,
) -> None:
    """Show that every task passes on `reference`, and fails on `idle` and along each of its wrong paths."""
    from harness.backends import connect
    from harness.cli.proof import print_proof, wrong_path_reasons
    from harness.gateway.model.providers import PROVIDERS
    from harness.run.suites import whole_suite

    asked = [name.lower() for name in names("--engines", engines)]
    if wrong := [name for name in asked if name not in (*PROVIDERS, "all")]:
        raise unknown("engine", wrong[0], [*PROVIDERS, "all"])
    providers = [provider for name in asked for provider in (_ALL_ENGINES if name == "all" else [name])]
    models = ("reference", *(f"reference@{provider}" for provider in providers), "idle")
    # A folder of its own, so that it is never the latest run or a baseline.
    folder = out / "verify"
    settings = Settings(
        models=models,
        variants=("base",),
        tasks=names("--tasks", tasks),
        jobs=jobs,
        suite=suite,
        out=folder,
        allow_hosts=names("--allow-hosts", allow_hosts),
        allow_env=names("--allow-env", allow_env),
        models_file=models_file,
        confirm=False,
        image=image.strip() if image else None,
        runtime=runtime,
        sandbox=choose_sandbox(sandbox, namespace, registry),
    )
    environment = environment_with(env_file)
    made = make(settings, environment)
    loaded = whole_suite(suite, lambda: connect(settings.runtime, settings.sandbox), settings.image)
    mistakes = None
    paths = tuple(wrong_path_reasons(made, loaded))
    if paths and not made.partial:
        mistakes = make(replace(settings, models=("reference",), tasks=paths), environment)
    sound = print_proof(made, mistakes, folder, loaded)
    raise Exit(exit_status(mistakes if mistakes and mistakes.partial else made, failed=not sound))
